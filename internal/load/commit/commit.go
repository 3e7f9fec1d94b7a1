// Package commit makes a staged load happen once, through any crash.
//
// It plans every table's commit, claims a record in the journal, and then commits the tables, deepest child first.
// Whoever finds an unfinished record finishes it, or abandons and undoes it if no writer could apply it.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
)

// maxRounds bounds how often a load is planned again. Each lost round is another writer's success.
const maxRounds = 500

// Committer commits one load, which began at State.
type Committer struct {
	*family.Family
	// State is that of the newest finished record when the load began.
	State journal.State
	// seenFiles is what the load has been told of source files, and harmless has the records ahead that it can follow.
	seenFiles journal.FileSet
	harmless  map[int64]bool
}

// New returns the Committer of a load that begins at state, which Recover has returned.
func New(f *family.Family, state journal.State) *Committer {
	return &Committer{Family: f, State: state, seenFiles: journal.FileSet{}, harmless: map[int64]bool{}}
}

// Request is a load whose rows are staged.
type Request struct {
	Record *journal.Record
	// Staging is nil if the load holds no rows in memory and will delete no files.
	Staging Staging
	// MustRecord has the load recorded even if it changes nothing.
	MustRecord bool
}

// Staging is the owner of a load's staged rows.
type Staging interface {
	// Held returns the rows that are in memory.
	Held() HeldRows
	// Persist stores those, so that another machine can finish the load, and describes the tables anew.
	Persist(ctx context.Context) ([]journal.Table, error)
	// Keep says that the load may have happened, so that its files must not be deleted.
	Keep()
}

type noStaging struct{ tables []journal.Table }

func (noStaging) Held() HeldRows                                     { return HeldRows{} }
func (s noStaging) Persist(context.Context) ([]journal.Table, error) { return s.tables, nil }
func (noStaging) Keep()                                              {}

// Commit makes the load happen, and plans it again whenever another writer gets in first.
func (c *Committer) Commit(ctx context.Context, req Request) (plan.Result, error) {
	result, err := c.commit(ctx, req)
	return result, blamePurge(c.Family, req.Record, err)
}

func (c *Committer) commit(ctx context.Context, req Request) (plan.Result, error) {
	if req.Staging == nil {
		req.Staging = noStaging{req.Record.Tables}
	}
	var previous error
	for round := 0; ; round++ {
		result, final, err := c.attempt(ctx, req, round)
		if final || err == nil {
			return result, err
		}
		if !errors.Is(err, fault.ErrConflict) && !family.MayBeStale(err, previous) || family.IsImpossible(err, previous) || round == maxRounds {
			return plan.Result{}, err
		}
		previous = err
		version := c.Root.Version()
		if err := errors.Join(retry.Backoff(ctx, round), c.Update(ctx)); err != nil {
			return plan.Result{}, err
		}
		if !errors.Is(err, fault.ErrConflict) && len(c.Members) == 1 && c.Root.Version() == version {
			return plan.Result{}, err
		}
	}
}

// attempt plans and commits once. final says that an error must not lead to another attempt.
func (c *Committer) attempt(ctx context.Context, req Request, round int) (result plan.Result, final bool, err error) {
	r := req.Record
	p, err := newPlan(ctx, c.Family, r, req.Staging.Held())
	if err != nil {
		return plan.Result{}, false, err
	}
	recorded := c.State.Number > 0 || family.LastRecord(c.Root.Snap) > 0 || len(p.Tables) > 1 || !r.Change.Empty()
	if r.Edit != nil {
		recorded = len(p.Tables) > 1 || c.editNeedsRecord(round)
	}
	if !p.Changes() {
		if idle, err := c.nothingToRecord(ctx, req, recorded); idle || err != nil {
			return plan.Result{Tables: []plan.TableResult{plan.Unchanged(c.Root)}}, true, err
		}
	}
	if recorded {
		result, err = c.commitRecorded(ctx, p, req.Staging)
	} else {
		result, err = c.commitAlone(ctx, p, req.Staging)
	}
	return result, recorded, err
}

func (c *Committer) persistAndClaim(ctx context.Context, r *journal.Record, staged Staging) (done int64, err error) {
	if r.Tables, err = staged.Persist(ctx); err != nil {
		return 0, err
	}
	return c.claim(ctx, r)
}

// commitAlone serves a load with no state, to a table that has no children and no records.
func (c *Committer) commitAlone(ctx context.Context, p *plan.Plan, staged Staging) (plan.Result, error) {
	committed := map[string]plan.TableResult{}
	err := commitTables(ctx, p, committed)
	if err == nil || errors.Is(err, fault.ErrCommitUnknown) {
		staged.Keep()
	}
	if err != nil {
		return plan.Result{}, err
	}
	listLoad(ctx, c.Family, p.Record)
	discardStaged(ctx, c.Family, p.Record)
	return plan.Result{Tables: []plan.TableResult{committed[c.Table]}, EmptyPartitionValues: p.Tables[0].EmptyPartitionValues}, nil
}

