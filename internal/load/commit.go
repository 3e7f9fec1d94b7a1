package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/dltmeta"
	"github.com/silt/silt/internal/fault"
	"github.com/silt/silt/internal/journal"
	"github.com/silt/silt/internal/stage"
)

// maxRounds bounds how often a load is planned again. Each lost round is another writer's success.
const maxRounds = 500

// Commit makes the load happen, with change to the family's state. variants lets a value that
// no longer fits its column, because another writer has just created that, go to a variant column.
func (l *Load) Commit(ctx context.Context, change journal.Change, variants bool) (Result, error) {
	defer l.Abort(ctx)
	r, err := l.record(ctx, change, variants)
	if err != nil {
		return Result{}, err
	}
	held := heldRows{}
	var emptyValues int64
	for _, s := range l.stagers {
		if held[s.name] = s.held; s.final != nil {
			emptyValues += s.final.shaper.EmptyPartitionValues
		}
	}
	result, err := l.commit(ctx, r, held)
	result.EmptyPartitionValues += emptyValues
	return result, err
}

func (l *Load) commit(ctx context.Context, r *journal.Record, held heldRows) (Result, error) {
	for round := 0; ; round++ {
		p, err := l.newPlan(ctx, r, held)
		if err != nil {
			return Result{}, err
		}
		recorded := l.base > 0 || lastRecord(l.root.snap) > 0 || len(p.tables) > 1 || !r.Change.Empty()
		if !p.changes() {
			if idle, err := l.nothingToRecord(ctx, r, recorded); idle || err != nil {
				return l.Unchanged(), err
			}
		}
		if recorded {
			return l.commitRecorded(ctx, p, held)
		}
		committed := map[string]TableResult{}
		err = p.commit(ctx, committed)
		if err == nil || errors.Is(err, fault.ErrCommitUnknown) {
			l.stagers = nil
		}
		if err == nil {
			l.tellDlt(ctx, r)
			p.discardUnused(ctx)
			return Result{Tables: []TableResult{committed[l.Table]}, EmptyPartitionValues: p.tables[0].emptyParts}, nil
		}
		if !errors.Is(err, fault.ErrConflict) || round == maxRounds {
			return Result{}, err
		}
		if err := errors.Join(backOff(ctx, round), l.update(ctx)); err != nil {
			return Result{}, err
		}
	}
}

// nothingToRecord decides about a load that changes no table. It needs a record if it moves a cursor,
// or if it was compared with tables that another load was in the middle of.
func (l *Load) nothingToRecord(ctx context.Context, r *journal.Record, recorded bool) (bool, error) {
	if l.root.snap == nil || !recorded {
		return true, nil
	}
	forgets := r.Refresh && len(l.state.Cursors) > 0 || r.Replaces() && len(l.state.Files) > 0
	remembers := len(r.Change.Cursors) > 0 || r.Change.Rewind != nil || l.rows > 0 && !r.Change.Empty()
	if forgets || remembers || l.mustRecord {
		return false, nil
	}
	if l.rows == 0 && !r.Replaces() {
		return true, nil
	}
	head, err := l.journal.Head(ctx, l.base)
	return head.Claimed == l.base, err
}

func (l *Load) commitRecorded(ctx context.Context, p *plan, held heldRows) (Result, error) {
	r := p.record
	twin, err := l.claim(ctx, r)
	if err != nil || twin != nil {
		p.discard(ctx)
		if errors.Is(err, fault.ErrCommitUnknown) {
			l.stagers = nil
		}
		if err == nil {
			return l.awaitTwin(ctx, twin)
		}
		return Result{}, err
	}
	l.stagers = nil
	// From here on the load will happen, so an interrupt waits a moment for it.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	a := &application{family: l.family, record: r, held: held, plan: p, committed: map[string]TableResult{}}
	if a.before = &l.state; r.Number > l.base+1 {
		p.discard(ctx)
		a.plan, a.before = nil, nil
		err = l.finishUpTo(ctx, l.base, r.Number-1, time.Now())
	}
	var after journal.State
	if err == nil {
		after, err = a.run(ctx)
	}
	if err != nil && !a.committed[l.Table].Committed {
		return Result{}, fault.Newf(fault.ErrCommitUnknown, "%w; the load is recorded, and the next one to %s completes it", err, l.Table)
	}
	if after.Abandoned != "" {
		return Result{}, abandonedError(r, after, a.cause)
	}
	return a.result(ctx)
}

