package consume

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/codec"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

type topic struct {
	broker.Topic
	table      *table
	partitions []*partition
	// layout is that of the latest typed value, in which tombstones can go too.
	layout codec.Layout
	keying keying
	// masked says that a record has had a value which shaping hides.
	masked bool
	events debezium.Parser
}

func (t *topic) id() string { return base64.RawURLEncoding.EncodeToString(t.ID[:]) }

const tokenFormat = 2

// token is what a position holds beside its offset, which is the next to read.
type token struct {
	Format  int    `json:"format"`
	TopicID string `json:"topic_id"`
	// Last is the offset of the last record that was read, and Epoch that of its leader, or -1.
	Last  int64 `json:"last"`
	Epoch int32 `json:"epoch"`
	// Key is that of a replica, if its records have given it.
	Key []string `json:"key,omitempty"`
	// Keying and Masked are the topic's.
	Keying keying `json:"keying,omitzero"`
	Masked bool   `json:"masked,omitempty"`
	// Truncated is the last truncate in another partition. This one's events from before it no longer count.
	Truncated *debezium.Order `json:"truncated,omitempty"`
	// First is the offset at which reading began, and Reached the furthest from which a truncate has taken it back.
	First   int64 `json:"first,omitempty"`
	Reached int64 `json:"reached,omitempty"`
	// Moved is the last change of a key. Repeated, it would take the values of whichever row has the old key by now,
	// so it is passed over, and all that came before it.
	Moved *debezium.Place `json:"moved,omitempty"`
}

type partition struct {
	token
	topic *topic
	id    int32
	// log is what messages call it.
	log string
	// next is the offset to fetch, and queue has the records before it that have not been handled. sent is the last position.
	next, sent int64
	queue      []*kgo.Record
	// end is where a run that does not follow stops. It does so only once fetched is set, since the broker checks the offset.
	end     int64
	fetched bool
	// checked is the leader's epoch at which Last was known to be in the log.
	checked int32
	// level is the last time at which there was nothing more to fetch.
	level time.Time
	// stable is the end as of the last fetch, and stamp the time of the last record that was handled.
	stable int64
	stamp  time.Time
	// held is set while the head of the queue waits for the other half of a change of key.
	held *half
}

func positionName(topic string, id int32) string { return fmt.Sprintf("%s/%s/%d", Kind, topic, id) }

func (p *partition) offset() int64 {
	if len(p.queue) > 0 {
		return p.queue[0].Offset
	}
	return p.next
}

func (p *partition) position() source.Position {
	p.Format, p.TopicID, p.Key, p.sent = tokenFormat, p.topic.id(), p.topic.table.learned, p.offset()
	p.Keying, p.Masked = p.topic.keying, p.topic.masked
	text, _ := json.Marshal(p.token) // It has a spelling.
	return source.Position{Partition: positionName(p.topic.Name, p.id), Offset: p.sent, Token: string(text)}
}

// pop follows the handling of the head of the queue.
func (p *partition) pop() {
	p.stamp = p.queue[0].Timestamp
	p.Last, p.Epoch, p.queue, p.held = p.queue[0].Offset, p.queue[0].LeaderEpoch, p.queue[1:], nil
	if len(p.queue) == 0 {
		p.queue = nil
	}
}

func (p *partition) seek(offset int64) {
	p.next, p.queue, p.held, p.Epoch, p.sent, p.fetched, p.level = offset, nil, nil, -1, -1, false, time.Time{}
}

// discover brings the topics and their leaders up to date, and opens the partitions that are new.
func (r *run) discover(ctx context.Context) error {
	found, err := r.wanted(ctx)
	if err != nil {
		return err
	}
	// The topics of a glob may all have come since the last run.
	first := len(r.topics) == 0 && (r.names() != nil || !r.out.Resumes())
	var fresh []*partition
	for _, described := range found {
		t := r.topics[described.Name]
		if t == nil {
			t = &topic{Topic: described}
			if t.table, err = r.tableFor(r.tableOf(t.Name, r.env)); err != nil {
				return err
			}
			t.events.Hinted, r.topics[t.Name] = t.table.isHinted, t
		}
		r.redescribe(t, described)
		unstored, err := r.open(ctx, t)
		if err != nil {
			return err
		}
		fresh = append(fresh, unstored...)
	}
	for name, t := range r.topics {
		if !slices.ContainsFunc(found, func(other broker.Topic) bool { return other.Name == name }) {
			r.warnOnce("the topic " + name + " has been deleted, and its table stays as it is")
			r.partitions = slices.DeleteFunc(r.partitions, func(p *partition) bool { return p.topic == t })
			delete(r.topics, name)
		}
	}
	r.discovered = time.Now()
	return r.begin(ctx, fresh, first && len(fresh) == len(r.partitions))
}

