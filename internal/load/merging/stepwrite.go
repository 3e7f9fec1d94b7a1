package merging

import (
	"context"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
)

// write removes or adds rows, with the writer of a merge on one machine.
func (w *step) write(ctx context.Context) (err error) {
	var kept *keptValues
	if w.Kind == removing {
		err = w.decideLeaving(ctx, w.t, w.order)
	} else {
		kept = w.newKept(w.t, w.t.Meta)
		err = w.decideArriving(ctx, kept)
	}
	if err != nil {
		return err
	}
	if w.OnlySum {
		return w.sum(ctx)
	}
	if w.Probe != nil {
		if err := w.probe(ctx); err != nil {
			return err
		}
	}
	if w.HandsDown {
		for b, err := range MapBatches(w.leaving(ctx, w.t, w.t.Meta, []string{normalize.ColumnID}), asParentIDs) {
			if err == nil {
				err = w.out.Hash(leavers, b, byParent.MergeKey, w.shares)
			}
			if err != nil {
				return err
			}
		}
	}
	before, err := layoutOf(w.t.Meta)
	if err != nil {
		return err
	}
	files, err := w.newWriter(ctx, w.t, w.Feeds || w.Kind == removing)
	if err != nil {
		return err
	}
	defer files.abort()
	files.files.Shaper.SkipIdentities(w.Inserted)
	if err := files.run(ctx, kept); err != nil {
		return err
	}
	return w.report(before)
}

func (w *step) report(before journal.Layout) error {
	t, r := w.t, &w.result
	after, err := layoutOf(t.Meta)
	if r.Before = &before; after.Schema != before.Schema {
		r.After = after.Schema
	}
	r.Adds, r.Changes, r.Removes, r.Metrics = t.Tx.Adds, t.Tx.Changes, fileDigests(t.Tx.Removes), t.Tx.Metrics
	for _, f := range t.Written {
		r.Written = append(r.Written, journal.File{Path: f.Path, Size: f.Size})
	}
	r.EmptyPartitionValues = t.EmptyPartitionValues
	return err
}

func (w *step) decideArriving(ctx context.Context, kept *keptValues) (err error) {
	own, err := w.readFates(ctx, fates, kept)
	if err != nil {
		return err
	}
	w.t.Decision = keyDecision{w.Merge, w.t, own}
	w.rootMatch, err = w.readFates(ctx, rootFates, nil)
	return err
}

// probe has the step find out whether it adds the first row that another removes. Nearly always none does,
// and then the merge is known to change something without a look at all rows.
func (w *step) probe(ctx context.Context) error {
	other := &Table{Table: w.t.Table}
	if err := w.decideLeaving(ctx, other, w.Probe); err != nil {
		return err
	}
	names := w.sameBy(w.t, w.t.Meta)
	for b, err := range w.leaving(ctx, other, w.t.Meta, names) {
		if err != nil {
			return err
		}
		w.result.Differs, w.t.Decision = true, probing{w.t.Decision, w, names, columns.NewDigester(b, names).Row(0)}
		break
	}
	return nil
}

type probing struct {
	Decision
	step   *step
	names  []string
	leaves xxh3.Uint128
}

func (p probing) Arrivals(ctx context.Context, visit func(Arrival) error) error {
	w := p.step
	return p.Decision.Arrivals(ctx, func(a Arrival) error {
		b, err := tablewrite.Fit(a.RecordBatch, w.t.Meta.Schema, w.Record.Variants)
		if err != nil {
			return err
		}
		for row, digests := 0, columns.NewDigester(b, p.names); row < int(b.NumRows()) && w.result.Differs; row++ {
			w.result.Differs = digests.Row(row) != p.leaves
		}
		return visit(a)
	})
}

func (w *step) sum(ctx context.Context) error {
	var all digestSum
	names := w.sameBy(w.t, w.t.Meta)
	add := func(d xxh3.Uint128) error {
		all.add(d)
		return nil
	}
	for b, err := range w.leaving(ctx, w.t, w.t.Meta, names) {
		if err != nil {
			return err
		}
		_ = eachDigest(b, names, add) // add cannot fail.
	}
	err := w.eachArriving(ctx, w.t, w.t.Meta, names, add)
	w.result.Sum = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, all.hi), all.lo)
	return err
}
