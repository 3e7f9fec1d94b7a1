package kafka_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func (w *world) registry() *srfake.Registry {
	r := srfake.New()
	w.Cleanup(r.Close)
	w.hints = append(w.hints, set("schema_registry_url", r.URL()))
	return r
}

func frame(id int, value string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id))) + value
}

// avroOf registers a schema, and returns what encodes and frames its values.
func (w *world) avroOf(r *srfake.Registry, id int, schema string) func(any) string {
	r.SeedSchema(fmt.Sprint("s", id), 1, id, sr.Schema{Schema: schema})
	parsed, err := avro.Parse(schema)
	w.Must(err)
	return func(value any) string {
		data, err := parsed.Encode(value)
		w.Must(err)
		return frame(id, string(data))
	}
}

type fields = map[string]any

func (w *world) wantRow(table, want string) {
	w.Helper()
	rows := w.Rows(table)
	for _, row := range rows {
		for name := range row {
			if strings.HasPrefix(name, "_dlt") || strings.HasPrefix(name, "_kafka") {
				delete(row, name)
			}
		}
	}
	if got, _ := json.Marshal(rows); string(got) != "["+want+"]" {
		w.Errorf("got  %s\nwant [%s]", got, want)
	}
}

func TestJSONHasChildTablesAndItsOrigin(t *testing.T) {
	w := newWorld(t, 2, set("include_headers", "true"))
	first := record(1, "k", "{\n  \"id\": 1, \"items\": [{\"n\": 7}], \"_kafka__offset\": 99\n}\n", "a", "x", "a", "y", "b", "\xff")
	first.Timestamp = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	w.produce(first, record(1, "\xff\x00", frame(7, `{"id":2}`)), record(1, "gone", ""))
	w.run()
	w.Want("t", "id,_kafka__topic,_kafka__partition,_kafka__offset,_kafka__key", "1,t,1,0,k 2,t,1,1,- -,t,1,2,gone")
	w.Want("t", "_kafka__headers,_kafka__key_bytes", `{"a":["x","y"],"b":{"base64":"/w=="}},- -,/wA= -,-`)
	w.Want("t__items", "n", "7")
	w.wantTypes("t", map[string]string{"_kafka__ts__value": "timestamp", "_kafka__key": "utf8"})
	if got := fmt.Sprint(w.Rows("t")[0]["_kafka__ts__value"]); !strings.HasPrefix(got, "2024-05-06T07:08:09") {
		t.Errorf("the time is %s", got)
	}
}

func TestTextAndBytes(t *testing.T) {
	w := newWorld(t, 1)
	w.produce(record(0, "a", ""), record(0, "a", "one"), record(0, "b", "\xff"), record(0, "c", "two"), record(0, "a", ""))
	w.run(set("value_format", "bytes"))
	w.Want("t", "_kafka__offset,_kafka__data", "0,- 1,b25l 2,/w== 3,dHdv 4,-")
	w.run(append(laketest.Upsert("_kafka__key"), set("value_format", "text"), pipeline.TableName("text"), pipeline.RejectBadRows())...)
	w.Want("text", "_kafka__key,_kafka__data", "c,two")
	w.Want("text_rejects", "position,raw_bytes", "2,/w==")
}

func TestABadRecordIsNamedOrRejected(t *testing.T) {
	for name, bad := range map[string]string{
		"cut": `{"id":`, "two": `{"id":5}{"id":6}`, "list": `[{"id":5}]`, "blank": " ", "binary": "\xff\x01", "misfit": `{"id":"x"}`, "open": `{"id":5,"l":[1,`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, pipeline.TypeHint("id", "bigint"))
			w.put(0, 1)
			w.produce(record(1, "", bad), record(1, "", `{"id":2}`), record(1, "", bad))
			w.refuse(nil, "topic t, partition 1, offset 0: ")
			w.refuse(nil, "on_bad_row", pipeline.Follow(time.Millisecond), pipeline.MaxLatency(time.Millisecond))
			w.run(pipeline.RejectBadRows())
			w.run(pipeline.RejectBadRows())
			w.Want("t", "id", "1 2")
			w.Same("the rejects", laketest.Project(w.Rows("t_rejects"), "source,position"),
				[]string{"topic t, partition 1, offset 0,0", "topic t, partition 1, offset 2,2"})
		})
	}
}

