package merging

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
)

// fetched is one side of a join in memory and, past its allowance, on the local disk, since it is read more than once.
type fetched struct {
	held    []arrow.RecordBatch
	disk    spill.File
	batches []spill.Batch
}

func (f *fetched) fetch(rows staging.Batches, memory int64) error {
	for b, err := range rows {
		if err != nil {
			return err
		}
		if memory -= columns.Footprint(b); memory >= 0 {
			f.held = append(f.held, b)
			continue
		}
		at, err := f.disk.AppendBatch(b)
		if f.batches = append(f.batches, at); err != nil {
			return err
		}
	}
	return nil
}

// each numbers the rows from 0, as those of one file.
func (f *fetched) each(visit func(scan.Batch) error) error {
	var first int64
	for b, err := range f.source(nil) {
		if err == nil {
			err = visit(scan.Batch{RecordBatch: b, First: first})
		}
		if err != nil {
			return err
		}
		first += b.NumRows()
	}
	return nil
}

func (f *fetched) source([]string) staging.Batches {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		for _, b := range f.held {
			if !yield(b) {
				return nil
			}
		}
		for _, at := range f.batches {
			if b, err := f.disk.ReadBatch(at); err != nil || !yield(b) {
				return err
			}
		}
		return nil
	})
}

func (f *fetched) target(search merge.Search) error {
	return f.each(func(b scan.Batch) error {
		return search.Visit(0, b.First, b.RecordBatch, columns.Sequence(int(b.NumRows())))
	})
}

// leavingFate marks the hits that are Updated. Those that are Deleted have merge.Skip.
const leavingFate = merge.Update

func (w *step) join(ctx context.Context) error {
	var loaded, stored fetched
	defer loaded.disk.Close()
	defer stored.disk.Close()
	if err := loaded.fetch(w.read(ctx, loadedSide), w.Memory.For(budget.HeldRows).Bytes()); err != nil {
		return err
	}
	if err := stored.fetch(w.read(ctx, storedSide), w.Memory.For(budget.KeySearch).Bytes()); err != nil {
		return err
	}
	d, err := merge.Match(ctx, w.Join.Spec, loaded.source, stored.target, w.Memory.For(budget.MergeKeys).Bytes())
	if err != nil {
		return err
	}
	var kept *keptValues
	if w.Join.Fates {
		kept = w.newKept(w.t, w.t.Meta)
	}
	if hits, ok := d.Hits(0); ok {
		if err := stored.each(w.sendHits(hits, kept)); err != nil {
			return err
		}
	}
	if !w.Join.Fates {
		return nil
	}
	return loaded.each(func(b scan.Batch) error { return w.sendFates(b, d, kept) })
}

// sendHits leaves the rows their keys, so that a later join can read these in place of all the table's.
func (w *step) sendHits(hits merge.Hits, kept *keptValues) func(scan.Batch) error {
	gone := roaring64.Or(hits.Updated, hits.Deleted)
	return func(b scan.Batch) error {
		leaving, updated := rowsInside(gone, b), rowsInside(hits.Updated, b)
		marks := make([]int64, len(leaving))
		for i, row := range leaving {
			if len(updated) > 0 && updated[0] == row {
				marks[i], updated = int64(leavingFate), updated[1:]
			}
		}
		rows := withLongs(columns.Select(b.RecordBatch, leaving), fateColumn, marks)
		if kept != nil && rows.NumRows() > 0 {
			kept.add(rows)
		}
		return w.sendBack(hitsOf+w.Join.Name, rows, longs(rows, shareColumn))
	}
}

// sendFates tells of the rows that are not simply inserted.
func (w *step) sendFates(b scan.Batch, d *merge.Decision, kept *keptValues) error {
	var rows []int32
	var marks []int64
	for row := range b.NumRows() {
		if fate := d.Fate(b.First + row); fate != merge.Insert {
			rows, marks = append(rows, int32(row)), append(marks, int64(fate))
		}
	}
	if rows == nil {
		return nil
	}
	picked := columns.Select(b.RecordBatch, rows)
	told := withLongs(only(picked, placeColumn), fateColumn, marks)
	if kept != nil {
		told = withColumns(told, picked, kept.key)
		for i, values := range kept.find(picked) {
			told = columns.With(told, arrow.Field{Name: kept.columns()[i], Nullable: true}, values)
		}
	}
	return w.sendBack(fates, told, longs(picked, shareColumn))
}

