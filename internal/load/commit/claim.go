package commit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/journal"
)

// errRepeated ends a load whose key another load has used meanwhile.
var errRepeated = errors.New("a load with this key has happened")

// claim takes the next free number for r, unless a load ahead of it has moved what it started from.
// It returns the number of the newest finished record.
func (c *Committer) claim(ctx context.Context, r *journal.Record) (done int64, err error) {
	r.Family, r.RootID = cmp.Or(c.State.Family, uuid.NewString()), c.Root.ID()
	head, err := c.Journal.Head(ctx, c.State.Number)
	if err != nil {
		return 0, err
	}
	if head.Done < c.State.Number {
		return 0, fault.Conflictf("table %s: its load records were deleted while this load ran; nothing was changed, so run it again", c.Table)
	}
	checked := c.State
	for round := 0; ; round++ {
		if r.Disposition == journal.Restore && head.Claimed > c.State.Number {
			return 0, ErrRestoreOvertaken
		}
		if head, err = c.checkAhead(ctx, r, &checked, head); err != nil {
			return 0, err
		}
		r.Number = head.Claimed + 1
		var won bool
		if won, head, err = c.Journal.Claim(ctx, r); won || err != nil {
			return head.Done, err
		}
		if observe.Count(ctx, observe.Conflicts); round == 0 {
			continue
		}
		if err := retry.Backoff(ctx, round); err != nil {
			return 0, err
		}
		if head, err = c.Journal.Head(ctx, head.Done); err != nil {
			return 0, err
		}
	}
}

// checkAhead makes sure that r can follow all claimed records, and gives it their family. It waits for the end of one
// that clashes with r. checked is the newest state that r is known to agree with. It returns the head that r can follow.
func (c *Committer) checkAhead(ctx context.Context, r *journal.Record, checked *journal.State, head journal.Head) (journal.Head, error) {
	for {
		if head.Done > checked.Number {
			state, err := c.checkState(ctx, r, head.Done)
			if err != nil {
				return head, err
			}
			*checked, r.Family = state, state.Family
		}
		wait, err := c.firstClash(ctx, r, head)
		if err != nil {
			return head, err
		}
		if wait == 0 && checked.Number == head.Done {
			return head, nil
		}
		if err := finishUpTo(ctx, c.Family, head.Done, wait, time.Now()); err != nil {
			return head, err
		}
		if head, err = c.Journal.Head(ctx, head.Done); err != nil {
			return head, err
		}
	}
}

// firstClash returns the number of the first unfinished record whose end r must wait for, or 0.
func (c *Committer) firstClash(ctx context.Context, r *journal.Record, head journal.Head) (int64, error) {
	first := head.Done + 1
	if r.Change.Empty() {
		first = max(first, head.Claimed)
	}
	for n := first; n <= head.Claimed; n++ {
		if c.harmless[n] {
			continue
		}
		ahead, err := c.Journal.Record(ctx, n)
		if errors.Is(err, fs.ErrNotExist) {
			return n, checkFolded(ctx, c.Family, n, err)
		}
		if err != nil {
			return 0, err
		}
		if ahead.Clashes(r.Change) {
			return n, nil
		}
		r.Family, c.harmless[n] = ahead.Family, true
	}
	return 0, nil
}

// checkState compares the state as of record n, or a later one, with what the load started from.
func (c *Committer) checkState(ctx context.Context, r *journal.Record, n int64) (state journal.State, err error) {
	var repeated bool
	var files journal.FileSet
	err = c.Journal.Follow(ctx, n, func(n int64) error {
		if state, err = c.Journal.State(ctx, n); err != nil {
			return err
		}
		if repeated, err = c.Journal.Index().HasKey(ctx, state, r.Change.Key); err != nil || r.Replaces() || len(r.Change.Files) == 0 {
			return err
		}
		files, err = c.Journal.Index().Files(ctx, state, r.Change.Files)
		return err
	})
	if err != nil {
		return state, err
	}
	if repeated {
		return state, errRepeated
	}
	moved := state.Reset > c.State.Number && len(r.Change.Cursors)+len(r.Change.Files) > 0
	for name := range r.Change.Cursors {
		moved = moved || !bytes.Equal(state.Cursors[name], c.State.Cursors[name])
	}
	for path, version := range files {
		seen, ok := c.seenFiles[path]
		moved = moved || !ok || seen != version
	}
	if moved {
		observe.Count(ctx, observe.Conflicts)
		return state, fault.Conflictf("table %s: another load moved the same cursor while this one ran; nothing was changed, so run it again", c.Table)
	}
	return state, nil
}

// lookUp calls use with the state that the load began with or, once its runs have been merged away, with a later one.
// The claim finds out whether the two differ in a way that matters.
func (c *Committer) lookUp(ctx context.Context, use func(journal.State) error) error {
	return c.Journal.Follow(ctx, c.State.Number, func(n int64) error {
		if n == c.State.Number {
			return use(c.State)
		}
		state, err := c.Journal.State(ctx, n)
		if err != nil {
			return err
		}
		return use(state)
	})
}

// Repeated reports that a load with this key has happened already.
func (c *Committer) Repeated(ctx context.Context, key string) (repeated bool, err error) {
	err = c.lookUp(ctx, func(s journal.State) error {
		repeated, err = c.Journal.Index().HasKey(ctx, s, journal.KeyDigest(key))
		return err
	})
	return repeated, err
}

// LoadedFiles returns the versions in which earlier loads took the wanted source files.
func (c *Committer) LoadedFiles(ctx context.Context, wanted journal.FileSet) (found journal.FileSet, err error) {
	err = c.lookUp(ctx, func(s journal.State) error {
		found, err = c.Journal.Index().Files(ctx, s, wanted)
		return err
	})
	maps.Copy(c.seenFiles, found)
	return found, err
}

// ErrRestoreOvertaken starts a restore afresh, since its record names the children and the cursors as they were before the other load.
var ErrRestoreOvertaken = fault.Conflictf("other loads kept changing the table during the restore; nothing was changed, so stop them and run it again")
