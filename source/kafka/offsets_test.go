package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/kafka"
	"github.com/silt/silt/source/sourcetest"
)

func TestEachRecordOnceThroughKillsAtEveryWrite(t *testing.T) {
	for name, hints := range map[string][]pipeline.Hint{"append": nil, "merge": laketest.Upsert("id")} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, append(hints, pipeline.RejectBadRows(), set("topics", "t,u"))...)
			w.Must(w.cluster.CreateTopic("u", 1, nil))
			next := 0
			grow := func() error {
				next += 10
				other := record(0, "", fmt.Sprintf(`{"id":%d}`, next))
				other.Topic = "u"
				w.produce(record(0, "", fmt.Sprintf(`{"id":%d,"items":[1,2]}`, next)), record(1, "", fmt.Sprintf(`{"id":%d}`, next+1)), other)
				return nil
			}
			w.Must(grow())
			w.Must(sourcetest.Check(t.Context(), sourcetest.Fixture{Resource: func() *pipeline.Resource { return w.resource() }, Grow: grow, Stream: true}))
		})
	}
}

func TestOneNewRecordIsReadAndStartFromCountsOnce(t *testing.T) {
	w := newWorld(t, 2, set("start_from", "latest"))
	w.put(0, 1)
	w.run()
	w.Want("t", "id", "")
	w.put(0, 2)
	w.run()
	w.put(1, 3)
	w.run()
	w.run(set("start_from", "earliest"))
	w.Want("t", "id", "2 3")
}

func TestStartFromATime(t *testing.T) {
	w := newWorld(t, 2, set("start_from", "2024-01-02T00:00:00Z"))
	for day, r := range append(numbered(0, 1, 2, 3), numbered(1, 4)...) {
		r.Timestamp = time.Date(2024, 1, 1+day%3, 0, 0, 0, 0, time.UTC)
		w.produce(r)
	}
	w.run()
	w.put(1, 5)
	w.run()
	w.Want("t", "id", "2 3 5")
}

func TestARunGoesOnInTheMiddleOfABatch(t *testing.T) {
	w := newWorld(t, 1, set("value_format", "text"))
	producer := w.client(kgo.ManualFlushing())
	for _, value := range []string{"a", "\xff", "b"} {
		producer.Produce(t.Context(), record(0, "", value), nil)
	}
	w.Must(producer.Flush(t.Context()))
	w.refuse(pipeline.ErrData, "offset 1: it is not valid UTF-8")
	w.Want("t", "_kafka__data", "a")
	w.run(pipeline.RejectBadRows())
	w.Want("t", "_kafka__data", "a b")
}

func TestATableOfDltsIsNotLoadedAgain(t *testing.T) {
	w := newWorld(t, 1)
	w.Load(`{"id":1,"_kafka_msg_id":"x"}`)
	w.put(0, 1)
	w.refuse(pipeline.ErrConfig, "set start_from")
	w.run(set("start_from", "latest"))
	w.put(0, 2)
	w.run()
	w.Want("t", "id", "1 2")
}

func TestLatestIsStoredAtOnce(t *testing.T) {
	w := newWorld(t, 1, set("start_from", "latest"))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _, _ = w.Run(ctx, w.resource(), pipeline.Follow(time.Second), pipeline.MaxLatency(time.Hour)) })
	defer running.Wait()
	defer cancel()
	for end := time.Now().Add(30 * time.Second); len(w.Objects("d/_silt/streams/")) == 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("a kill would lose the records since the start")
		}
	}
}

func (w *world) transaction(name string, ids ...int) (end func(kgo.TransactionEndTry)) {
	client := w.client(kgo.TransactionalID(name))
	w.Must(client.BeginTransaction())
	w.Must(client.ProduceSync(w.Context(), numbered(0, ids...)...).FirstErr())
	return func(how kgo.TransactionEndTry) { w.Must(client.EndTransaction(w.Context(), how)) }
}

func TestOnlyCommittedRecordsAreReadAndTheEndIsFound(t *testing.T) {
	w := newWorld(t, 1)
	w.transaction("a", 1, 2, 3)(kgo.TryCommit)
	w.transaction("b", 4)(kgo.TryAbort)
	w.run()
	w.Want("t", "id", "1 2 3")

	// The stable end now follows an aborted record, whose marker lies beyond it.
	aborted, open := w.transaction("c", 5), w.transaction("d", 6)
	aborted(kgo.TryAbort)
	w.put(0, 7)
	w.run()
	w.Want("t", "id", "1 2 3")
	open(kgo.TryCommit)
	w.run()
	w.Want("t", "id", "1 2 3 6 7")
}

func TestCompactionLeavesGaps(t *testing.T) {
	w := newWorld(t, 1, set("topics", "c"))
	w.Must(w.cluster.CreateTopic("c", 1, map[string]string{"cleanup.policy": "compact"}))
	for id, key := range []string{"a", "b", "a", "b", "c"} {
		r := record(0, key, fmt.Sprintf(`{"id":%d}`, id))
		r.Topic = "c"
		w.produce(r)
	}
	w.cluster.Compact()
	w.run()
	w.Want("t", "id,_kafka__offset", "2,2 3,3 4,4")
}

