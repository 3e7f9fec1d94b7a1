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
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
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

// decision is two merges. The first finds what has changed, and the second numbers only the rows that the first has kept.
type decision struct {
	// changes matches the rows that are not marked as deleted, and returning those that are. That is nil for a first export.
	changes, returning *merge.Decision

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
	d := &decision{source: t.Staged, hardDelete: spec.HardDelete}
	changes := merge.Spec{Strategy: merge.Upsert, SkipUnchanged: true, PrimaryKey: spec.PrimaryKey, DedupSort: spec.DedupSort, DedupAscending: spec.DedupAscending}
	if whole {
		changes.Strategy = merge.Mirror
	}
	d.changes, err = m.Compare(ctx, t, meta, Comparison(changes, spec.HardDelete))
	if t.Decision = d; err != nil || t.Clear {
		return err
	}
	winners := func(names []string) staging.Batches {
		return withoutSkipped(merging.Fitted(ctx, t.Staged, meta, spec.PrimaryKey)(names), d.changes)
	}
	returning := merge.Spec{Strategy: merge.Upsert, PrimaryKey: spec.PrimaryKey, HardDelete: spec.HardDelete}
	if d.returning, err = m.MatchKeys(ctx, t, meta, returning, winners, marked(true)); err != nil {
		return err
	}
	return m.SparePresent(ctx, t, meta, marked(false))
}

func marked(deleted bool) merging.RowFilter {
	return merging.RowFilter{Column: ChangeType, Picks: func(values arrow.Array, row int) bool {
		return (values.(*array.String).Value(row) == changeDelete) == deleted
	}}
}

// Comparison says how an export's table is compared with its source. A row that hardDelete marks is a change.
func Comparison(spec merge.Spec, hardDelete string) merging.Comparison {
	return merging.Comparison{Spec: spec, Rows: marked(false), Ignore: []string{ChangeType, ExtractedAt, ExportedAt}, Changed: hardDelete}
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
	h := merge.Hits{Updated: roaring64.New(), Deleted: roaring64.New()}
	for _, decision := range []*merge.Decision{d.changes, d.returning} {
		if decision == nil {
			continue
		}
		if part, ok := decision.Hits(file); ok {
			h.Updated.Or(part.Updated)
			if decision == d.changes {
				h.Deleted.Or(part.Deleted)
			}
		}
	}
	return h, !h.Updated.IsEmpty() || !h.Deleted.IsEmpty()
}

// change says how the load's row, which is the nth that changes kept, is exported. It is "" for a row that is not.
func (d *decision) change(row, nth int64, deleted bool) (kind string, replaces bool) {
	live := d.changes.Fate(row) == merge.Update
	switch {
	case deleted && live:
		return changeDelete, true
	case deleted:
		return "", false
	case d.returning == nil:
		return "read", false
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
			if d.changes.Fate(first+row) == merge.Skip {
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
