package commit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
)

// applier brings one claimed record to its end. Any number of writers may do so at once:
// a table's txn action lets only one of them commit.
type applier struct {
	*family.Family
	record *journal.Record
	held   HeldRows
	// plan and before, the state that the record follows, are nil unless they are known already.
	plan      *plan.Plan
	before    *journal.State
	committed map[string]plan.TableResult
	// outcome is nil until this writer has seen in the root how the record ends.
	outcome *journal.Outcome
	// cause is why this writer abandoned the record.
	cause       error
	emptyValues int64
}

// run returns once the record is finished, by this writer or another.
func (a *applier) run(ctx context.Context) error {
	var previous error
	for round := 0; round <= maxRounds; round++ {
		if a.plan == nil {
			if ended, err := a.catchUp(ctx); ended || err != nil {
				return err
			}
		}
		err := a.attempt(ctx)
		switch {
		case err == nil:
			return a.finish(ctx, "")
		case family.IsImpossible(err, previous) || a.GiveUp && a.held == nil && previous != nil && family.IsRefusal(err):
			if abandoned, err := a.abandon(ctx, err); abandoned || err != nil {
				return err
			}
		case errors.Is(err, fault.ErrConflict):
			err = nil
		case family.MayBeStale(err, previous):
		// The tables tell what became of a commit in doubt.
		case previous == nil && (errors.Is(err, fault.ErrCommitUnknown) || a.GiveUp && family.IsRefusal(err)):
		default:
			return err
		}
		previous = err
		if err := retry.Backoff(ctx, round); err != nil {
			return err
		}
	}
	return fault.Conflictf("other writers changed table %s %d times while load %s was applied", a.Table, maxRounds, a.record.LoadID)
}

// catchUp reads the tables, and finishes the record if its end is decided. The journal is asked after the tables,
// so they have seen no record after an unfinished one, except an append that serveQueue has applied.
func (a *applier) catchUp(ctx context.Context) (ended bool, err error) {
	r := a.record
	if err := a.Update(ctx); err != nil {
		return false, err
	}
	if finished, err := a.isFinished(ctx); finished || err != nil {
		return true, err
	}
	if r.RootID != "" && r.RootID != a.Root.ID() {
		return true, a.finish(ctx, "its table was deleted")
	}
	applied, abandoned, err := a.Root.Position(ctx, r)
	switch {
	case err != nil:
		return false, err
	case abandoned >= r.Number:
		return true, a.undoAndFinish(ctx, "another writer could not apply it")
	case applied >= r.Number:
		return true, a.finish(ctx, "")
	}
	return false, nil
}

func (a *applier) isFinished(ctx context.Context) (bool, error) {
	head, err := a.Journal.Head(ctx, a.record.Number-1)
	return head.Done >= a.record.Number, err
}

func (a *applier) attempt(ctx context.Context) error {
	p := a.plan
	a.plan = nil
	if p == nil {
		var err error
		if p, err = newPlan(ctx, a.Family, a.record, a.held); err != nil {
			return err
		}
	}
	if err := commitTables(ctx, p, a.committed); err != nil {
		return err
	}
	a.emptyValues = p.Tables[0].EmptyPartitionValues
	return nil
}

// finish stores the state after the record, which was abandoned if there is a reason.
func (a *applier) finish(ctx context.Context, abandoned string) error {
	r := a.record
	a.outcome = &journal.Outcome{RootID: a.Root.ID(), Abandoned: abandoned}
	if abandoned == "" {
		listLoad(ctx, a.Family, r)
	} else {
		slog.WarnContext(ctx, "a load was abandoned", "table", a.Table, "load_id", r.LoadID, "reason", abandoned)
	}
	after, err := a.storeState(ctx)
	if err != nil {
		// What it needed is also gone when another writer has finished the record long ago.
		if finished, _ := a.isFinished(ctx); finished {
			return nil
		}
		return fmt.Errorf("store the state after load %s: %w", r.LoadID, err)
	}
	a.Finished = &after
	discardStaged(ctx, a.Family, r)
	if r.Number%journal.FoldEvery != 0 {
		return nil
	}
	if err := a.fold(ctx, after); err != nil {
		slog.WarnContext(ctx, "old load records were not folded", "table", a.Table, "error", err)
	}
	return nil
}

func (a *applier) storeState(ctx context.Context) (journal.State, error) {
	if a.before == nil {
		before, err := a.Journal.State(ctx, a.record.Number-1)
		if err != nil {
			return before, err
		}
		a.before = &before
	}
	return a.Journal.Finish(ctx, *a.before, a.record, *a.outcome)
}

// fold keeps the history for as long as the table keeps removed files, since a restore needs both.
func (a *applier) fold(ctx context.Context, newest journal.State) error {
	lifetime := property.DefaultDeletedFileRetention
	if a.Root.Snap != nil {
		var err error
		if lifetime, err = property.Duration(a.Root.Snap.Metadata().Configuration, property.DeletedFileRetention, lifetime); err != nil {
			return err
		}
	}
	return a.Journal.Fold(ctx, newest, clock.Now(ctx).Add(-max(lifetime, 24*time.Hour)))
}

// result describes a record that has been applied.
func (a *applier) result(ctx context.Context) plan.Result {
	result := plan.Result{EmptyPartitionValues: a.emptyValues}
	for _, name := range family.ByDepth(a.Members) {
		table, own := a.committed[name]
		if !own {
			m := a.Members[name]
			commit, err := m.FindCommit(ctx, a.record)
			switch {
			case commit != nil:
				table = plan.ResultOfCommit(m, commit)
			case err != nil || m == a.Root:
				table = plan.Unchanged(m)
				table.Committed = m == a.Root
				result.Warnings = append(result.Warnings, "another writer completed the load, and its counts for "+name+" could not be read")
			}
		}
		if name == a.Table && table.Committed {
			result.Tables = slices.Insert(result.Tables, 0, table)
		} else if table.Committed {
			result.Tables = append(result.Tables, table)
		}
	}
	return result
}
