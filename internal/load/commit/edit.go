package commit

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/altering"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// editFiller is fillerFor for a record that changes what the family has already.
func editFiller(ctx context.Context, p *plan.Plan) (func(i int) error, error) {
	for _, t := range p.Tables {
		if t.Snap == nil {
			return nil, family.Impossible(fmt.Errorf("%w at %s", txlog.ErrNoTable, t.Store.URL()))
		}
	}
	e := p.Record.Edit
	if e.Purge != nil {
		return func(i int) error { return preparePurge(ctx, p, p.Tables[i]) }, nil
	}
	if e.Alter != nil {
		return func(i int) error {
			if t := p.Tables[i]; t.Name == e.Table {
				return altering.Prepare(ctx, p, t)
			}
			p.Tables[i].Tx.Operation, p.Tables[i].Tx.Parameters = "ALTER TABLE", map[string]string{"childTable": e.Table}
			return nil
		}, nil
	}
	m := merging.New(p)
	return func(i int) error {
		t := m.Tables[i]
		if err := m.WriteEdit(ctx, t); err != nil || t.Member != p.Root || !t.Changes() {
			return err
		}
		return noteRemoved(ctx, m, t)
	}, m.MatchEdit(ctx)
}

// noteRemoved keeps the next load from taking the edited rows at its cursor for new ones.
func noteRemoved(ctx context.Context, m *merging.Merge, t *merging.Table) error {
	names, err := cursor.NoteRemoved(ctx, t.Store, t.Meta.Schema, m.Record.Edit.Cursors, func(names []string, pick func(scan.Bounds) bool) staging.Batches {
		return m.Leaving(ctx, t, names, pick)
	})
	for _, name := range names {
		t.Written, t.Tx.Txns = append(t.Written, txlog.File{Path: name}), map[string]int64{cursor.RemovedTxn: t.Version() + 1}
	}
	return err
}

// editNeedsRecord decides for an edit of a single table. One that keeps losing to other writers takes a place in the
// journal, which has silt's loads wait for it.
func (c *Committer) editNeedsRecord(round int) bool {
	const patientRounds = 2
	return c.State.Number > 0 || round >= patientRounds && family.LastRecord(c.Root.Snap) == 0
}