func (r *run) redescribe(t *topic, now broker.Topic) {
	if now.ID == t.ID || now.ID == [16]byte{} || t.ID == [16]byte{} {
		// A broker that is behind may know of fewer partitions than there are.
		for len(now.Leaders) < len(t.Leaders) {
			now.Leaders = append(now.Leaders, broker.Leader{Node: -1})
		}
		t.Topic = now
		return
	}
	// The partitions are opened anew, and what they have stored then shows that this is another topic.
	r.partitions = slices.DeleteFunc(r.partitions, func(p *partition) bool { return p.topic == t })
	t.Topic, t.partitions = now, nil
}

// open adds a topic's new partitions, and returns those that have no stored position.
func (r *run) open(ctx context.Context, t *topic) (fresh []*partition, err error) {
	ids := r.owned(&t.Topic)[len(t.partitions):]
	if len(ids) == 0 {
		return nil, nil
	}
	var names []string
	for _, id := range ids {
		names = append(names, positionName(t.Name, id))
	}
	stored, err := r.out.Positions(t.table.Table, names)
	if err != nil {
		return nil, err
	}
	ends, err := r.cluster.Offsets(ctx, t.Name, ids, broker.End)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		p := &partition{topic: t, id: id, log: fmt.Sprintf("topic %s, partition %d", t.Name, id), end: ends[id], checked: -1}
		t.partitions, r.partitions = append(t.partitions, p), append(r.partitions, p)
		if at, ok := stored[names[i]]; !ok {
			fresh = append(fresh, p)
		} else if err := r.resume(ctx, p, at); err != nil {
			return nil, err
		}
	}
	return fresh, nil
}

func (r *run) resume(ctx context.Context, p *partition, at source.Position) error {
	if err := json.Unmarshal([]byte(at.Token), &p.token); p.Format > tokenFormat {
		return fault.Unsupportedf("the stored offset of %s has format %d, and this silt reads up to %d; upgrade silt", p.log, p.Format, tokenFormat)
	} else if err != nil {
		return fmt.Errorf("the stored offset of %s is damaged; start over with --refresh", p.log)
	}
	p.next, p.sent = at.Offset, at.Offset
	p.topic.recall(p.Keying)
	p.topic.masked = p.topic.masked || p.Masked && p.topic.table.hiding != nil
	if t := p.topic.table; p.Key != nil && t.learns && t.learned == nil {
		if err := r.learnKey(t, p.Key); err != nil {
			return err
		}
	}
	if unknown := new(topic).id(); p.TopicID == p.topic.id() || p.TopicID == unknown || p.topic.id() == unknown {
		return nil
	}
	start, err := r.offsetOf(ctx, p, broker.Start)
	if err != nil {
		return err
	}
	p.Truncated = nil
	return r.lose(p, start, "the topic has been deleted and made again, or this is another cluster, since the table got its records")
}

