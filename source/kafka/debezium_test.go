package kafka_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/pipeline"
)

const (
	unavailable = "__debezium_unavailable_value"
	usualFields = `{"field":"id","type":"int32"},{"field":"v","type":"string"},{"field":"big","type":"string"}`
)

// connector writes events as Debezium does. Without fields they have no schema.
type connector struct {
	fields     string
	partitions int
	clock      int64
}

func (c *connector) event(op, key, before, after string, partition int, headers ...string) *kgo.Record {
	c.clock++
	value := fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","lsn":%d},"op":%q,"ts_ms":%d}`, before, after, c.clock, op, c.clock)
	if c.fields != "" {
		value = fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[%s]}]},"payload":%s}`, c.fields, value)
		if key != "" {
			key = `{"schema":{"type":"struct"},"payload":` + key + "}"
		}
	}
	r := record(int32(partition%max(c.partitions, 1)), key, value, headers...)
	r.Timestamp = time.UnixMilli(1_700_000_000_000 + c.clock)
	return r
}

func keyOf(id int) string { return fmt.Sprintf(`{"id":%d}`, id) }

func (c *connector) write(op string, id int, v, big string, headers ...string) *kgo.Record {
	return c.event(op, keyOf(id), "null", fmt.Sprintf(`{"id":%d,"v":%q,"big":%q}`, id, v, big), id, headers...)
}

func (c *connector) remove(id int, headers ...string) []*kgo.Record {
	r := c.event("d", keyOf(id), fmt.Sprintf(`{"id":%d,"v":"","big":null}`, id), "null", id, headers...)
	return []*kgo.Record{r, {Partition: r.Partition, Key: r.Key, Timestamp: r.Timestamp}}
}

func (c *connector) move(from, to int, v string) []*kgo.Record {
	return append(c.remove(from, "__debezium.newkey", keyOf(to)), c.write("c", to, v, unavailable, "__debezium.oldkey", keyOf(from)))
}

func (c *connector) truncate() *kgo.Record { return c.event("t", "", "null", "null", 0) }

var debezium = set("envelope", "debezium")

func TestAReplicaEqualsItsModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := &connector{partitions: 1 + int(seed/2), fields: []string{usualFields, ""}[seed%2]}
			w := newWorld(t, int32(c.partitions), debezium)
			random, model := rand.New(rand.NewPCG(seed, 1)), map[int][2]string{}
			w.run()
			for round := range 6 {
				var records []*kgo.Record
				for step := range 40 {
					id, to, v := random.IntN(12), random.IntN(12), fmt.Sprint("v", round, "_", step)
					old, exists := model[id]
					_, taken := model[to]
					switch choice := random.IntN(40); {
					case choice == 0:
						records, model = append(records, c.truncate()), map[int][2]string{}
					case !exists || choice < 6:
						records, model[id] = append(records, c.write("c", id, v, "b"+v)), [2]string{v, "b" + v}
					case choice < 16:
						records = append(records, c.remove(id)...)
						delete(model, id)
					case choice < 28 && !taken:
						records, model[to] = append(records, c.move(id, to, v)...), [2]string{v, old[1]}
						delete(model, id)
					default:
						records, model[id] = append(records, c.write("u", id, v, unavailable)), [2]string{v, old[1]}
					}
				}
				w.produce(records...)
				// Every other run commits as often as it can.
				w.run(set("max_batch_size", []string{"1", "1MiB"}[round%2]))
				var want []string
				for id, row := range model {
					want = append(want, fmt.Sprint(id, ",", row[0], ",", row[1]))
				}
				w.Want("t", "id,v,big", strings.Join(want, " "))
			}
		})
	}
}

func TestRepeatedEventsChangeNothing(t *testing.T) {
	c := &connector{fields: usualFields}
	w := newWorld(t, 1, debezium)
	w.produce(c.write("r", 1, "a", "x"), c.write("r", 2, "a", "y"))
	for range 2 {
		w.produce(c.write("u", 1, "b", unavailable), c.event("m", "", "null", "null", 0))
		w.produce(append(c.remove(1), c.move(2, 3, "c")...)...)
		w.run()
		w.Want("t", "id,v,big", "3,c,y")
	}
	w.produce(c.write("u", 9, "b", unavailable))
	w.refuse(pipeline.ErrData, "unavailable_value_placeholder")
	w.produce(c.write("r", 9, "b", "z"))
	w.run()
	w.Want("t", "id,v,big", "3,c,y 9,b,z")
}

func TestHalfOfAChangeOfKeyDoesNotHoldUpTheRun(t *testing.T) {
	c := &connector{partitions: 2}
	w := newWorld(t, 2, debezium)
	w.produce(c.write("c", 1, "a", "x"), c.move(1, 2, "b")[0], c.write("c", 4, "c", "y", "__debezium.oldkey", keyOf(7)), c.write("c", 3, "d", "z"))
	w.run()
	w.Want("t", "id,v", "3,d 4,c")
}

func TestValuesFollowTheirSchema(t *testing.T) {
	var schema, row []string
	for _, c := range [][3]string{
		{"id", `"int32"`, "1"},
		{"price", `"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"10"}`, `"z8c="`},
		{"any", `"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"BQ=="}`},
		{"day", `"int32","name":"io.debezium.time.Date"`, "-1"},
		{"ms", `"int64","name":"io.debezium.time.Timestamp"`, "1500"},
		{"us", `"int64","name":"io.debezium.time.MicroTimestamp"`, "-1"},
		{"ns", `"int64","name":"io.debezium.time.NanoTimestamp"`, "2000"},
		{"zoned", `"string","name":"io.debezium.time.ZonedTimestamp"`, `"2024-01-01T02:00:00+02:00"`},
		{"clock", `"int64","name":"io.debezium.time.MicroTime"`, "3723500000"},
		{"raw", `"bytes"`, `"AP8="`},
		{"days", `"array","items":{"type":"int32","name":"io.debezium.time.Date"}`, "[0,null]"},
		{"far", `"int64","name":"io.debezium.time.MicroTimestamp"`, "9223372036825200000"},
	} {
		schema, row = append(schema, fmt.Sprintf(`{"field":%q,"type":%s}`, c[0], c[1])), append(row, fmt.Sprintf("%q:%s", c[0], c[2]))
	}
	c := &connector{fields: strings.Join(schema, ",")}
	w := newWorld(t, 1, debezium)
	after := "{" + strings.Join(row, ",") + "}"
	left := strings.NewReplacer(`"AP8="`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "[0,null]", strings.ReplaceAll(fmt.Sprintf("%d", []byte(unavailable)), " ", ","))
	w.produce(c.event("c", keyOf(1), "null", after, 0), c.event("u", keyOf(1), "null", left.Replace(after), 0))
	w.refuse(pipeline.ErrData, `column "far": the value "infinity"`)
	w.run(pipeline.TypeHint("far", "text"))
	w.wantRow("t", `{"any":"0.005000000","clock":"01:02:03.500000","day":"1969-12-31","days":"[\"1970-01-01\",null]","far":"infinity","id":1,`+
		`"ms":"1970-01-01T00:00:01.500000Z","ns":"1970-01-01T00:00:00.000002Z","price":"-123.45","raw":"AP8=",`+
		`"us":"1969-12-31T23:59:59.999999Z","zoned":"2024-01-01T00:00:00.000000Z"}`)
	w.wantTypes("t", map[string]string{"price": "decimal(10, 2)", "day": "date32", "ns": "timestamp[us, tz=UTC]", "raw": "binary"})
}

