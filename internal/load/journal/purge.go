package journal

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
)

// Purge leaves of the records up to the finished record n only what holds no value of a row: which load had each number, and how
// it ended. A writer that has slept needs that. The state after n stays whole. It returns how many objects it has deleted.
func (j Journal) Purge(ctx context.Context, n int64) (deleted int64, err error) {
	overtaken := fault.Conflictf("other loads folded the records of %s during the purge; run it again", j.Store.URL())
	segments, _, err := j.segments(ctx)
	if err != nil {
		return 0, err
	}
	var objects []object
	for o, err := range j.objects(ctx, 0) {
		if err != nil {
			return 0, err
		}
		objects = append(objects, o)
	}
	kept := segment{from: firstUnfolded(segments, objects), to: n}
	if kept.from > n {
		return 0, overtaken
	}
	if err := j.writeWithoutValues(ctx, kept); errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrForgotten) {
		return 0, overtaken
	} else if err != nil {
		return 0, err
	}
	segments, spare, err := j.segments(ctx)
	if err != nil {
		return 0, err
	}
	var garbage []string
	for _, s := range slices.Concat(segments, spare) {
		if s.from <= n && s.to > n {
			return 0, overtaken
		}
		if s.to <= n && s.name() != kept.name() {
			garbage = append(garbage, s.name())
		}
	}
	for _, o := range objects {
		if o.number < n || o.number == n && !o.done {
			garbage = append(garbage, o.Name)
		}
	}
	return int64(len(garbage)), deleteAll(ctx, j.Store, garbage)
}

// writeWithoutValues folds records. Only the last has cursors, all of them, so that a replay still ends in the state after it.
func (j Journal) writeWithoutValues(ctx context.Context, s segment) error {
	// The reason may quote a row.
	hide := func(reason string) string {
		if reason == "" {
			return ""
		}
		return "a purge has removed the reason"
	}
	after, err := j.State(ctx, s.to)
	if err != nil {
		return err
	}
	before, err := j.State(ctx, s.from-1)
	if errors.Is(err, fs.ErrNotExist) {
		before, err = j.StateAt(ctx, s.from-1)
	}
	if err != nil {
		return err
	}
	before.Cursors, before.Abandoned = nil, hide(before.Abandoned)
	numbers := func(yield func(int64) bool) {
		for n := s.from; n <= s.to && yield(n); n++ {
		}
	}
	return j.writeSegment(ctx, s, before, ahead.Map(ctx, numbers, inFlight, func(ctx context.Context, n int64) (event, error) {
		e, err := j.event(ctx, n)
		if err != nil {
			return e, err
		}
		change := &e.Record.Change
		if change.Cursors, e.Outcome.Abandoned = nil, hide(e.Outcome.Abandoned); n == s.to {
			change.Cursors = after.Cursors
		}
		if change.Rewind != nil {
			change.Rewind.Cursors, change.Rewind.Abandoned = nil, ""
		}
		return e, nil
	}))
}

// Size counts the records, the states and the segments of history.
func (j Journal) Size(ctx context.Context) (count int64, err error) {
	for _, err := range j.objects(ctx, 0) {
		if count++; err != nil {
			return 0, err
		}
	}
	segments, spare, err := j.segments(ctx)
	return count + int64(len(segments)+len(spare)), err
}
