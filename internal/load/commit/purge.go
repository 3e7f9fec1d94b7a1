package commit

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/txlog"
)

// preparePurge fills in t's commit of either step of a purge.
func preparePurge(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	purge := p.Record.Edit.Purge
	t.Tx.Operation = "PURGE"
	if horizon, ends := purge.Horizons[t.Name]; ends {
		// Whatever the clocks say, each purge has a higher number. A restore that is under way conflicts with it as with a vacuum.
		t.HasOwnTxn, t.Tx.Txns = true, map[string]int64{
			property.Purged:        max(clock.Now(ctx).UnixMilli(), t.Txn(property.Purged)+1),
			property.OrphanHorizon: max(horizon, t.Txn(property.OrphanHorizon)),
			property.VacuumStarted: clock.Now(ctx).Unix(),
		}
		return nil
	}
	if purge.Rejects && t.Staged.Rejects {
		return emptyRejects(ctx, t)
	}
	live, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	reader := p.ReaderOf(t.Member, t.Meta)
	files := live.Without(nil)
	holdsMore := func(ctx context.Context, f txlog.File) (bool, error) {
		if f.DeletionVector != nil {
			return true, nil
		}
		return reader.HasStrayColumns(ctx, f)
	}
	const inFlight = 16
	var old []txlog.File
	next := 0
	for more, err := range ahead.Map(ctx, slices.Values(files), inFlight, holdsMore) {
		if err != nil {
			return err
		}
		if next++; more {
			old = append(old, files[next-1])
		}
	}
	return p.Replace(ctx, t, old, plan.Rewrite{From: t.Meta, Convert: func(b arrow.RecordBatch) (arrow.RecordBatch, error) { return b, nil }})
}

func emptyRejects(ctx context.Context, t *plan.Table) error {
	if err := removeAll(ctx, t); err != nil {
		return err
	}
	if len(t.Tx.Removes) > 0 && property.Bool(t.Meta.Configuration, property.AppendOnly) {
		return family.ErrAppendOnly
	}
	return nil
}

// purgedSince reports that a purge may have deleted files of a load that began at a time. The clocks need not agree.
func purgedSince(m *family.Member, began time.Time) bool {
	return m.Txn(property.Purged) > max(0, began.Add(-time.Hour).UnixMilli())
}

// blamePurge explains a file that is missing because a purge took it for the remains of a load that had died.
func blamePurge(f *family.Family, r *journal.Record, err error) error {
	if !errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.ErrCommitUnknown) || !purgedSince(f.Root, r.Started) {
		return err
	}
	return fault.Conflictf("a purge has deleted files of this load; nothing was changed, so run it again: %w", err)
}