func TestEventsInAvro(t *testing.T) {
	w := newWorld(t, 1, debezium)
	r := w.registry()
	key := w.avroOf(r, 1, `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`)
	value := w.avroOf(r, 2, `{"type":"record","name":"Envelope","namespace":"db.t","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"big","type":["null","string"]},
			{"name":"price","type":{"type":"bytes","logicalType":"decimal","scale":2,"precision":64,
				"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`)
	event := func(op string, id int, text string) *kgo.Record {
		event := fields{"op": op, "before": nil, "after": fields{"id": id, "big": text, "price": big.NewRat(1234, 100), "at": 1_000_000}}
		if op == "d" {
			event["before"], event["after"] = event["after"], nil
		}
		return record(0, key(fields{"id": id}), value(event))
	}
	w.produce(event("r", 1, "x"), event("c", 2, "y"), event("u", 1, unavailable), event("d", 2, ""), record(0, key(fields{"id": 1}), ""))
	w.run()
	w.wantRow("t", `{"at":"1970-01-01T00:00:01.000000Z","big":"x","id":1,"price":"12.34"}`)
	w.wantTypes("t", map[string]string{"price": "decimal(38, 2)"})
}

func TestAPrimaryKeyOtherThanTheRecords(t *testing.T) {
	c := &connector{}
	w := newWorld(t, 1, debezium)
	row := func(code string) string { return fmt.Sprintf(`{"id":1,"code":%q}`, code) }
	w.produce(c.event("c", "", "null", row("a"), 0), c.event("c", "", "null", row("z"), 0), c.event("u", "", row("a"), row("b"), 0), c.event("d", "", row("z"), "null", 0))
	w.refuse(pipeline.ErrConfig, "set primary_key")
	w.warns(w.run(pipeline.PrimaryKey("code")), "no schema")
	w.Want("t", "code", "b")
	// PostgreSQL has logged only its own key.
	w.produce(c.event("d", keyOf(1), row(""), "null", 0))
	w.refuse(pipeline.ErrData, "REPLICA IDENTITY FULL", pipeline.PrimaryKey("code"))
}

func TestWhatAReplicaRefuses(t *testing.T) {
	c := &connector{partitions: 2}
	w := newWorld(t, 2, debezium)
	w.produce(c.write("c", 2, "a", "x"))
	w.run()
	w.produce(record(0, keyOf(2), `{"id":2}`))
	w.refuse(pipeline.ErrData, "offset 1: it is no change event")
	w.produce(c.truncate())
	w.refuse(pipeline.ErrConfig, "it is a truncate", set("partitions", "0"), pipeline.RejectBadRows())
	w.Want("t", "id", "2")
	w.produce(c.event("c", `{"id":3,"v":"a"}`, "null", `{"id":3,"v":"a"}`, 0))
	w.refuse(pipeline.ErrSchema, "its key is (id, v)")
	w.Want("t", "id", "")
}

func TestDocumentsOfMongoDB(t *testing.T) {
	w := newWorld(t, 1, debezium)
	event := func(op, id, after string) *kgo.Record {
		return record(0, fmt.Sprintf(`{"id":%q}`, `{"$oid": "`+id+`"}`), fmt.Sprintf(`{"op":%q,"after":%s,"source":{"connector":"mongodb"}}`, op, after))
	}
	document := fmt.Sprintf("%q", `{"_id":{"$oid":"x"},"id":5,"tags":["a"]}`)
	w.produce(event("c", "aa", document), event("c", "bb", document), event("d", "aa", "null"))
	w.run()
	w.Want("t", "_id,id", "bb,5")
	w.Want("t__tags", "value", "a")
}
