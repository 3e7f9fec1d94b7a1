package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
)

// Cluster is a client that waits out what may pass.
type Cluster struct {
	Retry retry.Policy

	connection   Connection
	client       *kgo.Client
	admin        *kadm.Client
	decompressor kgo.Decompressor
	answered     atomic.Bool
}

// Open makes no request yet.
func Open(c Connection) (*Cluster, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Servers...), kgo.ClientID("silt"), kgo.DisableClientMetrics(),
		kgo.RequestRetries(len(c.Servers)), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.BrokerMaxReadBytes(1 << 30),
	}
	if c.tls != nil {
		options = append(options, kgo.DialTLSConfig(c.tls))
	}
	if c.sasl != nil {
		options = append(options, kgo.SASL(c.sasl))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fault.Configf("bootstrap_servers: %v", err)
	}
	return &Cluster{
		Retry: retry.Policy{Limits: c.Limits}, connection: c, client: client, admin: kadm.NewClient(client), decompressor: kgo.DefaultDecompressor(),
	}, nil
}

// Close ends the connections.
func (c *Cluster) Close() { c.client.Close() }

// ask gives up on a request that gets no answer. The client heeds no context while it greets a broker, so the request is left behind.
func ask[T any](ctx context.Context, c *Cluster, request func(context.Context) (T, error)) (none T, err error) {
	const least, most, unheard = 2 * time.Second, 30 * time.Second, 5 * time.Second
	limit := most
	if timeout := c.connection.Limits.Timeout; timeout > 0 {
		limit = min(max(timeout/2, least), most)
	} else if !c.answered.Load() {
		limit = unheard
	}
	asking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	type answer struct {
		value T
		err   error
	}
	done := make(chan answer, 1)
	go func() {
		value, err := request(asking)
		done <- answer{value, err}
	}()
	select {
	case a := <-done:
		if a.err == nil || asking.Err() == nil {
			return a.value, a.err
		}
	case <-asking.Done():
	}
	return none, cmp.Or(ctx.Err(), fmt.Errorf("no answer within %s", limit))
}

// judge says whether another attempt may help, and what to look at if not.
func (c *Cluster) judge(err error) error {
	if err == nil {
		return nil
	}
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		err = shards.Errs[0].Err
	}
	err = fmt.Errorf("Kafka at %s: %w", strings.Join(c.connection.Servers, ","), err) //nolint:staticcheck // It is a name.
	code, refused := errors.AsType[*kerr.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fault.Configf("%v; check security_protocol, sasl_mechanisms, sasl_username and sasl_password", err)
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.GroupAuthorizationFailed):
		return fault.Configf("%v; the user needs Describe and Read on it", err)
	case refused && (code.Retriable || code == kerr.FencedLeaderEpoch):
		return retry.Transient(err)
	case refused:
		return err
	case c.answered.Load():
		return retry.Transient(err)
	case network != nil && network.Op == "dial", !retry.IsTransient(retry.Transport(err)):
		return retry.Transport(err)
	}
	// A broker answers the wrong protocol, and often a wrong password, by hanging up.
	// Without its cause, that counts as a server which has never answered.
	return retry.Transport(fmt.Errorf("%s; check that security_protocol is %s there, and the certificates and the login",
		err.Error(), strings.ToUpper(c.connection.Protocol)))
}

// Topic is one as it is now.
type Topic struct {
	Name string
	// ID is zero on a broker before 2.8.
	ID [16]byte
	// Leaders is by partition.
	Leaders []Leader
}

// Leader is the broker that serves a partition. Its Node is negative while there is none.
type Leader struct{ Node, Epoch int32 }

