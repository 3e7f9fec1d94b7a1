package merging

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// retractions is the Decision for changes to a table without a key. A row that is marked as deleted takes away one row
// with the same values, from the load or else from the table.
type retractions struct {
	staged *staging.Reader
	// skipped has the load's rows that are not stored.
	skipped *roaring64.Bitmap
	hits    map[int]merge.Hits
	// open counts the rows that are still to be found, by their digest.
	open map[xxh3.Uint128]int
}

func (m *Merge) matchRetractions(ctx context.Context, t *Table, meta txlog.Metadata) error {
	r := &retractions{t.Staged, roaring64.New(), map[int]merge.Hits{}, map[xxh3.Uint128]int{}}
	t.Decision = r
	// A column that the source has lost may still have values in the table.
	names := slices.DeleteFunc(comparedColumns(meta.Schema, t.Staged.Columns, nil), func(name string) bool { return columns.Index(t.Staged.Columns, name) < 0 })
	for _, deletes := range []bool{true, false} {
		if err := r.balance(ctx, meta, names, deletes); err != nil || len(r.open) == 0 {
			return err
		}
	}
	if t.Snap != nil && !t.Clear {
		t.Tx.Reads = func(txlog.File) bool { return true }
		for f, err := range t.Snap.Files(ctx) {
			if err == nil {
				err = r.search(ctx, m.ReaderOf(t.Member, meta), len(t.Live), f, names)
			}
			if t.Live = append(t.Live, f); err != nil || len(r.open) == 0 {
				return err
			}
		}
	}
	// A record that has been claimed goes ahead.
	if m.Record.Number > 0 {
		return nil
	}
	return fault.Dataf("the source has changed or deleted a row that the table does not have")
}

// balance counts the load's deletes, or else sets its other rows against them.
func (r *retractions) balance(ctx context.Context, meta txlog.Metadata, names []string, deletes bool) error {
	var first uint64
	for b, err := range Fitted(ctx, r.staged, meta, nil)(append(slices.Clip(names), staging.DeletedColumn)) {
		if err != nil {
			return err
		}
		digests, marks := columns.NewDigester(b, names), columns.Named(b, staging.DeletedColumn)
		for row := range int(b.NumRows()) {
			switch marked := marks != nil && columns.Marked(marks, row); {
			case marked != deletes:
			case marked:
				r.open[digests.Row(row)]++
				r.skipped.Add(first + uint64(row))
			case r.take(digests.Row(row)):
				r.skipped.Add(first + uint64(row))
			}
		}
		first += uint64(b.NumRows())
	}
	return nil
}

func (r *retractions) take(digest xxh3.Uint128) bool {
	count := r.open[digest]
	if count > 1 {
		r.open[digest]--
	} else if count == 1 {
		delete(r.open, digest)
	}
	return count > 0
}

func (r *retractions) search(ctx context.Context, table scan.Table, number int, f txlog.File, names []string) error {
	found := roaring64.New()
	dead, err := family.DeadRows(ctx, table, f)
	if err != nil {
		return err
	}
	for b, err := range table.ReadFile(ctx, f, scan.FileOptions{Columns: names, KeepDeleted: true}) {
		if err != nil {
			return err
		}
		digests := columns.NewDigester(b.RecordBatch, names)
		for _, row := range rowsOutside(dead, b) {
			if r.take(digests.Row(int(row))) {
				found.Add(uint64(b.First) + uint64(row))
			}
		}
	}
	if !found.IsEmpty() {
		r.hits[number] = merge.Hits{Updated: roaring64.New(), Deleted: found}
	}
	return nil
}

func (r *retractions) Hits(file int) (merge.Hits, bool) {
	h, ok := r.hits[file]
	return h, ok
}

func (r *retractions) Arrivals(ctx context.Context, visit func(Arrival) error) error {
	var first uint64
	for b, err := range MapBatches(r.staged.Read(ctx, nil), func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		rows := slices.DeleteFunc(columns.Sequence(int(b.NumRows())), func(row int32) bool { return r.skipped.Contains(first + uint64(row)) })
		first += uint64(b.NumRows())
		return columns.Select(columns.Without(b, staging.DeletedColumn), rows), nil
	}) {
		if err == nil && b.NumRows() > 0 {
			err = visit(Arrival{RecordBatch: b})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