func abandonedError(r *journal.Record, after journal.State, cause error) error {
	if cause == nil {
		cause = fault.Conflictf("%s", after.Abandoned)
	}
	return fmt.Errorf("load %s was abandoned, and changed nothing: %w", r.LoadID, cause)
}

// claim takes the next free number for r. If a load with the same key gets there first, claim returns that.
func (l *Load) claim(ctx context.Context, r *journal.Record) (twin *journal.Record, err error) {
	for i, s := range l.stagers {
		if r.Tables[i], err = s.persist(ctx); err != nil {
			return nil, err
		}
	}
	if r.Family, r.RootID = l.state.Family, l.root.id(); r.Family == "" {
		r.Family = uuid.NewString()
	}
	r.Number = l.base + 1
	for round := 0; ; round++ {
		winner, err := l.journal.Claim(ctx, r)
		if winner == nil {
			return nil, err
		}
		r.Family = winner.Family
		if err := backOff(ctx, round); err != nil {
			return nil, err
		}
		head, err := l.journal.Head(ctx, r.Number-1)
		if err != nil {
			return nil, err
		}
		// Only a load that has state can clash with those ahead of it.
		for ; !r.Change.Empty(); r.Number++ {
			if r.Change.Key != "" && winner.Change.Key == r.Change.Key {
				return winner, nil
			}
			if winner.Overtakes(r.Change) {
				return nil, fault.Conflictf("table %s: load %s moved the same cursor while this one ran; nothing was changed, so run it again",
					l.Table, winner.LoadID)
			}
			if r.Number >= head.Claimed {
				break
			}
			if winner, err = l.journal.Record(ctx, r.Number+1); err != nil {
				return nil, err
			}
		}
		r.Number = max(r.Number, head.Claimed) + 1
	}
}

func (l *Load) awaitTwin(ctx context.Context, twin *journal.Record) (Result, error) {
	err := l.finishUpTo(ctx, l.base, twin.Number, time.Now())
	var after journal.State
	if err == nil {
		after, err = l.journal.State(ctx, twin.Number)
	}
	if err == nil && after.Abandoned != "" {
		err = abandonedError(twin, after, nil)
	}
	if err == nil {
		err = l.root.update(ctx)
	}
	return Result{Tables: []TableResult{l.root.unchanged()}, Repeated: true}, err
}

// commit commits the tables, deepest child first, and notes each in committed.
// After an error, the files of the tables that certainly were not committed are gone.
func (p *plan) commit(ctx context.Context, committed map[string]TableResult) error {
	r := p.record
	for _, t := range slices.Backward(p.tables) {
		carriesRecord := t.member == p.root && r.Number > 0 && t.snap != nil
		if !t.changes() && !carriesRecord {
			continue
		}
		if r.Number > 0 {
			txns := map[string]int64{r.AppID(): r.Number}
			maps.Copy(txns, t.tx.Txns)
			t.tx.Txns = txns
		}
		snap, err := t.log.Commit(ctx, t.snap, t.tx)
		if err == nil || errors.Is(err, fault.ErrCommitUnknown) {
			t.written = nil
		}
		if err != nil {
			p.discard(ctx)
			return fmt.Errorf("table %s: %w", t.name, err)
		}
		t.snap, committed[t.name] = snap, t.result(snap.Version(), t.tx.Metrics)
	}
	return nil
}

// discardUnused deletes the staged files that were only read. A final file that had to be rewritten
// is left to vacuum, since another writer may have committed it as it was.
func (p *plan) discardUnused(ctx context.Context) {
	for _, share := range p.record.Tables {
		if m := p.members[share.Name]; m != nil && !share.Final {
			stage.Discard(ctx, m.store, logFiles(share.Files, 0))
		}
	}
}

// tellDlt lists the load in _dlt_loads. The load has happened whether or not that works.
func (f *family) tellDlt(ctx context.Context, r *journal.Record) {
	if r.Pipeline == "" {
		return
	}
	if err := dltmeta.RecordLoad(ctx, f.Dataset, r.Pipeline, r.LoadID); err != nil {
		slog.WarnContext(ctx, "the load was not listed in _dlt_loads", "load_id", r.LoadID, "error", err)
	}
}

func backOff(ctx context.Context, round int) error {
	return sleep(ctx, rand.N(min(10*time.Millisecond<<min(round, 10), time.Second)))
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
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
