package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/source"
)

// engine stages the queue's items, and commits them when they are due.
type engine struct {
	Options
	reader source.Reader
	// replica is nil unless the reader is a Replicator.
	replica *Replica
	// partitions is nil unless it is a Partitioned.
	partitions *Partitions
	families   map[*Table]*family
	order      []*family
	// complete is how far all tables have come, reached is the last checkpoint of each partition, and listed is what the ledger has.
	complete, reached map[string]source.Position
	listed            map[string]map[string]int64

	// inSpan has the families with rows in the present span. It is empty after a checkpoint.
	inSpan map[*family]bool
	// overflowed is set while rows are staged that no checkpoint covers yet.
	overflowed bool
	// due is when what is staged must be committed, or zero.
	due       time.Time
	bytes     int64
	committed bool

	// pulse waits to be passed on, and pulsed is when the last one was.
	pulse  *Pulse
	pulsed time.Time
}

func newEngine(o Options, reader source.Reader) *engine {
	return &engine{
		Options: o, reader: reader, families: map[*Table]*family{}, inSpan: map[*family]bool{},
		complete: map[string]source.Position{}, reached: map[string]source.Position{},
	}
}

func (e *engine) family(t *Table, name string) *family {
	if e.families[t] == nil {
		e.families[t] = &family{Table: t, name: name}
		e.order = append(e.order, e.families[t])
	}
	return e.families[t]
}

func (e *engine) abort(ctx context.Context) {
	for _, f := range e.order {
		f.abort(ctx)
	}
}

// drain runs until the queue is closed.
func (e *engine) drain(ctx context.Context, q *queue) error {
	timer := time.NewTimer(e.MaxLatency)
	defer timer.Stop()
	var items []item
	for {
		var alarm <-chan time.Time
		if e.mayCommit() {
			timer.Reset(time.Until(e.due))
			alarm = timer.C
		}
		select {
		case <-q.ready:
		case <-alarm:
		case <-ctx.Done():
			return ctx.Err()
		}
		var sent time.Time
		var closed bool
		items, sent, closed = q.take(items)
		if err := e.consume(ctx, items, sent); err == errSynced && !closed {
			continue
		} else if err == errSynced {
			return nil
		} else if err != nil {
			return err
		}
		if e.mayCommit() && (closed || !time.Now().Before(e.due) || e.staged() >= e.MaxBatch) {
			if err := e.commit(ctx); err != nil {
				return err
			}
		}
		if closed {
			e.passPulse()
			return nil
		}
	}
}

func (e *engine) mayCommit() bool { return !e.due.IsZero() && !e.overflowed && !e.Whole }

func (e *engine) staged() int64 {
	var bytes int64
	for _, f := range e.order {
		if f.load != nil {
			bytes += f.load.Staged()
		}
	}
	return max(bytes, e.bytes)
}

// errSynced has the engine keep its hands off the families until the next item.
var errSynced = errors.New("synced")

func (e *engine) sync(ctx context.Context, span []item) error {
	if err := e.stage(ctx, span, skipsNone); err != nil {
		return err
	}
	if len(e.inSpan) > 0 {
		return errNoCheckpoint
	}
	return e.commit(ctx)
}

// consume takes whole spans, the first of which was begun at the time sent.
func (e *engine) consume(ctx context.Context, items []item, sent time.Time) error {
	first := 0
	for i, end := range items {
		if end.kind < checkpointItem {
			continue
		}
		var err error
		switch span := items[first:i]; end.kind {
		case checkpointItem:
			err = e.checkpoint(ctx, span, end.position, sent)
		case overflowItem:
			err = e.overflow(ctx, span)
		case callItem:
			err = end.row.(func(context.Context, time.Time) error)(ctx, sent)
		case syncItem:
			if err = e.sync(ctx, span); err == nil {
				// The source now has the families, and sends nothing until it has this.
				close(end.row.(chan struct{}))
				return errSynced
			}
		default:
			err = e.finish(ctx, span)
		}
		if err != nil {
			return err
		}
		first = i + 1
	}
	if len(items) == 0 {
		return nil
	}
	return e.handOver(ctx)
}

