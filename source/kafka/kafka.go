// Package kafka loads Kafka topics exactly once, and keeps replicas from Debezium's change events.
package kafka

import (
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/kafka/internal/consume"
)

func init() {
	extract.Register(extract.Kind{Name: consume.Kind, Keys: consume.Keys, Declare: extract.One(consume.Reader{}), Probe: consume.Probe})
}

// Resource returns a resource of some topics. A run reads them to their present end; with [pipeline.Follow] it stays.
//
// servers is such as "host:9092", and topics a name or a glob. Each may be several with commas between them, or empty, and is then
// taken from the resource's settings. Use [pipeline.Setting] for value_format, sasl_username and the other keys.
func Resource(name, servers, topics string, hints ...pipeline.Hint) *pipeline.Resource {
	var given []pipeline.Hint
	if servers != "" {
		given = append(given, pipeline.Setting("bootstrap_servers", servers))
	}
	if topics != "" {
		given = append(given, pipeline.Setting("topics", topics))
	}
	return pipeline.FromReader(name, consume.Reader{}, append(given, hints...)...)
}