// begin gives partitions their first position, and stores it, so that no record can expire unnoticed.
func (r *run) begin(ctx context.Context, fresh []*partition, firstRun bool) error {
	mark := broker.Start
	if firstRun {
		mark = r.start
	}
	for len(fresh) > 0 {
		t := fresh[0].topic
		var ids []int32
		for len(ids) < len(fresh) && fresh[len(ids)].topic == t {
			ids = append(ids, fresh[len(ids)].id)
		}
		if firstRun {
			if err := r.checkTakeover(t.table); err != nil {
				return err
			}
		}
		offsets, err := r.cluster.Offsets(ctx, t.Name, ids, mark)
		if err != nil {
			return err
		}
		for _, p := range fresh[:len(ids)] {
			switch {
			case len(ids) < len(t.partitions):
				// All records of a partition that has been added to a topic are owed to the table.
				p.seek(0)
			case mark == broker.Start:
				p.seek(offsets[p.id])
			default:
				// A time after all records gives an end that may lie inside an open transaction.
				p.seek(min(offsets[p.id], p.end))
			}
			p.First = p.next
		}
		if err := r.send(fresh[:len(ids)]...); err != nil {
			return err
		}
		fresh = fresh[len(ids):]
	}
	// After a kill, the next run would find another end.
	if mark == broker.End {
		return r.out.Commit()
	}
	return nil
}

// checkTakeover keeps a first run from doubling the rows that dlt's source has appended, whose offsets silt does not read.
func (r *run) checkTakeover(t *table) error {
	if t.merges || r.env.Settings.Has("start_from") {
		return nil
	}
	byDlt, err := r.out.HasColumn(t.Table, "_kafka_msg_id")
	if err != nil || !byDlt {
		return err
	}
	return fault.Configf("dlt has loaded the table %s from Kafka, so an append would load its records again; "+
		"set start_from to the time at which dlt stopped, or start over with --refresh", t.Hints.Table)
}

func (r *run) offsetOf(ctx context.Context, p *partition, mark broker.Mark) (int64, error) {
	offsets, err := r.cluster.Offsets(ctx, p.topic.Name, []int32{p.id}, mark)
	return offsets[p.id], err
}

// lose reports that the partition cannot go on where it is, unless the user has said that it may go on at resume.
func (r *run) lose(p *partition, resume int64, what string) error {
	if !r.passesLoss {
		return &stream.FinalError{Err: fault.Dataf(`%s: %s. To keep the table and go on from offset %d, run once with on_data_loss = "continue"; `+
			"to load it afresh from what the topic has, use --refresh", p.log, what, resume)}
	}
	r.sink.Warn(fmt.Sprintf("%s: %s. It goes on from offset %d, as on_data_loss says", p.log, what, resume))
	p.seek(resume)
	p.First, p.Reached, p.Moved = resume, 0, nil
	return r.send(p)
}

func (r *run) outOfRange(ctx context.Context, p *partition) error {
	start, err := r.offsetOf(ctx, p, broker.Start)
	if err != nil {
		return err
	}
	if p.next < start {
		return r.lose(p, start, fmt.Sprintf("offsets %d to %d were removed, by retention or by hand, before they were read", p.next, start-1))
	}
	end, err := r.offsetOf(ctx, p, broker.End)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("the table has the records before offset %d, and the log has since been cut back or made again; it ends at %d", p.next, end)
	if p.topic.ID == [16]byte{} {
		end = start
	}
	return r.lose(p, min(end, p.next), what)
}

// checkEpoch notices a new leader that lacks records which were read from the old one, and has others at their offsets.
func (r *run) checkEpoch(ctx context.Context, p *partition) error {
	leader := p.topic.Leaders[p.id]
	if leader.Node < 0 || leader.Epoch == p.checked {
		return nil
	}
	if p.checked = leader.Epoch; p.Epoch < 0 || p.Epoch >= leader.Epoch {
		return nil
	}
	end, err := r.cluster.EpochEnd(ctx, p.topic.Name, p.id, p.Epoch)
	if err != nil || end < 0 || end > p.Last {
		return err
	}
	return r.lose(p, end, fmt.Sprintf("a new leader has lost the records from offset %d on, which the table has, and may have others in their place", end))
}

func (r *run) reportOffsets(ctx context.Context, durable []source.Position) error {
	next := map[string]map[int32]int64{}
	for _, at := range durable {
		parts := strings.Split(at.Partition, "/")
		id, _ := strconv.ParseInt(parts[2], 10, 32) // positionName has made it.
		if next[parts[1]] == nil {
			next[parts[1]] = map[int32]int64{}
		}
		next[parts[1]][int32(id)] = at.Offset
	}
	return r.cluster.Report(ctx, r.group, next)
}
