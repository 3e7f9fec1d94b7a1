package staging

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Follow shows the rows as a table takes them that was altered after they were staged: with the present names of its
// columns, and without those that it has lost and that the load itself never had.
func (s *Reader) Follow(table *arrow.Schema) {
	if s.Present != nil {
		s.Present.Follow(table)
	}
	if s.Columns == nil {
		return
	}
	var fields []arrow.Field
	stored, altered := map[string]string{}, false
	for _, f := range s.Columns.Fields() {
		name := f.Name
		if !table.HasField(name) {
			if current := deltaschema.Current(table, name); columns.Index(s.Columns, current) < 0 {
				f.Name, altered = current, true
			} else if columns.Index(table, name) < 0 && slices.Contains(s.Absent, name) {
				altered = true
				continue
			}
		}
		fields, stored[f.Name] = append(fields, f), name
	}
	if altered {
		s.staged = new(*s)
		s.Columns, s.stagedNames, s.Final = arrow.NewSchema(fields, nil), stored, false
	}
}

// readFollowing is Read after a Follow that has changed the columns.
func (s *Reader) readFollowing(ctx context.Context, schema *arrow.Schema, yield func(arrow.RecordBatch, error) bool) {
	names := FieldNames(schema)
	for i, name := range names {
		names[i] = s.stagedNames[name]
	}
	for b, err := range s.staged.Read(ctx, names) {
		if err == nil {
			b = array.NewRecordBatch(schema, b.Columns(), b.NumRows())
		}
		if !yield(b, err) {
			return
		}
	}
}