func TestRejectsAloneAreKeptOnce(t *testing.T) {
	w := newWorld(t, 1, pipeline.RejectBadRows())
	w.produce(record(0, "", "bad"))
	w.run()
	w.run()
	w.put(0, 1)
	w.run()
	w.Want("t", "id", "1")
	w.Want("t_rejects", "raw", "bad")
}

func TestTheLastRecordWinsAndATombstoneDeletes(t *testing.T) {
	w := newWorld(t, 1, laketest.Upsert("id")...)
	w.produce(record(0, "9", ""), record(0, "1", `{"id":1,"v":"a","items":[1]}`), record(0, "2", `{"id":2,"v":"a"}`), record(0, "2", `{"id":2,"v":"b"}`),
		record(0, `{"id":3}`, `{"v":"a"}`), record(0, "4", `{"id":4}`))
	w.run()
	w.Want("t", "id,v", "1,a 2,b 3,a 4,-")
	w.wantTypes("t", map[string]string{"id": "int64"})
	w.produce(record(0, "1", ""), record(0, `{"schema":{"type":"struct"},"payload":{"id":3}}`, ""), record(0, "4", ""), record(0, "4", `{"id":4,"v":"c"}`))
	w.run()
	w.Want("t", "id,v", "2,b 4,c")
	w.Want("t__items", "value", "")

	w.produce(record(0, "", ""), record(0, `{"other":2}`, ""), record(0, "abc", ""), record(0, "2", `{"id":5}`), record(0, "2", ""))
	w.refuse(pipeline.ErrData, "offset 10: it is a tombstone, and its key does not supply the primary key")
	w.run(pipeline.RejectBadRows())
	w.Want("t", "id,v", "2,b 4,c 5,-")
	w.Want("t_rejects", "position", "10 11 12 14")
}

func TestAvroEvolvesAndTakesTombstones(t *testing.T) {
	w := newWorld(t, 1, append(laketest.Upsert("id"), set("value_format", "avro"), pipeline.RejectBadRows())...)
	r := w.registry()
	key := w.avroOf(r, 1, `{"type":"record","name":"K","fields":[{"name":"id","type":"int"}]}`)
	one := w.avroOf(r, 2, `{"type":"record","name":"V","fields":[{"name":"id","type":"int"},{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"at","type":{"type":"int","logicalType":"time-millis"}}]}`)
	two := w.avroOf(r, 3, `{"type":"record","name":"V","fields":[{"name":"id","type":"long"},{"name":"note","type":["null","string"]}]}`)
	row := func(id int) string { return one(fields{"id": id, "tags": []string{"a"}, "at": 1000}) }
	w.produce(record(0, "", row(1)), record(0, "", row(2)), record(0, key(fields{"id": 1}), ""), record(0, "", row(3)[:7]),
		record(0, "", row(3)+"x"), record(0, "", frame(99, "")), record(0, "", `{"id":1}`), record(0, "", "\x03\x00"+strings.Repeat("g", 20)), record(0, "", row(4)))
	w.run()
	w.Want("t", "id,tags,at", "2,[a],00:00:01 4,[a],00:00:01")
	w.Want("t_rejects", "position", "3 4 5 6 7")
	w.produce(record(0, key(fields{"id": 2}), ""), record(0, key(fields{"id": 5}), two(fields{"id": 5, "note": "n"})))
	w.run()
	w.Want("t", "id,note,_kafka__key", `4,-,- 5,n,{"id":5}`)
	w.produce(record(0, "", w.avroOf(r, 4, `{"type":"record","name":"V","fields":[{"name":"id","type":"long"},{"name":"more","type":"int"}]}`)(fields{"id": 6, "more": 1})))
	w.run(pipeline.SchemaContract("freeze"))
	w.Want("t_rejects", "position", "3 4 5 6 7 11")
}

