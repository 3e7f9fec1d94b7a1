package commit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
)

// longestTurn is how long a writer works for those behind it.
const longestTurn = 5 * time.Second

// serveQueue applies the plain appends that wait behind a record which this writer has just finished. It has the tables
// as they are now, which each of their own writers would first have to read. At any trouble it leaves the rest to them.
//
// One record's state is stored while the next is committed, so the tables can be two records ahead of the journal.
// That is safe since nothing is abandoned here, and all other writers finish the records in order.
func serveQueue(ctx context.Context, f *family.Family) {
	q := &queue{Family: f, state: *f.Finished, stored: make(chan error, 1)}
	q.stored <- nil
	err := q.serve(ctx, time.Now().Add(longestTurn))
	if err = cmp.Or(<-q.stored, err); err != nil {
		slog.DebugContext(ctx, "the loads that wait are left to their own writers", "reason", err)
	}
	f.Finished = &q.state
}

type queue struct {
	*family.Family
	// state is the last that was stored. It belongs to whoever has taken the outcome of that from stored.
	state  journal.State
	stored chan error
}

func (q *queue) serve(ctx context.Context, end time.Time) error {
	applied, familyID := q.state.Number, q.state.Family
	for {
		waiting, err := q.waiting(ctx, applied)
		if len(waiting) == 0 || err != nil {
			return err
		}
		for _, r := range waiting {
			if time.Now().After(end) || r.Family != familyID || !q.isPlainAppend(r) {
				return nil
			}
			if err := q.apply(ctx, r); err != nil {
				return err
			}
			applied = r.Number
		}
	}
}

// waiting returns some of the unfinished records that follow the one with a number.
func (q *queue) waiting(ctx context.Context, after int64) (records []*journal.Record, err error) {
	const most = 32
	head, err := q.Journal.Head(ctx, after-1)
	if head.Claimed <= after || head.Done > after || err != nil {
		return nil, err
	}
	numbers := func(yield func(int64) bool) {
		for n := after + 1; n <= min(head.Claimed, after+most) && yield(n); n++ {
		}
	}
	for r, err := range ahead.Map(ctx, numbers, most, q.Journal.Record) {
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	// What was read are the records of those numbers only if they are unfinished still.
	if head, err = q.Journal.Head(ctx, after-1); head.Done > after {
		return nil, err
	}
	return records, err
}

func (q *queue) isPlainAppend(r *journal.Record) bool {
	return r.Disposition == journal.Append && !r.Replaces() && q.Root.Snap != nil && (r.RootID == "" || r.RootID == q.Root.ID()) &&
		!slices.ContainsFunc(r.Tables, func(part journal.Table) bool { return part.List != nil || !part.Final && len(part.Files) > 0 })
}

func (q *queue) apply(ctx context.Context, r *journal.Record) error {
	a := &applier{Family: q.Family, record: r, held: HeldRows{}, committed: map[string]plan.TableResult{}}
	if err := a.attempt(ctx); err != nil {
		return err
	}
	if err := <-q.stored; err != nil {
		q.stored <- err
		return err
	}
	// The next record moves the root on meanwhile.
	a.Family, a.before = &family.Family{Target: q.Target, Root: new(*q.Root), Journal: q.Journal}, &q.state
	go func() {
		err := a.finish(ctx, "")
		if a.Finished != nil {
			q.state = *a.Finished
		} else if err == nil {
			err = errOvertaken
		}
		q.stored <- err
	}()
	return nil
}

var errOvertaken = errors.New("another writer has finished the record")
