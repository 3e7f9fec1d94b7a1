package merging

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// Comparison is a match that tells unchanged rows from changed ones. Mirrors, upserts with skip_unchanged, exports and diffs make one.
type Comparison struct {
	// Spec needs no Version.
	Spec merge.Spec
	// Rows picks the table's rows that take part, and Ignore names columns that make no difference.
	Rows   RowFilter
	Ignore []string
	// Changed, if set, names a column of the load. A row that it marks is never unchanged.
	Changed string
	// Where, in a diff, is the condition outside which no row is extra.
	Where string
}

// The columns that only a comparison sees.
const (
	childrenColumn = "_silt_children"
	changedColumn  = "_silt_changed"
)

func (m *Merge) compares() bool {
	return m.Record.Merge.Strategy == merge.Mirror || m.Record.Merge.SkipUnchanged
}

// comparedColumns leaves out what says where and when a row was loaded, and what the table fills in by itself. staged may be nil.
func comparedColumns(table, staged *arrow.Schema, ignore []string) []string {
	ignore = append([]string{normalize.ColumnID, normalize.ColumnLoadID, normalize.ColumnParentID, normalize.ColumnRootID}, ignore...)
	var names []string
	for _, f := range table.Fields() {
		filledIn := (deltaschema.IsComputed(f) || deltaschema.Has(f, deltaschema.Default)) && (staged == nil || columns.Index(staged, f.Name) < 0)
		if !filledIn && !slices.Contains(ignore, f.Name) && !normalize.IsFileMetadata(f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

// Compare matches the load's root rows with those of t. A row's children are part of its content.
func (m *Merge) Compare(ctx context.Context, t *Table, meta txlog.Metadata, c Comparison) (*merge.Decision, error) {
	loaded, stored, err := m.sumChildren(ctx, t)
	defer loaded.close()
	defer stored.close()
	if err != nil {
		return nil, err
	}
	return m.compare(ctx, t, meta, c, loaded, stored)
}

func (m *Merge) compare(ctx context.Context, t *Table, meta txlog.Metadata, c Comparison, loaded, stored *childSums) (*merge.Decision, error) {
	spec := c.Spec
	spec.Version = append(comparedColumns(meta.Schema, t.Staged.Columns, c.Ignore), childrenColumn, changedColumn)
	source := func(names []string) staging.Batches { return loadedRows(ctx, t, meta, c, names, loaded) }
	return merge.Match(ctx, spec, source, m.target(ctx, t, meta, c.Rows, stored), m.Memory.For(budget.MergeKeys).Bytes())
}

// loadedRows yields the load's root rows as a comparison sees them.
func loadedRows(ctx context.Context, t *Table, meta txlog.Metadata, c Comparison, names []string, children *childSums) staging.Batches {
	for _, name := range []string{c.Changed, normalize.ColumnID} {
		if !slices.Contains(names, name) && (name != normalize.ColumnID || children != nil) {
			names = append(slices.Clip(names), name)
		}
	}
	var first int64
	return MapBatches(Fitted(ctx, t.Staged, meta, c.Spec.PrimaryKey)(names), func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		if marks := columns.Named(b, c.Changed); marks != nil {
			changed := array.NewBooleanBuilder(memory.DefaultAllocator)
			for row := range marks.Len() {
				changed.AppendValues([]bool{true}, []bool{columns.Marked(marks, row)})
			}
			b = columns.With(b, arrow.Field{Name: changedColumn, Nullable: true}, changed.NewArray())
		}
		first += b.NumRows()
		return children.attach(b, first-b.NumRows())
	})
}

// storedColumns returns those of names that are read from a table's files. Its ids lead to its children.
func storedColumns(table *arrow.Schema, names []string, withIDs bool) []string {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == childrenColumn || name == changedColumn })
	if withIDs && !slices.Contains(names, normalize.ColumnID) && columns.Index(table, normalize.ColumnID) >= 0 {
		names = append(names, normalize.ColumnID)
	}
	return names
}