func TestAvroFollowsReferencesAndIDsInHeaders(t *testing.T) {
	w := newWorld(t, 1, set("value_format", "avro"))
	r := w.registry()
	r.SeedSchema("point", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Point","namespace":"geo","fields":[{"name":"x","type":"int"}]}`})
	schema := sr.Schema{
		Schema:     `{"type":"record","name":"V","fields":[{"name":"p","type":"geo.Point"}]}`,
		References: []sr.SchemaReference{{Name: "geo.Point", Subject: "point", Version: 1}},
	}
	r.SeedSchema("v", 1, 2, schema)
	r.Intercept(func(out http.ResponseWriter, request *http.Request) bool {
		asked := strings.HasSuffix(request.URL.Path, "/guids/61616161-6161-6161-6161-616161616161")
		if asked {
			_ = json.NewEncoder(out).Encode(schema)
		}
		return asked
	})
	w.produce(record(0, "", frame(2, "\x02")), record(0, "", "\x04", "__value_schema_id", "\x01"+strings.Repeat("a", 16)))
	w.run()
	w.wantRow("t", `{"p":{"x":1}},{"p":{"x":2}}`)
}

func TestProtobuf(t *testing.T) {
	w := newWorld(t, 1, set("value_format", "protobuf"), pipeline.RejectBadRows())
	r := w.registry()
	r.SeedSchema("common", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; package shop; enum Kind { NONE = 0; BIG = 1; }`})
	r.SeedSchema("v", 1, 2, sr.Schema{Type: sr.TypeProtobuf, References: []sr.SchemaReference{{Name: "common.proto", Subject: "common", Version: 1}}, Schema: `
		syntax = "proto3"; package shop;
		import "common.proto"; import "confluent/meta.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		message First { int64 id = 1 [(confluent.field_meta).doc = "x"]; }
		message Outer { message Order {
			int64 id = 1; Kind kind = 2; repeated int32 sizes = 3; map<string, int32> counts = 4; google.protobuf.Timestamp at = 5;
			google.protobuf.StringValue note = 6; optional string absent = 7; Order parent = 8; uint64 big = 9; bool zero = 10; First first = 11;
		} }`})
	number := func(field protowire.Number, v uint64) string {
		return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), v))
	}
	nested := func(field protowire.Number, v string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), v))
	}
	order := number(1, 2) + number(2, 1) + nested(3, "\x01\x02") + nested(4, nested(1, "a")+number(2, 3)) + nested(5, number(1, 60)) +
		nested(6, nested(1, "n")) + nested(8, number(1, 1)) + number(9, 1<<63) + nested(11, number(1, 4))
	w.produce(record(0, "", frame(2, "\x00"+number(1, 1))), record(0, "", frame(2, "\x04\x02\x00"+order)),
		record(0, "", frame(2, "\x04\x02\x00"+order[:len(order)-1])), record(0, "", frame(2, "\x02\x0a")))
	w.run()
	w.wantRow("t", `{"id":1},{"at":"1970-01-01T00:01:00.000000Z","big":"9223372036854775808","counts":[["a",3]],"first":{"id":4},"id":2,"kind":"BIG","note":"n",`+
		`"parent":"{\"id\":\"1\"}","sizes":[1,2],"zero":false}`)
	w.Want("t_rejects", "position", "2 3")
}

func TestAnOutageOfTheRegistryRejectsNothing(t *testing.T) {
	w := newWorld(t, 1, set("value_format", "avro"), pipeline.RejectBadRows())
	r := w.registry()
	w.produce(record(0, "", w.avroOf(r, 1, `"long"`)(7)))
	var status, left atomic.Int32
	r.Intercept(func(out http.ResponseWriter, _ *http.Request) bool {
		down := left.Add(-1) >= 0
		if down {
			out.WriteHeader(int(status.Load()))
		}
		return down
	})
	left.Store(1000)
	for code, words := range map[int32]string{401: "schema_registry_username", 404: "schema_registry_url", 503: "status 503"} {
		status.Store(code)
		w.refuse(nil, words, set("retry_timeout", "50ms"))
	}
	status.Store(503)
	left.Store(3)
	w.run()
	w.Want("t", "value", "7")
	w.Want("t_rejects", "raw", "")
}
