package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
)

// Recover finishes every claimed record, and returns the state after the last.
func Recover(ctx context.Context, f *family.Family) (journal.State, error) {
	head, err := f.Journal.Head(ctx, family.LastRecord(f.Root.Snap)-1)
	if err != nil {
		return journal.State{}, err
	}
	if err := finishUpTo(ctx, f, head.Done, head.Claimed, head.Active); err != nil {
		return journal.State{}, err
	}
	state, err := stateSince(ctx, f, head.Claimed)
	if err != nil {
		return state, err
	}
	if state.Number > 0 && f.Root.Txn(journal.AppIDPrefix+state.Family) != state.Number {
		if err := f.Update(ctx); err != nil {
			return state, err
		}
	}
	return ownState(f, state), nil
}

func stateSince(ctx context.Context, f *family.Family, n int64) (journal.State, error) {
	if f.Finished != nil && f.Finished.Number == n {
		return *f.Finished, nil
	}
	return f.Journal.StateSince(ctx, n)
}

// ownState forgets all that was stored for an earlier table in the same place.
func ownState(f *family.Family, s journal.State) journal.State {
	if s.RootID != f.Root.ID() {
		return journal.State{Number: s.Number, Upgraded: s.Upgraded, Reset: s.Reset}
	}
	return s
}

// patience is how long the next writer in line lets a record's own writer work before it joins in:
// at least leastPatience, and the time of a commit with a checkpoint, which takes some patientRequests.
const (
	leastPatience   = 250 * time.Millisecond
	patientRequests = 30
	mostPatience    = 5 * time.Second
)

// finishUpTo returns once the records after done, up to last, are finished. It leaves each to its
// own writer while there is progress, the last of which was at the time active.
func finishUpTo(ctx context.Context, f *family.Family, done, last int64, active time.Time) error {
	if now := time.Now(); active.After(now) {
		active = now
	}
	// pace is how long a record is taken to need. Writers far back in the line ask seldom, which leaves the store to those at its head.
	pace, began, first := 4*time.Millisecond, time.Now(), done
	patience := leastPatience
	for done < last {
		ahead := time.Duration(last - done)
		if time.Since(active) >= min(ahead*patience, mostPatience) {
			own, err := finishRecord(ctx, f, done+1)
			if err != nil {
				return err
			}
			if own {
				done++
				continue
			}
		} else if err := retry.Sleep(ctx, min((ahead-1)*pace*3/4+8*time.Millisecond, 2*time.Second)); err != nil {
			return err
		}
		asked := time.Now()
		head, err := f.Journal.Head(ctx, done)
		if err != nil {
			return err
		}
		if patience = max(leastPatience, patientRequests*min(time.Since(asked), mostPatience)); head.Done > done {
			done, active = head.Done, time.Now()
		}
		pace = time.Since(began) / time.Duration(done-first+1)
	}
	return nil
}

// finishRecord finishes another writer's record, and reports whether that took the work of this one.
func finishRecord(ctx context.Context, f *family.Family, n int64) (own bool, err error) {
	r, err := f.Journal.Record(ctx, n)
	if errors.Is(err, fs.ErrNotExist) {
		return false, checkFolded(ctx, f, n, err)
	}
	if err != nil {
		return false, err
	}
	a := &applier{Family: f, record: r, committed: map[string]plan.TableResult{}}
	if err := a.run(ctx); err != nil {
		remedy := "it stays recorded, for a run that can"
		if family.IsRefusal(err) {
			remedy += ", unless --refresh or silt restore gives it up"
		}
		return false, fmt.Errorf("the earlier load %s of %s could not be completed here: %w; %s", r.LoadID, f.Table, err, remedy)
	}
	return a.committed[f.Table].Committed || a.cause != nil, nil
}

// checkFolded returns nil if record n is missing only because it has been folded.
func checkFolded(ctx context.Context, f *family.Family, n int64, missing error) error {
	head, err := f.Journal.Head(ctx, n)
	if err != nil || head.Done >= n {
		return err
	}
	return fmt.Errorf("a load record of %s is gone: %v; put it back, or delete the %s folder and load with --refresh", f.Table, missing, journal.Folder)
}

// ReadState returns the state as of the newest record that the root has committed. It writes nothing.
func ReadState(ctx context.Context, f *family.Family) (journal.State, error) {
	head, err := f.Journal.Head(ctx, family.LastRecord(f.Root.Snap)-1)
	if err != nil {
		return journal.State{}, err
	}
	var state journal.State
	err = f.Journal.Follow(ctx, head.Done, func(n int64) error {
		if state, err = f.Journal.State(ctx, n); err != nil {
			return err
		}
		for state.Number < head.Claimed {
			r, err := f.Journal.Record(ctx, state.Number+1)
			if err != nil || f.Root.Txn(r.AppID()) < r.Number {
				return err
			}
			state = state.After(r, journal.Outcome{RootID: f.Root.ID()})
		}
		return nil
	})
	return ownState(f, state), err
}
