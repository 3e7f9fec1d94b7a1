package consume

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// Kind is the source's name in config.toml.
const Kind = "kafka"

// Keys are the source's settings. Those of a connection may also stand beside them.
var Keys = append([]source.Key{
	{Name: "topics", Help: "the topics to read: a name, a list or a glob"},
	{Name: "partitions", Help: "the partitions that this process reads, in place of all"},
	{Name: "start_from", Help: "where the first run starts: earliest, latest or a time"},
	{Name: "value_format", Help: "json, avro, protobuf, text or bytes"},
	{Name: "key_format", Help: "text or bytes, for keys that only look as if a registry had framed them"},
	{Name: "include_headers", Help: "store the records' headers, as JSON", Flag: true},
	{Name: "envelope", Help: "debezium, to keep a replica from its change events"},
	{Name: "unavailable_value_placeholder", Help: "what Debezium sends for a value that an update has left alone, or none"},
	{Name: "on_data_loss", Help: "fail, or continue past records that Kafka no longer has"},
}, connectionKeys()...)

func connectionKeys() (keys []source.Key) {
	for _, name := range broker.Keys {
		keys = append(keys, source.Key{Name: name, Help: "as in a connection to Kafka"})
	}
	return keys
}

const (
	formatJSON     = "json"
	formatAvro     = "avro"
	formatProtobuf = "protobuf"
	formatText     = "text"
	formatBytes    = "bytes"
)

type settings struct {
	connection broker.Connection
	group      string
	topics     []string
	// partitions is nil for all.
	partitions []int32
	start      broker.Mark
	// format is empty for Debezium's events, unless it is set. Each is then JSON or Avro, as its framing says.
	format, keyFormat string
	headers, debezium bool
	placeholder       debezium.Placeholder
	passesLoss        bool
}

func readSettings(env *extract.Env) (settings, error) {
	own := env.Settings.Over()
	s := settings{
		topics: own.Names("topics"), partitions: readPartitions(own), start: readStart(own), headers: own.Bool("include_headers", false),
		format:    own.Choice("value_format", formatJSON, formatAvro, formatProtobuf, formatText, formatBytes),
		keyFormat: own.Choice("key_format", formatText, formatBytes), debezium: own.Choice("envelope", "debezium") != "",
		placeholder: debezium.NewPlaceholder(debezium.DefaultPlaceholder), passesLoss: own.Choice("on_data_loss", "fail", "continue") == "continue",
	}
	if len(s.topics) == 0 {
		return s, cmp.Or(own.Err(), own.Missing("topics", "set it to a name, a list or a glob"))
	}
	for _, name := range s.topics {
		if _, err := path.Match(name, ""); err != nil || name == "" {
			own.Fail("topics", "%q is neither a name nor a glob", name)
		}
	}
	if key := "unavailable_value_placeholder"; own.Has(key) && s.debezium {
		// An empty environment variable counts as unset, so that needs a word.
		if s.placeholder = debezium.NewPlaceholder(own.String(key)); own.String(key) == "none" {
			s.placeholder = nil
		}
	} else if own.Has(key) {
		own.Fail(key, `it needs envelope = "debezium"`)
	}
	if !s.debezium {
		s.format = cmp.Or(s.format, formatJSON)
	} else if s.format != "" && s.format != formatJSON && s.format != formatAvro {
		own.Fail("value_format", "Debezium's events are read as json or avro")
	}
	checkDisposition(own, s)
	connection, err := connectionOf(env)
	if err == nil {
		s.group = connection.String("group_id")
		s.connection, err = broker.ReadConnection(connection)
	}
	if err == nil && (s.format == formatAvro || s.format == formatProtobuf) && s.connection.Registry.URLs == nil {
		own.Fail("value_format", "%s needs a schema_registry_url in the connection", s.format)
	}
	return s, cmp.Or(own.Err(), err)
}

// connectionOf puts the resource's own keys over those of its connection, or else of dlt's section.
func connectionOf(env *extract.Env) (config.Section, error) {
	section, named, err := env.Connection()
	if !named {
		section = env.Project.Root.Over().Sub("sources", Kind, "credentials")
	} else if len(section.Sub("credentials").Keys()) > 0 && !section.Has("bootstrap_servers") {
		section = section.Sub("credentials")
	}
	own, given := env.Settings.Over(), config.Tree{}
	for _, key := range broker.Keys {
		if texts := own.Texts(key); len(texts) > 0 && (key == "bootstrap_servers" || key == "schema_registry_url") {
			given[key] = strings.Join(texts, ",")
		} else if own.Has(key) {
			given[key] = own.String(key)
		}
	}
	return section.Over(given), cmp.Or(err, own.Err())
}

func readPartitions(s config.Section) (numbers []int32) {
	for _, text := range s.Names("partitions") {
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			s.Fail("partitions", "%q is not the number of a partition; to partition the table, set partition", text)
		}
		numbers = append(numbers, int32(n))
	}
	if numbers == nil && s.Has("partitions") {
		s.Fail("partitions", "it is empty; leave it out to read all")
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func readStart(s config.Section) broker.Mark {
	text := s.String("start_from")
	switch strings.ToLower(text) {
	case "", "earliest":
		return broker.Start
	case "latest":
		return broker.End
	}
	t, ok := expr.ParseTime(text)
	if !ok {
		s.Fail("start_from", "%q is not earliest, latest, or a time such as 2026-01-31T12:00:00Z", text)
	}
	return broker.Mark(max(t.UnixMilli(), 0))
}

func checkDisposition(own config.Section, s settings) {
	d := own.Expand("write_disposition", "disposition")
	switch disposition := strings.ToLower(d.String("disposition")); {
	case disposition == "replace" || own.Has("replace_where"):
		own.Fail("write_disposition", "a topic forgets its old records, so it cannot replace a table; append or merge, or start over once with --refresh")
	case strings.EqualFold(cmp.Or(own.String("strategy"), d.String("strategy")), "mirror"):
		own.Fail("strategy", "a topic forgets its old records, so a table cannot mirror it; in a merge, its tombstones delete rows")
	case s.debezium && (disposition == "append" || own.Has("hard_delete") || own.Has("dedup_sort")):
		own.Fail("envelope", "it keeps a replica, by a merge in the order of the events; leave write_disposition, hard_delete and dedup_sort out")
	case s.partitions != nil && own.Bool("refresh", false):
		own.Fail("partitions", "a refresh would remove the rows of the other partitions too; stop all processes, and refresh without it")
	}
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

// names returns the topics to ask for, or nil for all.
func (s *settings) names() []string {
	if slices.ContainsFunc(s.topics, isGlob) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(s.topics)))
}

// wants leaves out of a glob the topics that start with an underscore, as those of the registry do, unless it asks for them.
func (s *settings) wants(topic string) bool {
	return slices.ContainsFunc(s.topics, func(glob string) bool {
		matches, _ := path.Match(glob, topic)
		return matches && (topic[0] != '_' || glob[0] == '_')
	})
}

// tableOf returns the sink's name for the table of a topic.
func (s *settings) tableOf(topic string, env *extract.Env) string {
	if env.Settings.Has("table_url") || len(s.names()) == 1 && !strings.Contains(env.Settings.String("table_name"), "*") {
		return ""
	}
	return topic
}
