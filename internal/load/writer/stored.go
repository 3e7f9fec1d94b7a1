package writer

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/dltmeta"
)

// StoredColumn yields the table's values in the first of the names that it has. A replace knows of none.
func (l *Load) StoredColumn(ctx context.Context, names ...string) iter.Seq2[arrow.RecordBatch, error] {
	if l.tables != nil && l.tables.Snapshot() != nil && !l.Hints.Replaces() {
		reader := l.tables.Reader()
		if i := slices.IndexFunc(names, func(name string) bool { return columns.Index(reader.Metadata.Schema, name) >= 0 }); i >= 0 {
			return reader.Scan(ctx, l.tables.Snapshot(), scan.Options{Columns: names[i : i+1]})
		}
	}
	return func(func(arrow.RecordBatch, error) bool) {}
}

// DltFiles returns dlt's cursor on source files, or nil. It counts only until silt remembers files of its own.
func (l *Load) DltFiles(ctx context.Context) (*dltmeta.FileCursor, error) {
	state := l.out.State()
	if l.tables != nil && l.tables.Snapshot() == nil || l.Hints.Replaces() || len(state.Files)+len(state.FileRuns) > 0 {
		return nil, nil
	}
	return dltmeta.FileCursorOf(ctx, l.target.Dataset, l.target.Table, l.DltResources)
}

// DltPlace returns dlt's cursor for another resource, from whose rows dlt has filled this table, or nil.
func (l *Load) DltPlace(ctx context.Context, resource, column string) (*dltmeta.Place, error) {
	if !l.Exists() {
		return nil, nil
	}
	return dltmeta.PlaceOf(ctx, l.target.Dataset, l.Pipeline, []string{resource}, column)
}
