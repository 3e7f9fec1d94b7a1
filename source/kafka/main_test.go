package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/kafka"
)

func TestMain(m *testing.M) { laketest.Main(m) }

var set = pipeline.Setting

// world is a cluster with the topic t, and a lake whose resource t reads it.
type world struct {
	laketest.Lake
	cluster  *kfake.Cluster
	producer *kgo.Client
	admin    *kadm.Client
	// hints go with every run.
	hints []pipeline.Hint
}

func newWorld(t *testing.T, partitions int32, hints ...pipeline.Hint) *world {
	t.Parallel()
	return worldOf(t, []kfake.Opt{kfake.NumBrokers(2), kfake.SeedTopics(partitions, "t")}, hints...)
}

func worldOf(t *testing.T, options []kfake.Opt, hints ...pipeline.Hint) *world {
	w := &world{Lake: laketest.New(t), hints: hints}
	var err error
	w.cluster, err = kfake.NewCluster(options...)
	w.Must(err)
	t.Cleanup(func() { w.cluster.Close() })
	w.producer = w.client()
	w.admin = kadm.NewClient(w.producer)
	return w
}

func (w *world) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(w.cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.DefaultProduceTopic("t"))...)
	w.Must(err)
	w.Cleanup(client.Close)
	return client
}

// record takes "" for a null.
func record(partition int32, key, value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Partition: partition}
	if key != "" {
		r.Key = []byte(key)
	}
	if value != "" {
		r.Value = []byte(value)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return r
}

func (w *world) produce(records ...*kgo.Record) {
	w.Helper()
	w.Must(w.producer.ProduceSync(w.Context(), records...).FirstErr())
}

func numbered(partition int32, ids ...int) (records []*kgo.Record) {
	for _, id := range ids {
		records = append(records, record(partition, "", fmt.Sprintf(`{"id":%d}`, id)))
	}
	return records
}

func (w *world) put(partition int32, ids ...int) {
	w.Helper()
	w.produce(numbered(partition, ids...)...)
}

func (w *world) resource(hints ...pipeline.Hint) *pipeline.Resource {
	return kafka.Resource("t", strings.Join(w.cluster.ListenAddrs(), ","), "t", slices.Concat(w.hints, hints)...)
}

func (w *world) try(hints ...pipeline.Hint) (pipeline.Load, error) {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	info, err := w.Run(ctx, w.resource(hints...))
	return info.Loads[0], err
}

func (w *world) run(hints ...pipeline.Hint) pipeline.Load {
	w.Helper()
	load, err := w.try(hints...)
	w.Must(err)
	return load
}

// refuse takes nil for any kind of error.
func (w *world) refuse(kind error, words string, hints ...pipeline.Hint) {
	w.Helper()
	if _, err := w.try(hints...); err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		w.Fatalf("got the error %v, want %q with %q", err, kind, words)
	}
}

func (w *world) warns(load pipeline.Load, words string) {
	w.Helper()
	if !strings.Contains(strings.Join(load.Warnings, "\n"), words) {
		w.Fatalf("got the warnings %q, want one with %q", load.Warnings, words)
	}
}

// follow returns what stops the run, and gives its error.
func (w *world) follow(hints ...pipeline.Hint) (stop func() error) {
	ctx, cancel := context.WithCancel(w.Context())
	ended := make(chan error, 1)
	resource := w.resource(hints...)
	go func() {
		_, err := w.Run(ctx, resource, pipeline.Follow(20*time.Millisecond), pipeline.MaxLatency(20*time.Millisecond))
		ended <- err
	}()
	return func() error {
		cancel()
		return <-ended
	}
}

func (w *world) await(table, columns, want string) {
	w.Helper()
	wanted := slices.Sorted(slices.Values(strings.Fields(want)))
	for end := time.Now().Add(30 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if slices.Equal(slices.Sorted(slices.Values(laketest.Project(w.Rows(table), columns))), wanted) {
			return
		}
	}
	w.Want(table, columns, want)
}

func (w *world) wantTypes(table string, want map[string]string) {
	w.Helper()
	for name, typ := range want {
		if fields, _ := w.Snapshot(table).Metadata().Schema.FieldsByName(name); len(fields) != 1 || !strings.HasPrefix(fields[0].Type.String(), typ) {
			w.Errorf("the column %s is %v, want %s", name, fields, typ)
		}
	}
}
