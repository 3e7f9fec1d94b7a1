package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/codec"
)

const (
	leastFetch, mostFetch = 64 << 10, 16 << 20
	idleWait              = 250 * time.Millisecond
)

// run is one Read.
type run struct {
	settings
	env      *extract.Env
	sink     source.Sink
	out      *stream.Partitions
	cluster  *broker.Cluster
	registry *codec.Registry

	topics     map[string]*topic
	tables     []*table
	partitions []*partition
	discovered time.Time
	// rounds counts the fetches.
	rounds int
	room   broker.Room
	// rows and pieces are what is still to be sent, of one table.
	rows   batch
	pieces []stream.Piece
	bytes  int64
	warned map[string]bool
}

func (r *run) warnOnce(message string) {
	if !r.warned[message] {
		r.warned[message] = true
		r.sink.Warn(message)
	}
}

func (r *run) read(ctx context.Context) error {
	rediscover := min(max(r.out.MaxLatency(), time.Second), 10*time.Second)
	var streak retry.Streak
	for wait := time.Duration(0); ; r.rounds++ {
		if r.discovered.IsZero() || r.sink.Following() && time.Since(r.discovered) > rediscover {
			if err := r.discover(ctx); err != nil {
				return err
			}
		}
		due := slices.DeleteFunc(slices.Clone(r.partitions), func(p *partition) bool { return !r.isDue(p) })
		if len(due) == 0 && !r.sink.Following() && !slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.held != nil }) {
			return nil
		}
		moved, failure, err := r.fetch(ctx, due, wait)
		if err == nil {
			err = r.release(ctx)
		}
		if wait = idleWait; moved {
			wait = 0
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case failure == nil:
			streak = retry.Streak{}
			if err := r.out.SendPulse(r.pulse()); err != nil {
				return err
			}
			continue
		}
		if r.discovered = (time.Time{}); !retry.IsTransient(failure) {
			return failure
		}
		// The other partitions go on while one has no leader.
		if !moved {
			if err := r.cluster.Retry.Wait(ctx, &streak, failure); err != nil {
				return err
			}
		}
	}
}

func (r *run) isDue(p *partition) bool {
	if p.held != nil {
		return p.wantsMore()
	}
	return r.sink.Following() || !p.fetched || p.next < p.end || r.debezium && p.topic.holds()
}

// fetch asks once for the records of some partitions, and handles them. failure is that of a partition that could not be fetched.
func (r *run) fetch(ctx context.Context, due []*partition, wait time.Duration) (moved bool, failure, err error) {
	if len(due) == 0 {
		return false, nil, retry.Sleep(ctx, wait)
	}
	// An answer has a limit, so the partitions take turns at being first.
	first := r.rounds % len(due)
	due = slices.Concat(due[first:], due[:first])
	fetches := make([]*broker.Fetch, len(due))
	for i, p := range due {
		if err := r.checkEpoch(ctx, p); err != nil {
			return false, nil, err
		}
		fetches[i] = &broker.Fetch{Topic: &p.topic.Topic, Partition: p.id, Offset: p.next}
	}
	asked := time.Now()
	r.cluster.Fetch(ctx, fetches, min(max(r.out.BatchBytes(), leastFetch), mostFetch), wait)
	for i, p := range due {
		switch f := fetches[i]; {
		case ctx.Err() != nil:
			return moved, nil, ctx.Err()
		case f.Offset != p.next:
			// A truncate has taken it back meanwhile.
		case errors.Is(f.Err, broker.ErrOutOfRange):
			err = r.outOfRange(ctx, p)
		case f.Err != nil && (failure == nil || retry.IsTransient(failure)):
			failure = f.Err
		case f.Answered():
			err = r.take(ctx, p, f, asked)
			moved = moved || p.next != f.Offset
		}
		if err != nil {
			return moved, nil, err
		}
	}
	return moved, failure, nil
}

func (r *run) take(ctx context.Context, p *partition, f *broker.Fetch, asked time.Time) error {
	room := &r.room
	if r.debezium {
		// Its records may be held up.
		room = nil
	}
	records, next, err := f.Records(room)
	if err != nil {
		return err
	}
	if p.queue != nil {
		records = append(p.queue, records...)
	}
	p.stable = f.Stable
	if p.queue, p.next, p.fetched = records, next, true; next >= f.Stable {
		p.level = asked
	}
	return r.drain(ctx, p)
}

// drain handles a partition's queue as far as it can, and sends the rows.
func (r *run) drain(ctx context.Context, p *partition) error {
	for limit := r.out.BatchBytes(); len(p.queue) > 0; {
		record := p.queue[0]
		var err error
		if !record.Attrs.IsControl() {
			err = r.handle(ctx, p, record)
		}
		if errors.Is(err, errHeld) {
			break
		} else if errors.Is(err, errHandled) {
			continue
		} else if err != nil {
			if err := r.fail(p, record, err); err != nil {
				return err
			}
		}
		if p.pop(); r.bytes >= limit {
			if err := r.send(p); err != nil {
				return err
			}
		}
	}
	if p.offset() == p.sent && r.bytes == 0 {
		return nil
	}
	return r.send(p)
}

// fail rejects a record that is bad, if that is allowed. Otherwise it sends all before it, and returns the error.
func (r *run) fail(p *partition, record *kgo.Record, problem error) error {
	_, final := errors.AsType[*stream.FinalError](problem)
	bad := errors.Is(problem, fault.ErrData) && !final
	if bad && p.topic.table.Hints.Rejects.On() {
		raw := record.Value
		if raw == nil {
			raw = record.Key
		}
		r.addPiece(stream.Piece{Bad: &stream.BadRecord{Log: p.log, Offset: record.Offset, Raw: raw, Problem: problem}})
		r.bytes += int64(len(raw)) + recordBytes
		return nil
	}
	if err := r.send(p); err != nil {
		return err
	}
	problem = fmt.Errorf("%s: %w", normalize.RecordName(p.log, record.Offset), problem)
	if bad {
		return &stream.FinalError{Err: fmt.Errorf("%w. To load the other rows, set on_bad_row to reject", problem)}
	}
	return problem
}

func (r *run) addPiece(piece stream.Piece) {
	r.flush()
	r.pieces = append(r.pieces, piece)
}

// send hands over the rows so far, to be committed together with the present positions of some partitions of their table.
func (r *run) send(partitions ...*partition) error {
	r.flush()
	var positions []source.Position
	for _, p := range partitions {
		positions = append(positions, p.position())
	}
	pieces, bytes := r.pieces, r.bytes
	r.pieces, r.bytes = nil, 0
	return r.out.Send(partitions[0].topic.table.Table, pieces, bytes, positions)
}