// nothingToRecord decides about a load that changes no table. It needs a record if it moves a cursor,
// or if it was compared with tables that another load was in the middle of.
func (c *Committer) nothingToRecord(ctx context.Context, req Request, recorded bool) (bool, error) {
	r, rows := req.Record, req.Record.Tables[0].Rows
	if c.Root.Snap == nil || !recorded {
		return true, nil
	}
	forgets := r.Refresh && len(c.State.Cursors) > 0 || r.Replaces() && c.State.HasFiles()
	remembers := len(r.Change.Cursors) > 0 || r.Change.Rewind != nil || rows > 0 && !r.Change.Empty()
	if forgets || remembers || req.MustRecord {
		return false, nil
	}
	if rows == 0 && !r.Replaces() {
		return true, nil
	}
	head, err := c.Journal.Head(ctx, c.State.Number)
	return head.Claimed == c.State.Number, err
}

func (c *Committer) commitRecorded(ctx context.Context, p *plan.Plan, staged Staging) (plan.Result, error) {
	r, held := p.Record, staged.Held()
	done, err := c.persistAndClaim(ctx, r, staged)
	if err == nil || errors.Is(err, fault.ErrCommitUnknown) {
		staged.Keep()
	}
	if err != nil {
		p.Discard(ctx)
		if !errors.Is(err, errRepeated) {
			return plan.Result{}, err
		}
		err = c.Root.Update(ctx)
		return plan.Result{Tables: []plan.TableResult{plan.Unchanged(c.Root)}, Repeated: true}, err
	}
	// From here on the load will happen, so an interrupt waits a moment for it.
	graced, cancel := withGrace(ctx)
	defer cancel()
	a := &applier{Family: c.Family, record: r, held: held, plan: p, before: &c.State, committed: map[string]plan.TableResult{}}
	crowded := r.Number > c.State.Number+1 || done >= r.Number
	if crowded {
		p.Discard(graced)
		a.plan, a.before = nil, nil
		if err := finishUpTo(graced, c.Family, done, r.Number-1, time.Now()); err != nil {
			return a.report(graced, err)
		}
	}
	result, err := a.report(graced, a.run(graced))
	if crowded && err == nil && a.committed[c.Table].Committed && c.Finished != nil && c.Finished.Number == r.Number {
		serveQueue(ctx, c.Family)
	}
	return result, err
}

// report tells the record's own writer how it ended. Success takes proof: the root's commit, or the journal's word on this very record.
func (a *applier) report(ctx context.Context, runErr error) (plan.Result, error) {
	r, outcome := a.record, a.outcome
	if outcome == nil && runErr == nil {
		token, stored, err := a.Journal.Outcome(ctx, r.Number)
		if err == nil && token != r.Token {
			err = errors.New("its record has been replaced")
		}
		if err != nil {
			return plan.Result{}, fault.Newf(fault.ErrCommitUnknown, "cannot tell how load %s of %s ended: %w; look for it in silt history", r.LoadID, a.Table, err)
		}
		// Without the newest versions, only the counts are missing.
		_ = a.Update(ctx)
		outcome = &stored
	}
	if outcome == nil {
		return plan.Result{}, fault.Newf(fault.ErrCommitUnknown, "%w; the load is recorded, and the next one to %s completes it", runErr, a.Table)
	}
	if outcome.Abandoned != "" {
		return plan.Result{}, fmt.Errorf("load %s was abandoned, and changed nothing: %w", r.LoadID, cmp.Or(a.cause, fault.Conflictf("%s", outcome.Abandoned)))
	}
	result := a.result(ctx)
	if runErr != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the rows are committed, and the next load must finish the record: %v", runErr))
	}
	return result, nil
}

// discardStaged deletes the staged files that were only read. A final file that had to be rewritten
// is left to vacuum, since another writer may have committed it as it was.
func discardStaged(ctx context.Context, f *family.Family, r *journal.Record) {
	stage.Discard(ctx, f.Root.Store, staging.LogFiles(r.Passing(), 0))
	for _, part := range r.Tables {
		if m := f.Members[part.Name]; m != nil {
			stage.Discard(ctx, m.Store, staging.LogFiles(part.Passing(), 0))
		}
	}
}

// listLoad lists the load in _dlt_loads. The load has happened whether or not that works.
func listLoad(ctx context.Context, f *family.Family, r *journal.Record) {
	if r.Pipeline == "" {
		return
	}
	if err := dltmeta.RecordLoad(ctx, f.Dataset, r.Pipeline, r.LoadID); err != nil {
		slog.WarnContext(ctx, "the load was not listed in _dlt_loads", "load_id", r.LoadID, "error", err)
	}
	if cmp.Or(r.Number, f.Root.Version()+1)%dltmeta.FoldEvery != 0 {
		return
	}
	if err := dltmeta.FoldLoads(ctx, f.Dataset); err != nil {
		slog.WarnContext(ctx, "the files of _dlt_loads were not folded", "error", err)
	}
}

// withGrace returns a context that ends two seconds after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })
	return graced, func() {
		stop()
		cancel()
	}
}
