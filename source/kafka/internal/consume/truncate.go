package consume

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// truncate empties the table. The other partitions may be ahead or behind, so they go back to before it, and drop what came earlier.
func (r *run) truncate(ctx context.Context, p *partition, c *change) error {
	t, shared := p.topic, false
	for _, other := range r.topics {
		shared = shared || other != t && other.table == t.table
	}
	if shared || len(t.partitions) < len(t.Leaders) {
		return &stream.FinalError{Err: fault.Configf("it is a truncate, which would take the rows of other topics or processes too; " +
			"give each topic a table of its own, and run once without partitions")}
	}
	order, back := c.order(), map[*partition]int64{}
	for _, other := range t.partitions {
		if other != p {
			var err error
			if back[other], err = r.before(ctx, other, order); err != nil {
				return err
			}
		}
	}
	r.addPiece(stream.Piece{Truncate: true})
	for other, offset := range back {
		if other.Truncated, other.held, other.Moved = &order, nil, nil; offset < other.offset() {
			other.Reached = max(other.Reached, other.offset())
			other.seek(offset)
		}
	}
	p.Moved = nil
	p.pop()
	if err := r.send(t.partitions...); err != nil {
		return err
	}
	return errHandled
}

// precedes reports an event that a truncate in another partition has made void, or that is this truncate again.
func (c *change) precedes(truncate debezium.Order) bool {
	order := c.order().CompareToTruncate(truncate)
	return order < 0 || order == 0 && c.Op == debezium.Truncate
}

// before returns an offset from which on a partition has all the events that followed a truncate. Kafka's timestamps say only when
// a record was sent, so it looks at the events themselves, in steps that double.
func (r *run) before(ctx context.Context, p *partition, truncate debezium.Order) (int64, error) {
	start, err := r.offsetOf(ctx, p, broker.Start)
	if err != nil {
		return 0, err
	}
	offset := p.offset()
	for step := int64(1); offset > start; step *= 2 {
		end := offset
		offset = max(offset-step, start)
		c, err := r.firstEvent(ctx, p, offset, end)
		if err != nil {
			return 0, err
		}
		if c != nil && c.precedes(truncate) {
			return c.record.Offset + 1, nil
		}
	}
	if start > p.First && p.offset() > p.First {
		r.warnOnce(fmt.Sprintf("%s: a truncate came in another partition, and the records before offset %d are gone; "+
			"if any of those followed it, the table lacks their rows until the connector takes a snapshot", p.log, start))
	}
	return offset, nil
}

// firstEvent returns nil if there is none between two offsets. It passes over bad records, which are reported in their turn.
func (r *run) firstEvent(ctx context.Context, p *partition, offset, end int64) (*change, error) {
	for offset < end {
		var records []*kgo.Record
		err := r.cluster.Retry.Do(ctx, func() (err error) {
			f := &broker.Fetch{Topic: &p.topic.Topic, Partition: p.id, Offset: offset}
			if r.cluster.Fetch(ctx, []*broker.Fetch{f}, leastFetch, 0); retry.IsTransient(f.Err) {
				if now, _ := r.cluster.Topics(ctx, []string{p.topic.Name}); len(now) == 1 && now[0].ID == p.topic.ID { // The fetch has the error.
					r.redescribe(p.topic, now[0])
				}
			}
			if f.Err != nil {
				return f.Err
			}
			if records, offset, err = f.Records(nil); err == nil && offset == f.Offset {
				return retry.Transient(fmt.Errorf("%s: the broker sends nothing from offset %d", p.log, offset))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if record.Offset >= end {
				break
			}
			if c, err := r.readEvent(ctx, p, record); c != nil || err != nil && !errors.Is(err, fault.ErrData) {
				return c, err
			}
		}
	}
	return nil, nil
}
