package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrOutOfRange is the error of an offset that the log does not have.
var ErrOutOfRange = errors.New("the offset is out of range")

// Fetch asks for the records of one partition from an offset on, and holds the answer.
//
// silt sends the requests itself, since franz-go's consumer does not tell how far it has come past records that were aborted
// or compacted away, and a run must know when it has reached the end.
type Fetch struct {
	Topic     *Topic
	Partition int32
	Offset    int64

	// Stable is the end of the partition, but for open transactions.
	Stable int64
	Err    error

	cluster *Cluster
	answer  *kmsg.FetchResponseTopicPartition
}

// Room spares the collector the records themselves, which are nearly as large as small values. They last until its next use.
// Their keys and values last for good.
type Room struct {
	records []kgo.Record
	used    int
}

// GetRecords is a kgo.PoolRecords'.
func (r *Room) GetRecords(n int) []kgo.Record {
	if r.used+n > len(r.records) {
		r.records, r.used = make([]kgo.Record, (len(r.records)+n)*5/4), 0
	}
	r.used += n
	return r.records[r.used-n : r.used : r.used]
}

// PutRecords is a kgo.PoolRecords'.
func (*Room) PutRecords([]kgo.Record) {}

// Records unpacks the committed records, among them the markers of transactions. It returns the offset to go on from.
// room may be nil.
func (f *Fetch) Records(room *Room) ([]*kgo.Record, int64, error) {
	if f.answer == nil {
		return nil, f.Offset, nil
	}
	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, IsolationLevel: kgo.ReadCommitted(), Offset: f.Offset, Topic: f.Topic.Name, Partition: f.Partition,
	}
	if room != nil {
		room.used, options.Pools = 0, []kgo.Pool{room}
	}
	fetched, next := kgo.ProcessFetchPartition(options, f.answer, f.cluster.decompressor, nil)
	if f.answer = nil; fetched.Err != nil {
		return nil, f.Offset, fmt.Errorf("topic %s, partition %d, after offset %d: %w", f.Topic.Name, f.Partition, next, fetched.Err)
	}
	return fetched.Records, next, nil
}

// Fetch asks each leader once, for about so many bytes in all. The first partitions are served first.
// A leader that has nothing waits for up to wait.
func (c *Cluster) Fetch(ctx context.Context, all []*Fetch, bytes int64, wait time.Duration) {
	byNode := map[int32][]*Fetch{}
	for _, f := range all {
		if node := f.Topic.Leaders[f.Partition].Node; node >= 0 {
			f.cluster, byNode[node] = c, append(byNode[node], f)
		} else {
			f.fail(c, kerr.LeaderNotAvailable)
		}
	}
	var asking sync.WaitGroup
	for node, some := range byNode {
		asking.Go(func() { c.fetchFrom(ctx, node, some, int32(bytes/int64(len(byNode))), wait) })
	}
	asking.Wait()
}

func (f *Fetch) fail(c *Cluster, err error) {
	f.Err = c.judge(fmt.Errorf("topic %s, partition %d: %w", f.Topic.Name, f.Partition, err))
}

// mostPartitionBytes bounds what is unpacked at once, since compression can make it many times as large.
const mostPartitionBytes = 1 << 20

func (c *Cluster) fetchFrom(ctx context.Context, node int32, all []*Fetch, bytes int32, wait time.Duration) {
	const readCommitted, noSession = 1, -1
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(wait.Milliseconds()), 1, bytes
	request.IsolationLevel, request.SessionEpoch = readCommitted, noSession
	type place struct {
		name      string
		id        [16]byte
		partition int32
	}
	asked := map[place]*Fetch{}
	for i, f := range all {
		if i == 0 || all[i-1].Topic != f.Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: f.Topic.Name, TopicID: f.Topic.ID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = f.Partition, f.Offset, f.Topic.Leaders[f.Partition].Epoch
		p.PartitionMaxBytes = min(bytes/4, mostPartitionBytes)
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
		asked[place{name: f.Topic.Name, partition: f.Partition}], asked[place{id: f.Topic.ID, partition: f.Partition}] = f, f
	}
	response, err := ask(ctx, c, func(ctx context.Context) (*kmsg.FetchResponse, error) {
		return request.RequestWith(ctx, c.client.Broker(int(node)))
	})
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		for _, f := range all {
			f.Err = c.judge(err)
		}
		return
	}
	for _, topic := range response.Topics {
		at := place{name: topic.Topic}
		if topic.Topic == "" {
			at.id = topic.TopicID
		}
		for i, p := range topic.Partitions {
			at.partition = p.Partition
			switch f, err := asked[at], kerr.ErrorForCode(p.ErrorCode); {
			case f == nil:
			case errors.Is(err, kerr.OffsetOutOfRange):
				f.Err = ErrOutOfRange
			case err != nil:
				f.fail(c, err)
			default:
				f.answer, f.Stable = &topic.Partitions[i], p.LastStableOffset
			}
		}
	}
}

// Answered reports that the broker has told of the partition. One that throttles its client leaves partitions out.
func (f *Fetch) Answered() bool { return f.answer != nil }