func (e *engine) handOver(ctx context.Context) error {
	for _, f := range e.order {
		if err := e.isolate(ctx, f, f.handOver(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// stage hands the span's rows to their families, but for those that skips.
func (e *engine) stage(ctx context.Context, span []item, skips func(*family) (bool, error)) error {
	for _, it := range span {
		if it.kind == tableItem {
			e.family(it.table, it.row.(string))
			continue
		}
		f := e.families[it.table]
		switch {
		case it.kind == leaveItem:
			e.replica.leave(ctx, f, func(s *Standing) {
				if s.Stale = s.Stale || it.row.(bool); !s.Stale {
					s.Failures++
				}
			})
			continue
		case f.left:
			continue
		case it.kind == tokenItem:
			e.replica.tokens[f] = it.position.Token
			continue
		}
		if skip, err := skips(f); err != nil {
			return err
		} else if skip {
			continue
		}
		e.inSpan[f], e.bytes = true, e.bytes+it.size
		if err := e.isolate(ctx, f, f.stage(ctx, it)); err != nil {
			return err
		}
	}
	return nil
}

func skipsNone(*family) (bool, error) { return false, nil }

// overflow stages rows ahead of their checkpoint. All before them is committed first, so that they can still be dropped.
func (e *engine) overflow(ctx context.Context, span []item) error {
	if e.mayCommit() {
		if err := e.commit(ctx); err != nil {
			return err
		}
	}
	e.overflowed = true
	return e.stage(ctx, span, skipsNone)
}

func (e *engine) checkpoint(ctx context.Context, span []item, at source.Position, sent time.Time) error {
	cover := e.cover
	if e.replica != nil {
		cover = e.replica.cover
	}
	if err := cover(ctx, span, at); err != nil {
		return err
	}
	clear(e.inSpan)
	e.overflowed, e.reached[at.Partition] = false, at
	if e.due.IsZero() {
		e.due = sent.Add(e.MaxLatency)
	}
	if e.bytes >= e.MaxBatch && e.mayCommit() {
		return e.commit(ctx)
	}
	return nil
}

// cover stages a span for the families that do not have it, and notes their new position.
func (e *engine) cover(ctx context.Context, span []item, at source.Position) error {
	previous, started := e.reached[at.Partition]
	hasRows := e.overflowed || slices.ContainsFunc(span, func(it item) bool { return it.kind != tableItem })
	if started && (at.Offset < previous.Offset || at.Offset == previous.Offset && hasRows) {
		return fault.Dataf("the source has gone from offset %d%s to %d, and must go on after the last; if it was reset, start over with --refresh",
			previous.Offset, inPartition(at), at.Offset)
	}
	hasSpan := func(f *family) (bool, error) { return e.hasSpan(ctx, f, at) }
	for f := range e.inSpan {
		if has, err := hasSpan(f); err != nil {
			return err
		} else if has {
			f.abort(ctx)
			delete(e.inSpan, f)
		}
	}
	if err := e.stage(ctx, span, hasSpan); err != nil {
		return err
	}
	for f := range e.inSpan {
		if f.next == nil {
			f.next = marks{}
		}
		f.next[at.Partition] = mark{Position: at}
	}
	return nil
}

func inPartition(p source.Position) string {
	if p.Partition == "" {
		return ""
	}
	return fmt.Sprintf(" of the partition %q", p.Partition)
}

// hasSpan reports that an earlier load has given the family the rows up to the checkpoint.
func (e *engine) hasSpan(ctx context.Context, f *family, at source.Position) (bool, error) {
	if err := f.checkStreamable(); err != nil || e.Ledger == nil {
		return false, err
	}
	if err := f.readPosition(ctx); err != nil {
		return false, err
	}
	has, ok := f.has[at.Partition]
	if !ok || at.Offset <= has.Offset {
		return ok, nil
	}
	if previous, started := e.reached[at.Partition]; !started || previous.Offset < has.Offset {
		return false, fault.Dataf("table %s has the rows up to offset %d%s, and the source has passed that without a checkpoint, "+
			"so they cannot be told from the new ones; have it call Checkpoint there, or start over with --refresh", f.Hints.Table, has.Offset, inPartition(at))
	}
	return false, nil
}

// finish follows the last rows of a source that has ended well. Any that it has are those of a source without checkpoints.
func (e *engine) finish(ctx context.Context, span []item) error {
	if e.partitions != nil {
		return e.partitions.finish(ctx)
	}
	if e.replica != nil {
		return e.sync(ctx, span)
	}
	if err := e.stage(ctx, span, skipsNone); err != nil {
		return err
	}
	if len(e.inSpan) > 0 && len(e.reached) > 0 {
		return errNoCheckpoint
	}
	e.overflowed = false
	if e.committed && e.due.IsZero() {
		return nil
	}
	if len(e.order) == 0 {
		own, err := e.Table(ctx, "")
		if err != nil {
			return err
		}
		e.family(own, "")
	}
	// The summary of a read without rows names a table, and its version.
	if !e.committed && !slices.ContainsFunc(e.order, func(f *family) bool { return f.load != nil }) {
		if err := e.order[0].start(ctx, false); err != nil {
			return err
		}
	}
	return e.commit(ctx)
}

// commit commits every open load, and then records and acknowledges the positions.
func (e *engine) commit(ctx context.Context) error {
	err := e.commitOpen(ctx)
	if err == nil {
		e.passPulse()
	}
	return err
}

func (e *engine) commitOpen(ctx context.Context) error {
	if e.partitions != nil {
		return e.partitions.commit(ctx)
	}
	open, err := e.flush(ctx)
	if err != nil {
		return err
	}
	if e.replica != nil {
		return e.replica.commit(ctx, open)
	}
	moved := !maps.Equal(e.complete, e.reached)
	stored := e.Ledger != nil && (moved || e.Replaces && len(e.listed) > 0)
	// A family that the ledger does not name would not be asked for its position after a crash.
	if stored && slices.ContainsFunc(open, func(f *family) bool { return e.listed[f.name] == nil }) {
		if err := e.writeLedger(ctx); err != nil {
			return err
		}
	}
	results, errs := e.commitEach(ctx, open)
	err = cmp.Or(errs...)
	if len(results) > 0 {
		e.Committed(results, err)
	}
	if err != nil {
		return err
	}
	e.due, e.bytes, e.committed, e.Replaces = time.Time{}, 0, true, false
	return e.advance(ctx, stored)
}

func (e *engine) commitEach(ctx context.Context, open []*family) ([]writer.Result, []error) {
	results, errs := make([]writer.Result, len(open)), make([]error, len(open))
	var commits errgroup.Group
	commits.SetLimit(8)
	for i, f := range open {
		commits.Go(func() error {
			results[i], errs[i] = f.commit(ctx, len(open) == 1, e.Ledger != nil)
			return nil
		})
	}
	_ = commits.Wait() // Each family has its own error.
	return results, errs
}

// flush stages all rows of all families, so that a bad one fails the commit before any table has changed.
func (e *engine) flush(ctx context.Context) (open []*family, err error) {
	for _, f := range e.order {
		// A replace also empties the tables that it has no rows for.
		if e.Replaces {
			if err := f.start(ctx, false); err != nil {
				return nil, err
			}
		}
		if f.load == nil {
			continue
		}
		err := f.handOver(ctx)
		if err == nil {
			err = f.load.Flush(ctx)
		}
		if err == nil {
			open = append(open, f)
		} else if err := e.isolate(ctx, f, err); err != nil {
			return nil, err
		}
	}
	return open, nil
}

func (e *engine) advance(ctx context.Context, stored bool) error {
	var durable []source.Position
	for _, partition := range slices.Sorted(maps.Keys(e.reached)) {
		if at, ok := e.complete[partition]; !ok || at != e.reached[partition] {
			durable = append(durable, e.reached[partition])
		}
	}
	e.complete = maps.Clone(e.reached)
	if stored {
		if err := e.writeLedger(ctx); err != nil {
			return fmt.Errorf("the rows are committed, but the stream's position is not, which the next run mends: %w", err)
		}
	}
	if listener, ok := e.reader.(source.Acknowledger); ok && len(durable) > 0 && !e.DryRun {
		if err := listener.Acknowledge(ctx, durable); err != nil {
			e.Warn(fmt.Sprintf("the rows are committed, but the source could not be told: %v", err))
		}
	}
	return nil
}
