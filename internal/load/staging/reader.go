package staging

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/txlog"
)

// Batches is a stream of rows.
type Batches = iter.Seq2[arrow.RecordBatch, error]

// Reader reads one table's part of a load back.
type Reader struct {
	journal.Table
	// Columns is nil if the load has nothing for the table.
	Columns *arrow.Schema
	// Present reads the table's Present, and is nil if there is none.
	Present *Reader
	reader  scan.Table
	// held has the rows if they are still in memory.
	held []arrow.RecordBatch
	// staged is nil unless Follow has changed the columns. It reads them under stagedNames.
	staged      *Reader
	stagedNames map[string]string
	// only is nil unless the reader is a Slice.
	only *rowRange
}

// Held is what the load's own process still has in memory of a table's rows, and of its present keys.
type Held struct{ Rows, Present []arrow.RecordBatch }

// NewReader reads what is held, and else the files that part lists.
func NewReader(f *family.Family, m *family.Member, part journal.Table, held Held) (*Reader, error) {
	s := &Reader{Table: part, held: held.Rows}
	var err error
	if part.Present != nil {
		if s.Present, err = NewReader(f, m, *part.Present, Held{Rows: held.Present}); err != nil {
			return nil, err
		}
	}
	if part.Schema == "" {
		return s, nil
	}
	if s.Columns, err = deltaschema.Parse(part.Schema); err != nil {
		return nil, err
	}
	meta := txlog.Metadata{Schema: s.Columns}
	if part.Final {
		meta.PartitionColumns = part.PartitionBy
	}
	s.reader = f.ReaderOf(m, meta)
	return s, nil
}

// TableSchema is the schema without what only staging needs.
func (s *Reader) TableSchema() *arrow.Schema {
	return arrow.NewSchema(slices.DeleteFunc(s.Columns.Fields(), func(f arrow.Field) bool { return f.Name == RootRowColumn || f.Name == DeletedColumn }), nil)
}

// Read yields the rows in order, with those of the named columns that the load has, or with all if names is nil.
func (s *Reader) Read(ctx context.Context, names []string) Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if s.Rows == 0 {
			return
		}
		schema := s.Columns
		if names != nil {
			var fields []arrow.Field
			for _, name := range names {
				if i := columns.Index(s.Columns, name); i >= 0 {
					fields = append(fields, s.Columns.Field(i))
				}
			}
			schema = arrow.NewSchema(fields, nil)
		}
		if s.staged != nil {
			s.readFollowing(ctx, schema, yield)
			return
		}
		for _, b := range s.held {
			if names != nil {
				b = columns.Align(b, schema)
			}
			if !yield(b, ctx.Err()) {
				return
			}
		}
		if s.held != nil {
			return
		}
		wanted := scan.FileOptions{Columns: FieldNames(schema)}
		if s.only != nil && s.Columns.HasField(RootRowColumn) {
			s.readChildren(ctx, wanted.Columns, yield)
			return
		}
		if s.only != nil {
			s.readSlice(ctx, wanted.Columns, yield)
			return
		}
		part, err := s.Unlist(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for i, file := range LogFiles(part.Files, 0) {
			for b, err := range s.reader.ReadFile(ctx, file, wanted) {
				if err != nil {
					yield(nil, err)
					return
				}
				if !yield(offsetRoots(b.RecordBatch, part.Files[i].RootOffset), nil) {
					return
				}
			}
		}
	}
}

func offsetRoots(b arrow.RecordBatch, offset int64) arrow.RecordBatch {
	roots, ok := columns.Named(b, RootRowColumn).(*array.Int64)
	if offset == 0 || !ok {
		return b
	}
	moved := slices.Clone(roots.Int64Values())
	for i := range moved {
		moved[i] += offset
	}
	return columns.With(b, arrow.Field{Name: RootRowColumn}, columns.Of(roots.DataType(), moved))
}

// FieldNames lists the columns of schema.
func FieldNames(schema *arrow.Schema) []string {
	names := make([]string, schema.NumFields())
	for i := range names {
		names[i] = schema.Field(i).Name
	}
	return names
}

// RootRowColumn ties a staged child row to its root row's place in the load, since two root rows
// with one key have the same _dlt_id.
const RootRowColumn = "_silt_root_row"

// DeletedColumn is a hard_delete column that is never stored. A source of changes marks its deletes in it.
const DeletedColumn = "_silt_deleted"

// JournalFiles describes files for a load record.
func JournalFiles(files []txlog.File) []journal.File {
	staged := make([]journal.File, len(files))
	for i, f := range files {
		staged[i] = journal.File{Path: f.Path, Size: f.Size, PartitionValues: f.PartitionValues, Stats: f.Stats}
	}
	return staged
}

// LogFiles describes a record's files for a commit. modified is the time of those that have none.
func LogFiles(staged []journal.File, modified int64) []txlog.File {
	files := make([]txlog.File, len(staged))
	for i, f := range staged {
		files[i] = txlog.File{Path: f.Path, Size: f.Size, PartitionValues: f.PartitionValues, Stats: f.Stats, ModificationTime: modified}
		if !f.Modified.IsZero() {
			files[i].ModificationTime = f.Modified.UnixMilli()
		}
	}
	return files
}
