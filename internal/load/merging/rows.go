package merging

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// MapBatches yields what change makes of each batch.
func MapBatches(in staging.Batches, change func(arrow.RecordBatch) (arrow.RecordBatch, error)) staging.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for b, err := range in {
			if err != nil {
				yield(nil, err)
				return
			}
			b, err = change(b)
			if !yield(b, err) || err != nil {
				return
			}
		}
	}
}

func (t *Table) losesRows() bool { return t.leavingCount() > 0 }

func (t *Table) leavingCount() int64 {
	var n uint64
	for i := range t.Live {
		if h, ok := t.Decision.Hits(i); ok {
			n += h.Updated.GetCardinality() + h.Deleted.GetCardinality()
		}
	}
	return int64(n)
}

// leaving yields the table's rows that the merge updates or deletes.
func (m *Merge) leaving(ctx context.Context, t *Table, meta txlog.Metadata, names []string) staging.Batches {
	return m.leavingWith(ctx, t, meta, scan.FileOptions{Columns: names}, nil)
}

// leavingWith reads only the files and row groups that pick, which may be nil, accepts.
func (m *Merge) leavingWith(ctx context.Context, t *Table, meta txlog.Metadata, options scan.FileOptions, pick func(scan.Bounds) bool) staging.Batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for i, f := range t.Live {
			h, ok := t.Decision.Hits(i)
			if !ok || pick != nil && !pick(m.ReaderOf(t.Member, meta).Bounds(f)) {
				continue
			}
			gone := roaring64.Or(h.Updated, h.Deleted)
			options.KeepDeleted, options.RowGroup = true, func(first, count int64, b scan.Bounds) bool {
				return groupsWith(gone)(first, count, b) && (pick == nil || pick(b))
			}
			for b, err := range m.ReaderOf(t.Member, meta).ReadFile(ctx, f, options) {
				if err != nil {
					yield(nil, err)
					return
				}
				if rows := rowsInside(gone, b); len(rows) > 0 && !yield(columns.Select(b.RecordBatch, rows), nil) {
					return
				}
			}
		}
	}
}

// withInsertedRoots yields the staged rows of a child table whose root row is not skipped.
func (m *Merge) withInsertedRoots(ctx context.Context, t *Table, names []string) staging.Batches {
	if names != nil {
		names = append(slices.Clone(names), staging.RootRowColumn)
	}

	return MapBatches(t.Staged.Read(ctx, names), func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		roots := columns.Values[int64](columns.Named(b, staging.RootRowColumn))
		rows := slices.DeleteFunc(columns.Sequence(len(roots)), func(row int32) bool {
			return m.rootMatch != nil && m.rootMatch.Fate(roots[row]) == merge.Skip
		})
		return columns.Select(columns.Without(b, staging.RootRowColumn), rows), nil
	})
}

// groupsWith picks the row groups that hold one of the rows.
func groupsWith(rows *roaring64.Bitmap) func(first, count int64, _ scan.Bounds) bool {
	return func(first, count int64, _ scan.Bounds) bool {
		next := rows.Iterator()
		next.AdvanceIfNeeded(uint64(first))
		return next.HasNext() && next.PeekNext() < uint64(first+count)
	}
}

// rowsInside gives the indices of b's rows whose positions are in set.
func rowsInside(set *roaring64.Bitmap, b scan.Batch) []int32 {
	var rows []int32
	next := set.Iterator()
	for next.AdvanceIfNeeded(uint64(b.First)); next.HasNext() && next.PeekNext() < uint64(b.First+b.NumRows()); {
		rows = append(rows, int32(next.Next()-uint64(b.First)))
	}
	return rows
}

func rowsOutside(set *roaring64.Bitmap, b scan.Batch) []int32 {
	return complement(rowsInside(set, b), int(b.NumRows()))
}

// complement gives the numbers below n that are not in rows, which rise.
func complement(rows []int32, n int) []int32 {
	others := make([]int32, 0, n-len(rows))
	for row := range int32(n) {
		if len(rows) > 0 && rows[0] == row {
			rows = rows[1:]
		} else {
			others = append(others, row)
		}
	}
	return others
}
