// Package export is the merge of a managed export, which keeps one row for each key and marks how it changed.
package export

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// The columns that an export adds. The load brings ExtractedAt itself.
const (
	ChangeType  = "change_type"
	ExtractedAt = "record_extracted_at"
	ExportedAt  = "record_exported_at"
)

const changeDelete = "delete"

var markColumns = arrow.NewSchema([]arrow.Field{
	{Name: ChangeType, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: ExportedAt, Type: cast.TimestampType, Nullable: true},
}, nil)

// decision is three merges. The first leaves one row for each key, and the others number only those rows.
type decision struct {
	// byKey matches the rows that are not marked as deleted, and byContent finds those of them that are unchanged.
	byKey, byContent *merge.Decision
	// returning matches the rows that are marked as deleted.
	returning *merge.Decision

	source     *staging.Reader
	hardDelete string
}

// Match gives the root of m the decision and the marks of an export.
func Match(ctx context.Context, m *merging.Merge) error {
	t := m.Tables[0]
	if err := match(ctx, m, t); err != nil {
		return err
	}
	t.Marks = marks(m.Record.Started, clock.Now(ctx))
	return nil
}

func marks(extracted, exported time.Time) *merging.Marks {
	return &merging.Marks{
		Columns: markColumns,
		Arriving: func(b arrow.RecordBatch, table *arrow.Schema) arrow.RecordBatch {
			return merging.Stamp(b, table, ExportedAt, exported)
		},
		Leaving: func(b arrow.RecordBatch, table *arrow.Schema) arrow.RecordBatch {
			b = columns.With(b, markColumns.Field(0), columns.Text(changeDelete, int(b.NumRows())))
			b = merging.Stamp(b, table, ExtractedAt, extracted)
			return merging.Stamp(b, table, ExportedAt, exported)
		},
	}
}

func match(ctx context.Context, m *merging.Merge, t *merging.Table) error {
	spec, whole := *m.Record.Merge, m.Record.Export.Whole
	if t.Staged.Rows == 0 && (!whole || t.Clear) {
		return nil
	}
	meta, err := t.MatchMetadata()
	if err != nil {
		return err
	}
	marked := func(deleted bool) merging.RowFilter {
		return merging.RowFilter{Column: ChangeType, Picks: func(values arrow.Array, row int) bool {
			return (values.(*array.String).Value(row) == changeDelete) == deleted
		}}
	}
	all := merging.Fitted(ctx, t.Staged, meta, spec.PrimaryKey)
	// Absent keys can be anywhere, so a whole export depends on every file.
	if whole && !t.Clear {
		if err := readAllFiles(ctx, t); err != nil {
			return err
		}
	}
	d := &decision{source: t.Staged, hardDelete: spec.HardDelete}
	byKey := merge.Spec{Strategy: merge.Upsert, PrimaryKey: spec.PrimaryKey, DedupSort: spec.DedupSort, DedupAscending: spec.DedupAscending}
	if d.byKey, err = m.MatchKeys(ctx, t, meta, byKey, all, marked(false)); err != nil {
		return err
	}
	t.Decision = d
	if t.Clear {
		return nil
	}
	winners := func(names []string) staging.Batches { return withoutSkipped(all(names), d.byKey) }
	byContent := merge.Spec{Strategy: merge.SCD2, HardDelete: spec.HardDelete}
	for _, f := range meta.Schema.Fields() {
		if !slices.Contains([]string{ChangeType, ExtractedAt, ExportedAt}, f.Name) && !deltaschema.IsComputed(f) {
			byContent.Version = append(byContent.Version, f.Name)
		}
	}
	if !whole {
		byContent.MergeKey = spec.PrimaryKey
	}
	if d.byContent, err = m.MatchKeys(ctx, t, meta, byContent, winners, marked(false)); err != nil {
		return err
	}
	returning := merge.Spec{Strategy: merge.Upsert, PrimaryKey: spec.PrimaryKey, HardDelete: spec.HardDelete}
	if d.returning, err = m.MatchKeys(ctx, t, meta, returning, winners, marked(true)); err != nil {
		return err
	}
	return m.SparePresent(ctx, t, meta, marked(false))
}

func readAllFiles(ctx context.Context, t *merging.Table) error {
	t.Tx.Reads = func(txlog.File) bool { return true }
	for f, err := range t.Snap.Files(ctx) {
		if err != nil {
			return err
		}
		t.Live = append(t.Live, f)
	}
	return nil
}

func withoutSkipped(source staging.Batches, d *merge.Decision) staging.Batches {
	var first int64
	return merging.MapBatches(source, func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		rows := slices.DeleteFunc(columns.Sequence(int(b.NumRows())), func(row int32) bool { return d.Fate(first+int64(row)) == merge.Skip })
		first += b.NumRows()
		return columns.Select(b, rows), nil
	})
}

// Hits gives as Updated the rows that a row of the load replaces, and as Deleted those whose key the source lacks.
func (d *decision) Hits(file int) (merge.Hits, bool) {
	of := func(decision *merge.Decision) *roaring64.Bitmap {
		if decision != nil {
			if h, ok := decision.Hits(file); ok {
				return h.Updated
			}
		}
		return roaring64.New()
	}
	changed, keyed := of(d.byContent), of(d.byKey)
	h := merge.Hits{Updated: roaring64.Or(roaring64.And(changed, keyed), of(d.returning)), Deleted: roaring64.AndNot(changed, keyed)}
	return h, !h.Updated.IsEmpty() || !h.Deleted.IsEmpty()
}

// change says how the load's row, which is the nth that byKey kept, is exported. It is "" for a row that is not.
func (d *decision) change(row, nth int64, deleted bool) (kind string, replaces bool) {
	live := d.byKey.Fate(row) == merge.Update
	switch {
	case deleted && live:
		return changeDelete, true
	case deleted:
		return "", false
	case d.byContent == nil:
		return "read", false
	case d.byContent.Fate(nth) == merge.Skip:
		return "", false
	case live:
		return "update", true
	}
	return "create", d.returning.Fate(nth) == merge.Update
}

func (d *decision) Arrivals(ctx context.Context, visit func(merging.Arrival) error) error {
	var first, nth int64
	for b, err := range d.source.Read(ctx, nil) {
		if err != nil {
			return err
		}
		var a merging.Arrival
		var rows []int32
		kinds := array.NewStringBuilder(memory.DefaultAllocator)
		deletes := columns.Named(b, d.hardDelete)
		for row := range b.NumRows() {
			if d.byKey.Fate(first+row) == merge.Skip {
				continue
			}
			kind, replaces := d.change(first+row, nth, deletes != nil && columns.Marked(deletes, int(row)))
			nth++
			if kind == "" {
				continue
			}
			if replaces {
				a.Updates = append(a.Updates, int32(len(rows)))
			}
			if kind == changeDelete {
				a.Deletes++
			}
			rows = append(rows, int32(row))
			kinds.Append(kind)
		}
		first += b.NumRows()
		if len(rows) == 0 {
			continue
		}
		a.RecordBatch = columns.With(columns.Select(columns.Without(b, staging.DeletedColumn), rows), markColumns.Field(0), kinds.NewArray())
		if err := visit(a); err != nil {
			return err
		}
	}
	return nil
}