func TestRemovedOffsetsAreAnErrorWithAWayOn(t *testing.T) {
	w := newWorld(t, 2)
	w.put(0, 1)
	w.run()
	// The table has no row of this partition yet.
	w.put(1, 2, 3, 4)
	w.Must(w.cluster.DeleteRecords("t", 1, 2))
	w.refuse(pipeline.ErrData, "topic t, partition 1: offsets 0 to 1 were removed")
	w.refuse(pipeline.ErrData, "on_data_loss", pipeline.Follow(time.Millisecond))
	w.warns(w.run(set("on_data_loss", "continue")), "offsets 0 to 1")
	w.run()
	w.Want("t", "id", "1 4")
}

func TestATopicThatWasMadeAgainIsAnError(t *testing.T) {
	w := newWorld(t, 1)
	remake := func(ids ...int) {
		w.Must(errors.Join(w.cluster.DeleteTopic("t"), w.cluster.CreateTopic("t", 1, nil)))
		w.producer = w.client()
		w.put(0, ids...)
	}
	w.put(0, 1)
	w.run()
	remake(2, 3)
	w.refuse(pipeline.ErrData, "made again")
	w.run(set("on_data_loss", "continue"))
	w.Want("t", "id", "1 2 3")

	ended := make(chan error)
	go func() {
		ended <- laketest.ErrorOf(w.try(pipeline.Follow(time.Millisecond), pipeline.MaxLatency(time.Millisecond)))
	}()
	w.put(0, 4)
	w.await("t", "id", "1 2 3 4")
	remake(5, 6, 7, 8, 9)
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "made again") {
		t.Fatalf("following ended with %v", err)
	}
	w.run(pipeline.Refresh())
	w.run()
	w.Want("t", "id", "5 6 7 8 9")
}

func TestALeaderThatHasLostRecordsIsAnError(t *testing.T) {
	w := newWorld(t, 1)
	w.put(0, 1, 2, 3)
	w.run()
	w.Must(w.cluster.MoveTopicPartition("t", 0, 1-w.cluster.LeaderFor("t", 0)))
	w.run()
	w.cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 2}}}}
		return response, nil, true
	})
	w.refuse(pipeline.ErrData, "lost the records from offset 2 on")
}

func TestOffsetsOutliveTheExpiryOfTransactionEntries(t *testing.T) {
	w := newWorld(t, 1)
	var now laketest.Timeline
	w.Lake = laketest.New(t, laketest.Properties(`{"delta.setTransactionRetentionDuration":"interval 1 hours","delta.checkpointInterval":"1"}`))
	w.put(0, 1)
	w.Must(laketest.ErrorOf(w.Run(clock.With(t.Context(), now.Now), w.resource())))
	w.Must(laketest.ErrorOf(w.Run(t.Context(), pipeline.FromSlice("other", laketest.JSONRows(`{"id":0}`), pipeline.TableName("t")))))
	w.put(0, 2)
	w.run()
	w.Want("t", "id", "0 1 2")
}

func TestARestoreTakesTheOffsetsBack(t *testing.T) {
	w := newWorld(t, 1)
	w.put(0, 1)
	w.run()
	w.put(0, 2)
	w.run()
	w.Must(laketest.ErrorOf(w.Table("t").Restore(t.Context(), destination.AtVersion(0))))
	w.run()
	w.Want("t", "id", "1 2")
}

func TestNewPartitionsAndTopicsAreFoundWhileFollowing(t *testing.T) {
	w := newWorld(t, 1, set("topics", "t*"), set("start_from", "latest"))
	w.put(0, 0)
	w.run()
	stop := w.follow()
	w.put(0, 1)
	w.await("t", "id", "1")
	w.Must(laketest.ErrorOf(w.admin.CreatePartitions(t.Context(), 1, "t")))
	w.Must(w.cluster.CreateTopic("t.more", 1, nil))
	w.producer = w.client()
	w.put(1, 2)
	w.produce(&kgo.Record{Topic: "t.more", Value: []byte(`{"id":3}`)})
	w.await("t", "id", "1 2")
	w.await("t_more", "id", "3")
	w.Must(stop())

	w.Must(errors.Join(w.cluster.DeleteTopic("t"), w.cluster.DeleteTopic("t.more"), w.cluster.CreateTopic("third", 1, nil)))
	w.produce(&kgo.Record{Topic: "third", Value: []byte(`{"id":4}`)})
	w.run()
	w.Want("third", "id", "4")
}

func TestTableNameJoinsTopics(t *testing.T) {
	w := newWorld(t, 1, set("topics", "*"), pipeline.TableName("all"))
	for _, topic := range []string{"u", "_schemas"} {
		w.Must(w.cluster.CreateTopic(topic, 1, nil))
		w.produce(&kgo.Record{Topic: topic, Value: []byte(`{"id":2}`)})
	}
	w.put(0, 1)
	w.run()
	w.run()
	w.Want("all", "id,_kafka__topic", "1,t 2,u")
}

