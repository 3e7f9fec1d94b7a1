package consume

// Kafka orders the records of one partition, and the change of a key concerns two.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// half is the delete or the create that stand for the change of a key. The create may leave values as they are, and those lie
// under the old key. So each half holds up its partition until the other is at hand, and both go into one commit.
type half struct {
	*change
	// until is the time up to which the other half is looked for. alone says that it was not found.
	until time.Time
	alone bool
	// due is the time up to which the other half may still be sent.
	due time.Time
}

const patience = 5 * time.Minute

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
		// A connector may stall or restart between the halves. Applied alone, the delete would take the values that the create needs.
		if len(p.topic.partitions) == len(p.topic.Leaders) && c.Order().LSN && time.Until(c.record.Timestamp) < patience {
			p.held.due = c.record.Timestamp.Add(patience)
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
	from.Moved = deleted.Place()
	to.Moved = created.Place()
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
			if p.held != nil && time.Now().After(p.held.due) && p.waitsInVain() && (oldest == nil || p.held.order().Compare(oldest.order()) < 0) {
				oldest = p.held
			}
		}
		if oldest == nil {
			r.postpone()
			break
		}
		oldest.alone = true
	}
	return nil
}

// postpone leaves to the next run a topic whose other half may still be sent. A run that follows waits for it.
func (r *run) postpone() {
	for _, p := range slices.Clone(r.partitions) {
		if !r.sink.Following() && p.held != nil && p.waitsInVain() {
			r.warnOnce(fmt.Sprintf("%s is half of a change of key, and Kafka does not have the other half yet; it and the records after it "+
				"are left to the next run", normalize.RecordName(p.log, p.held.record.Offset)))
			r.partitions = slices.DeleteFunc(r.partitions, func(other *partition) bool { return other.topic == p.topic })
		}
	}
}

// explainLoneCreate prepares for the commit to fail. It does not if the table has the row already, or gets it whole meanwhile.
func (r *run) explainLoneCreate(p *partition, c *change) {
	key := "a new key"
	if p.topic.table.hiding == nil && c.fields != nil {
		key = fmt.Sprintf("the new key %.200s", c.fields)
	}
	r.out.ExplainOrphan(fmt.Sprintf("%s gives a row %s, and came without the delete of the old one, which had its values; if the topic "+
		"still has all events, load it afresh with --refresh, in one process", normalize.RecordName(p.log, c.record.Offset), key))
}

// waitsInVain reports that no partition can still bring the other half. Compaction may have taken it, or another process reads it.
func (p *partition) waitsInVain() bool {
	return !slices.ContainsFunc(p.topic.partitions, func(other *partition) bool {
		stands := other.held != nil && !other.wantsMore()
		// One that is held up by an earlier change may have the other half behind that.
		return !stands && !other.level.After(p.held.until) || other.held != nil && other.held.order().Compare(p.held.order()) < 0
	})
}
