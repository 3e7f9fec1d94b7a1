package commit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// abandon decides in the root that the record is never applied, and undoes it.
// It reports false if another writer has decided first, or the root has changed.
func (a *applier) abandon(ctx context.Context, cause error) (bool, error) {
	// Staged files also vanish when another writer has finished the record.
	if ended, err := a.catchUp(ctx); ended || err != nil {
		return true, err
	}
	err := a.fence(ctx, a.Root, txlog.Transaction{})
	if errors.Is(err, fault.ErrConflict) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	a.cause = cause
	return true, a.undoAndFinish(ctx, cause.Error())
}

// fence commits tx, after which the table never commits the record. It repeats the family's own txn action,
// so that a writer who is about to commit the record conflicts with it.
func (a *applier) fence(ctx context.Context, m *family.Member, tx txlog.Transaction) error {
	r := a.record
	if m.Snap == nil {
		// A writer that has slept could still create the table, so it is created here, empty.
		meta, err := a.emptyTable(ctx, m)
		if meta == nil || err != nil {
			return err
		}
		tx.Metadata = meta
	}
	applied, _, err := m.Position(ctx, r)
	if err != nil {
		return err
	}
	tx.Operation, tx.Parameters, tx.Info = "ABANDON LOAD", map[string]string{"loadId": r.LoadID}, map[string]string{family.AbandonedField: r.LoadID}
	tx.Txns = map[string]int64{r.AppID(): applied, r.AbandonID(): r.Number}
	snap, err := m.Log.Commit(ctx, m.Snap, tx)
	if err != nil {
		return err
	}
	m.Snap = snap
	return nil
}

// emptyTable returns the metadata with which the record would create m, or nil if it would not.
func (a *applier) emptyTable(ctx context.Context, m *family.Member) (*txlog.Metadata, error) {
	i := slices.IndexFunc(a.record.Tables, func(part journal.Table) bool { return part.Name == m.Name })
	if i == 0 && a.record.Tables[0].Schema == "" && len(a.record.Tables) > 1 {
		meta, err := txlog.PrepareMetadata(txlog.Metadata{Schema: family.Placeholder, Configuration: a.record.Tables[0].Properties})
		return &meta, err
	}
	if i < 0 || a.record.Tables[i].Schema == "" {
		return nil, nil
	}
	part := a.record.Tables[i]
	part.Files, part.List, part.Rows, part.Present = nil, nil, 0, nil
	p := plan.New(ctx, a.Family, &journal.Record{Disposition: journal.Append})
	t, err := p.NewTable(m, part, staging.Held{})
	if err != nil {
		return nil, err
	}
	if err := prepare(ctx, p, t, func() error { return addStaged(ctx, p, t, false) }); err != nil {
		return nil, err
	}
	meta, err := txlog.PrepareMetadata(t.Meta)
	return &meta, err
}

// undoAndFinish takes the abandoned record's rows out of the child tables, and finishes it.
func (a *applier) undoAndFinish(ctx context.Context, reason string) error {
	parents, err := a.Children(ctx)
	if err != nil {
		return err
	}
	for _, part := range a.record.Tables[1:] {
		parents[part.Name] = part.Parent
	}
	for _, name := range family.ByDepth(parents) {
		m, err := a.Member(ctx, name)
		if err != nil {
			return err
		}
		if err := a.undoChild(ctx, m); err != nil {
			return fmt.Errorf("undo the abandoned load %s in table %s: %w", a.record.LoadID, name, err)
		}
	}
	return a.finish(ctx, reason)
}

func (a *applier) undoChild(ctx context.Context, m *family.Member) error {
	r := a.record
	var previous error
	for round := 0; ; round++ {
		if err := m.Update(ctx); err != nil {
			return err
		}
		applied, abandoned, err := m.Position(ctx, r)
		if err != nil || abandoned >= r.Number || applied > r.Number {
			return err
		}
		var tx txlog.Transaction
		if applied == r.Number {
			tx, err = a.planUndo(ctx, m)
		}
		if family.IsImpossible(err, previous) || a.GiveUp && family.IsRefusal(err) {
			slog.WarnContext(ctx, "an abandoned load could not be undone, so the child table may not match its root; load everything again with --refresh",
				"table", m.Name, "load_id", r.LoadID, "error", err)
			tx, err = txlog.Transaction{}, nil
		}
		if err == nil {
			err = a.fence(ctx, m, tx)
		}
		if !errors.Is(err, fault.ErrConflict) && !family.MayBeStale(err, previous) || round == maxRounds {
			return err
		}
		previous = err
		if err := retry.Backoff(ctx, round); err != nil {
			return err
		}
	}
}