func TestOffsetsAreReportedToTheGroupAndNeverTakenFromIt(t *testing.T) {
	w := newWorld(t, 2, set("group_id", "g"))
	w.put(0, 1, 2)
	w.transaction("a", 3)(kgo.TryAbort)
	w.run()
	offsets, err := w.admin.FetchOffsets(t.Context(), "g")
	w.Must(err)
	if at, _ := offsets.Lookup("t", 0); at.At != 4 {
		t.Errorf("the group is at %d, want 4", at.At)
	}
	w.run(pipeline.TableName("second"))
	w.Want("second", "id", "1 2")
}

func TestProcessesShareATableByPartitions(t *testing.T) {
	t.Run("append", func(t *testing.T) { shareATable(t) })
	t.Run("merge", func(t *testing.T) { shareATable(t, laketest.Upsert("id")...) })
}

func shareATable(t *testing.T, hints ...pipeline.Hint) {
	w := newWorld(t, 4, hints...)
	var lock sync.Mutex
	var failures []error
	w.Lake = laketest.New(t, pipeline.OnLoad(func(_ pipeline.Load, err error) {
		lock.Lock()
		defer lock.Unlock()
		failures = append(failures, err)
	}))
	var want []string
	feed := func(stops ...func() error) {
		for range 40 {
			w.put(int32(len(want)%4), len(want))
			want = append(want, strconv.Itoa(len(want)))
			time.Sleep(3 * time.Millisecond)
		}
		w.await("t", "id", strings.Join(want, " "))
		for _, stop := range stops {
			if err := stop(); !errors.Is(err, pipeline.ErrConflict) {
				w.Must(err)
			}
		}
	}
	feed(w.follow(set("partitions", "0,1")), w.follow(set("partitions", "2,3")))
	w.Must(errors.Join(failures...))
	feed(w.follow(set("partitions", "0,1,2")), w.follow(set("partitions", "1,2,3")))

	info, err := w.Run(t.Context(), kafka.Resource("renamed", w.cluster.ListenAddrs()[0], "t", append(hints, pipeline.TableName("t"))...))
	w.Must(err)
	w.warns(info.Loads[0], "the resource t has loaded it")
	w.Want("t", "id", strings.Join(want, " "))
	w.refuse(pipeline.ErrConfig, "no partition 4", set("partitions", "4"))
	w.refuse(pipeline.ErrConfig, "other partitions", set("partitions", "0"), pipeline.Refresh())
}

func TestAnOutageOfTheBrokerIsWaitedOut(t *testing.T) {
	t.Parallel()
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.DataDir(t.TempDir())}
	w := worldOf(t, append(options, kfake.SeedTopics(1, "t")))
	stop := w.follow()
	w.put(0, 1)
	w.await("t", "id", "1")
	_, port, _ := net.SplitHostPort(w.cluster.ListenAddrs()[0])
	number, _ := strconv.Atoi(port)
	w.cluster.Close()
	time.Sleep(300 * time.Millisecond)
	var err error
	w.cluster, err = kfake.NewCluster(append(options, kfake.Ports(number))...)
	w.Must(err)
	w.producer = w.client()
	w.put(0, 2)
	w.await("t", "id", "1 2")
	w.Must(stop())
}

func TestLeadersMoveWhileReading(t *testing.T) {
	w := newWorld(t, 4)
	stop := w.follow()
	var want []string
	for id := range 12 {
		w.put(int32(id%4), id)
		want = append(want, strconv.Itoa(id))
		w.cluster.ShufflePartitionLeaders()
	}
	w.await("t", "id", strings.Join(want, " "))
	w.Must(stop())
}

func TestADayOfCommitsLeavesFewFiles(t *testing.T) {
	w := newWorld(t, 1)
	var now laketest.Timeline
	commits, most := soak.Size(240, 8640), 0
	committed := make(chan error, 1)
	w.Lake = laketest.New(t, pipeline.OnLoad(func(l pipeline.Load, err error) { committed <- err }))
	ctx, cancel := context.WithCancel(clock.With(t.Context(), now.Now))
	var running sync.WaitGroup
	w.put(0, 0)
	w.Must(laketest.ErrorOf(w.Run(ctx, w.resource())))
	running.Go(func() {
		_, _ = w.Run(ctx, w.resource(), pipeline.Follow(time.Second), pipeline.MaxLatency(time.Nanosecond))
	})
	defer running.Wait()
	defer cancel()
	for rows := 1; rows < commits; rows++ {
		w.Must(<-committed)
		if rows%20 == 0 {
			most = max(most, len(w.LiveFiles("t")))
		}
		now.Pass(10 * time.Second)
		w.put(0, rows)
	}
	w.Must(<-committed)
	cancel()
	running.Wait()
	state, loads := len(w.Objects("d/t/_silt/")), len(w.Objects("d/_dlt_loads/"))
	t.Logf("%d commits: at most %d live files; %d files of state, and %d in _dlt_loads", commits, most, state, loads)
	if rows := len(w.Rows("t")); rows != commits || most > 120 || state > 120 || loads > 250 {
		t.Errorf("%d rows of %d, or too many files", rows, commits)
	}
}
