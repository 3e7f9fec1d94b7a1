package consume

// Kafka orders the records of one partition, and two of Debezium's changes concern several: a truncate, and the change of a key.

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// truncate empties the table. The other partitions may be ahead or behind, so they go back to its time, and drop what came before it.
func (r *run) truncate(ctx context.Context, p *partition, c *change) error {
	t := p.topic
	shared := slices.ContainsFunc(r.partitions, func(other *partition) bool { return other.topic != t && other.topic.table == t.table })
	if shared || len(t.partitions) < len(t.Leaders) {
		return &stream.FinalError{Err: fault.Configf("it is a truncate, which would take the rows of other topics or processes too; " +
			"give each topic a table of its own, and run once without partitions")}
	}
	var ids []int32
	for _, other := range t.partitions {
		ids = append(ids, other.id)
	}
	since, err := r.cluster.Offsets(ctx, t.Name, ids, broker.Mark(max(c.record.Timestamp.UnixMilli(), 0)))
	if err != nil {
		return err
	}
	r.addPiece(stream.Piece{Truncate: true})
	for _, other := range t.partitions {
		if other == p {
			continue
		}
		if other.Truncated, other.held = new(c.order()), nil; since[other.id] < other.offset() {
			other.seek(since[other.id])
		}
	}
	p.pop()
	if err := r.send(t.partitions...); err != nil {
		return err
	}
	return errHandled
}

// half is the delete or the create that stand for the change of a key. The create may leave values as they are, and those lie
// under the old key. So each half holds up its partition until the other is at hand, and both go into one commit.
type half struct {
	*change
	// until is the time up to which the other half is looked for. alone says that it was not found.
	until time.Time
	alone bool
}

var (
	// errHeld leaves a record at the head of its queue. errHandled says that it has left the queue already.
	errHeld    = errors.New("the record waits for another")
	errHandled = errors.New("the record has been handled")
)

func (c *change) isHalf() bool {
	if c.Op == debezium.Delete {
		return header(c.record, debezium.NewKeyHeader) != nil
	}
	return header(c.record, debezium.OldKeyHeader) != nil
}

// belongsTo compares a delete with a create. A header's converter may spell a key in its own way, and then their origin decides.
func (c *change) belongsTo(create *change) bool {
	if c.Op != debezium.Delete || create.Op == debezium.Delete || !create.isHalf() {
		return false
	}
	if named := bytes.TrimSpace(header(c.record, debezium.NewKeyHeader)); jsonscan.Valid(named) {
		if _, named, _ = debezium.Unwrap(named); sameJSON(named, create.fields) {
			return true
		}
	}
	return c.Order().Log != 0 && bytes.Equal(c.Source, create.Source)
}

func carriesEvent(record *kgo.Record) bool { return record.Value != nil && !record.Attrs.IsControl() }

// wantsMore reports a held delete whose create may be the next event of its own partition.
func (p *partition) wantsMore() bool {
	return p.held.Op == debezium.Delete && !slices.ContainsFunc(p.queue[1:], carriesEvent)
}

func (t *topic) holds() bool {
	return slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.held != nil })
}

// pair returns nil for a change that is to be applied by itself.
func (r *run) pair(ctx context.Context, p *partition, c *change) error {
	if !c.isHalf() || r.placeholder == nil || p.held != nil && p.held.alone {
		return nil
	}
	if next := slices.IndexFunc(p.queue[1:], carriesEvent) + 1; next > 0 && c.Op == debezium.Delete {
		// One that cannot be read is reported in its turn.
		create, err := r.readChange(ctx, p, p.queue[next])
		if err != nil && !errors.Is(err, fault.ErrData) {
			return err
		}
		if create != nil && c.belongsTo(create) {
			return r.move(p, c, p, create)
		}
	}
	for _, other := range p.topic.partitions {
		switch {
		case other == p || other.held == nil:
		case c.belongsTo(other.held.change):
			return r.move(p, c, other, other.held.change)
		case other.held.belongsTo(c):
			return r.move(other, other.held.change, p, c)
		}
	}
	if p.held == nil {
		const inFlight, skew = time.Second, 5 * time.Second
		p.held = &half{change: c, until: time.Now().Add(inFlight)}
		if old := c.record.Timestamp.Add(skew); old.Before(p.held.until) {
			p.held.until = old
		}
	}
	return errHeld
}

// move applies both halves. If one is bad, each is left to be applied by itself.
func (r *run) move(from *partition, deleted *change, to *partition, created *change) error {
	gone, err := r.rowsOf(from.topic.table, deleted, nil)
	var made []row
	if err == nil {
		made, err = r.rowsOf(to.topic.table, created, deleted)
	}
	if err == nil {
		err = errors.Join(r.try(to.topic, gone[0]), r.try(to.topic, made[0]))
	}
	if err != nil {
		if to != from {
			to.held = &half{change: created, alone: true}
		}
		from.held = &half{change: deleted, alone: true}
		return errHandled
	}
	if err := r.add(from, gone[0]); err != nil {
		return err
	}
	if err := r.add(to, made[0]); err != nil {
		return err
	}
	for from.pop(); to.queue[0] != created.record; {
		to.pop()
	}
	to.pop()
	if from != to {
		if err := r.send(from, to); err != nil {
			return err
		}
	}
	return errHandled
}

// release goes on with the partitions that were held up and no longer are, and gives up on halves that stay alone.
func (r *run) release(ctx context.Context) error {
	for r.debezium {
		i := slices.IndexFunc(r.partitions, func(p *partition) bool { return len(p.queue) > 0 && (p.held == nil || p.held.alone) })
		if i >= 0 {
			if err := r.drain(ctx, r.partitions[i]); err != nil {
				return err
			}
			continue
		}
		var oldest *half
		for _, p := range r.partitions {
			if p.held != nil && p.waitsInVain() && (oldest == nil || p.held.order().Compare(oldest.order()) < 0) {
				oldest = p.held
			}
		}
		if oldest == nil {
			break
		}
		oldest.alone = true
	}
	return nil
}

// waitsInVain reports that no partition can still bring the other half. Compaction may have taken it, or another process reads it.
func (p *partition) waitsInVain() bool {
	return !slices.ContainsFunc(p.topic.partitions, func(other *partition) bool {
		stands := other.held != nil && !other.wantsMore()
		// One that is held up by an earlier change may have the other half behind that.
		return !stands && !other.level.After(p.held.until) || other.held != nil && other.held.order().Compare(p.held.order()) < 0
	})
}