// Topics describes those of the names that exist, or with nil all but Kafka's own.
func (c *Cluster) Topics(ctx context.Context, names []string) (topics []Topic, err error) {
	err = c.Retry.Do(ctx, func() error {
		request := kmsg.NewPtrMetadataRequest()
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		response, err := ask(ctx, c, func(ctx context.Context) (*kmsg.MetadataResponse, error) { return request.RequestWith(ctx, c.client) })
		if err != nil {
			return c.judge(err)
		}
		c.answered.Store(true)
		topics = nil
		for _, t := range response.Topics {
			switch err := kerr.ErrorForCode(t.ErrorCode); {
			case t.Topic == nil, errors.Is(err, kerr.UnknownTopicOrPartition), t.IsInternal && names == nil:
				continue
			case err != nil:
				return c.judge(fmt.Errorf("topic %s: %w", *t.Topic, err))
			}
			slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
			topic := Topic{Name: *t.Topic, ID: t.TopicID}
			for _, p := range t.Partitions {
				topic.Leaders = append(topic.Leaders, Leader{p.Leader, p.LeaderEpoch})
			}
			topics = append(topics, topic)
		}
		return nil
	})
	slices.SortFunc(topics, func(a, b Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, err
}

// Mark is a place in each partition: one of the two below, or else a time in Unix milliseconds.
type Mark int64

// Start is the first offset that is kept. End is the one before which all transactions have ended.
const (
	Start Mark = -2
	End   Mark = -1
)

// Offsets returns where a mark lies in some partitions of a topic.
func (c *Cluster) Offsets(ctx context.Context, topic string, partitions []int32, mark Mark) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	list := func(ctx context.Context) (listed kadm.ListedOffsets, err error) {
		switch mark {
		case Start:
			return c.admin.ListStartOffsets(ctx, topic)
		case End:
			return c.admin.ListCommittedOffsets(ctx, topic)
		}
		return c.admin.ListOffsetsAfterMilli(ctx, int64(mark), topic)
	}
	return offsets, c.Retry.Do(ctx, func() error {
		listed, err := ask(ctx, c, list)
		for _, partition := range partitions {
			switch at, found := listed.Lookup(topic, partition); {
			case !found && err != nil:
				return c.judge(err)
			case !found:
				at.Err = kerr.UnknownTopicOrPartition
				fallthrough
			case at.Err != nil:
				return c.judge(fmt.Errorf("topic %s, partition %d: %w", topic, partition, at.Err))
			default:
				offsets[partition] = at.Offset
			}
		}
		return nil
	})
}

// EpochEnd returns the offset at which a leader's epoch ended, as the present leader has it, or -1 if that is not known.
func (c *Cluster) EpochEnd(ctx context.Context, topic string, partition, epoch int32) (end int64, err error) {
	var request kadm.OffsetForLeaderEpochRequest
	request.Add(topic, partition, epoch)
	err = c.Retry.Do(ctx, func() error {
		ends, err := ask(ctx, c, func(ctx context.Context) (kadm.OffsetsForLeaderEpochs, error) {
			return c.admin.OffsetForLeaderEpoch(ctx, request)
		})
		at, found := ends[topic][partition]
		if end = -1; err == nil && found {
			end, err = at.EndOffset, at.Err
		}
		return c.judge(err)
	})
	return end, err
}

// Report tells a group of the next offsets to read, by topic and partition. It soon gives up, since nothing rests on it.
func (c *Cluster) Report(ctx context.Context, group string, next map[string]map[int32]int64) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var offsets kadm.Offsets
	for topic, partitions := range next {
		for partition, offset := range partitions {
			offsets.AddOffset(topic, partition, offset, -1)
		}
	}
	for {
		_, err := ask(ctx, c, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.admin.CommitAllOffsets(ctx, group, offsets)
		})
		if errors.Is(err, kerr.UnknownMemberID) {
			return fmt.Errorf("the group %s has members of its own; give silt a group_id that no consumer uses", group)
		}
		// A cluster makes its coordinator when it is first asked for one.
		if !kerr.IsRetriable(err) || retry.Sleep(ctx, 100*time.Millisecond) != nil {
			return c.judge(err)
		}
	}
}

// CheckGroup reports a group that the user may not use.
func (c *Cluster) CheckGroup(ctx context.Context, group string) error {
	return c.Retry.Do(ctx, func() error {
		_, err := ask(ctx, c, func(ctx context.Context) (kadm.OffsetResponses, error) { return c.admin.FetchOffsets(ctx, group) })
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return c.judge(err)
	})
}
