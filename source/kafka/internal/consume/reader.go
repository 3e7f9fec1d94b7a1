// Package consume reads the partitions of topics into their tables, from the offsets that those have stored.
package consume

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/codec"
)

// Reader is the source.
type Reader struct {
	// report is set if the source is only tried.
	report func(status, detail string)
}

// Probe returns a reader that tries the brokers, the topics, the group and the registry, and loads nothing.
func Probe(report func(status, detail string)) source.Reader { return Reader{report} }

// Keys is a source.Keyer's.
func (Reader) Keys() []source.Key { return Keys }

// Check is a source.Checker's.
func (Reader) Check(_ context.Context, s source.Settings) error {
	_, err := readSettings(extract.EnvOf(s))
	return err
}

// Describe is a source.Describer's. The key of a replica is not known before its first record, so the rows' id stands in.
func (Reader) Describe(_ context.Context, s source.Settings, _ string) (source.Description, error) {
	if s.String("envelope") == "" {
		return source.Description{}, nil
	}
	return source.Description{Changes: true, PrimaryKey: []string{normalize.ColumnID}}, nil
}

// Share is a stream.Partitioned's.
func (Reader) Share(s source.Settings) string {
	return strings.Trim(fmt.Sprint(readPartitions(extract.EnvOf(s).Settings.Over())), "[]")
}

// Read is a source.Reader's.
func (reader Reader) Read(ctx context.Context, _ source.Positions, out source.Sink) (err error) {
	r := &run{env: extract.EnvOf(out.Settings()), sink: out, out: stream.PartitionsOf(out), topics: map[string]*topic{}, warned: map[string]bool{}}
	if r.settings, err = readSettings(r.env); err != nil {
		return err
	}
	if r.cluster, err = broker.Open(r.connection); err != nil {
		return err
	}
	r.out.AtEnd(r.cluster.Close)
	if r.connection.Registry.URLs != nil {
		const leastRowLimit = 16 << 20
		if r.registry, err = codec.NewRegistry(r.connection, max(r.out.BatchBytes(), leastRowLimit), r.warnOnce); err != nil {
			return err
		}
		defer r.registry.Close()
	}
	if reader.report != nil {
		r.out.Discard()
		return r.probe(ctx, reader.report)
	}
	if r.group != "" {
		r.out.OnDurable(r.reportOffsets)
	}
	return r.read(ctx)
}

// wanted describes the topics that the settings name. At the start, each name must exist, and some topic.
func (r *run) wanted(ctx context.Context) ([]broker.Topic, error) {
	all, err := r.cluster.Topics(ctx, r.names())
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all, func(t broker.Topic) bool { return !r.wants(t.Name) })
	place := r.env.Settings.Place("topics")
	for _, name := range r.settings.topics {
		switch {
		case isGlob(name) || slices.ContainsFunc(found, func(t broker.Topic) bool { return t.Name == name }):
		case r.topics[name] != nil:
			return nil, fmt.Errorf("the topic %s has been deleted", name)
		default:
			var names []string
			others, _ := r.cluster.Topics(ctx, nil) // They only improve the message.
			for _, t := range others {
				names = append(names, t.Name)
			}
			return nil, fault.Configf("%s: there is no topic %q%s", place, name, config.Suggest(name, names))
		}
	}
	if len(r.topics) > 0 {
		return found, nil
	}
	if len(found) == 0 {
		return nil, fault.Configf("%s: no topic matches %s", place, strings.Join(r.settings.topics, ", "))
	}
	for _, id := range r.settings.partitions {
		if !slices.ContainsFunc(found, func(t broker.Topic) bool { return int(id) < len(t.Leaders) }) {
			return nil, fault.Configf("%s: there is no partition %d; those of %s are 0 to %d",
				r.env.Settings.Place("partitions"), id, found[0].Name, len(found[0].Leaders)-1)
		}
	}
	return found, nil
}

// owned lists the partitions of a topic that this process reads.
func (s *settings) owned(t *broker.Topic) (ids []int32) {
	for id := range int32(len(t.Leaders)) {
		if s.partitions == nil || slices.Contains(s.partitions, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *run) probe(ctx context.Context, report func(status, detail string)) error {
	topics, err := r.wanted(ctx)
	if err != nil {
		return err
	}
	report("ok", fmt.Sprintf("Kafka answers at %s, by %s", strings.Join(r.connection.Servers, ","), strings.ToUpper(r.connection.Protocol)))
	for _, t := range topics {
		ids := r.owned(&t)
		if len(ids) == 0 {
			continue
		}
		ends, err := r.cluster.Offsets(ctx, t.Name, ids, broker.End)
		if err != nil {
			return err
		}
		// Only a fetch shows that the user may read.
		err = r.cluster.Retry.Do(ctx, func() error {
			fetch := &broker.Fetch{Topic: &t, Partition: ids[0], Offset: ends[ids[0]]}
			r.cluster.Fetch(ctx, []*broker.Fetch{fetch}, leastFetch, 0)
			return fetch.Err
		})
		if err != nil {
			return err
		}
		report("ok", fmt.Sprintf("the topic %s can be read, and has %s", t.Name, units.Count(int64(len(t.Leaders)), "partition")))
	}
	if r.group != "" {
		if err := r.cluster.CheckGroup(ctx, r.group); err != nil {
			return err
		}
		report("ok", "the group "+r.group+" can be reached")
	}
	if r.registry != nil {
		if err := r.registry.Check(ctx); err != nil {
			return err
		}
		report("ok", "the schema registry answers")
	}
	return nil
}