func (w *step) sendBack(stream string, b arrow.RecordBatch, shares []int64) error {
	byShare := map[int64][]int32{}
	for row := 0; row < len(shares); {
		share, rows := shares[row], byShare[shares[row]]
		for ; row < len(shares) && shares[row] == share; row++ {
			rows = append(rows, int32(row))
		}
		byShare[share] = rows
	}
	for share, rows := range byShare {
		if err := w.out.Write(stream, share, b, rows); err != nil {
			return err
		}
	}
	return nil
}

// shareFates is the verdict on one share of the load's rows.
type shareFates struct {
	merge.Decision
	skipped, updates roaring64.Bitmap
}

func (f *shareFates) Fate(row int64) merge.Fate {
	switch {
	case f.skipped.Contains(uint64(row)):
		return merge.Skip
	case f.updates.Contains(uint64(row)):
		return merge.Update
	}
	return merge.Insert
}

// readFates gives kept, which may be nil, what the updates take over.
func (w *step) readFates(ctx context.Context, stream string, kept *keptValues) (*shareFates, error) {
	all := new(shareFates)
	for b, err := range w.read(ctx, stream) {
		if err != nil {
			return nil, err
		}
		var updates []int32
		places := longs(b, placeColumn)
		for row, fate := range longs(b, fateColumn) {
			if merge.Fate(fate) == merge.Skip {
				all.skipped.Add(uint64(places[row]))
				continue
			}
			all.updates.Add(uint64(places[row]))
			updates = append(updates, int32(row))
		}
		if kept != nil && updates != nil {
			kept.add(columns.Select(b, updates))
		}
	}
	return all, nil
}

// readHits returns what one join has found in each of an order's files.
func (w *step) readHits(ctx context.Context, o *order, name string) ([]merge.Hits, error) {
	all := make([]merge.Hits, len(o.Files))
	for i := range all {
		all[i] = merge.Hits{Updated: roaring64.New(), Deleted: roaring64.New()}
	}
	for b, err := range exchange.Read(ctx, w.Root.Store, o.In[hitsOf+name]) {
		if err != nil {
			return nil, err
		}
		marks := longs(b, fateColumn)
		for row, place := range longs(b, placeColumn) {
			switch file := uint64(place) >> rowBits; {
			case file >= uint64(len(all)):
				return nil, errDamagedTask
			case merge.Fate(marks[row]) == leavingFate:
				all[file].Updated.Add(uint64(place) & (1<<rowBits - 1))
			default:
				all[file].Deleted.Add(uint64(place) & (1<<rowBits - 1))
			}
		}
	}
	return all, nil
}

// decideLeaving gives t the files of an order, and what its joins say together, as one match on all keys would.
func (w *step) decideLeaving(ctx context.Context, t *Table, o *order) error {
	t.Live, t.Decision = o.Files, noArrivals{}
	if w.where != nil && t.Member == w.Root {
		r, err := w.newRange(t, t.Meta)
		if err != nil {
			return err
		}
		return w.matchRange(ctx, t, r, family.NewFileSet(o.Files))
	}
	found := map[string][]merge.Hits{}
	for _, name := range o.Joins {
		var err error
		if found[name], err = w.readHits(ctx, o, name); err != nil {
			return err
		}
	}
	d := withHits{t.Decision, map[int]merge.Hits{}}
	for file, h := range found[rowJoin] {
		if groups := found[groupJoin]; groups != nil && w.scd2() {
			h.Updated.And(groups[file].Deleted)
		} else if groups != nil {
			h.Deleted.Or(roaring64.AndNot(groups[file].Deleted, h.Updated))
		}
		if found[presentJoin] != nil {
			var err error
			if h, err = w.spare(h, found[presentJoin][file].Deleted, found[loadedJoin][file].Deleted); err != nil {
				return err
			}
		}
		d.set(file, h)
	}
	t.Decision = d
	return nil
}

type noArrivals struct{}

func (noArrivals) Hits(int) (merge.Hits, bool)                         { return merge.Hits{}, false }
func (noArrivals) Arrivals(context.Context, func(Arrival) error) error { return nil }
