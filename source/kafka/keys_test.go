package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func TestKeysThatDifferAreRememberedForTombstones(t *testing.T) {
	for _, kind := range []string{"plain", "named", "nested", "avro"} {
		t.Run(kind, func(t *testing.T) {
			w, column, key, value := newWorld(t, 2), "id", func(id int) string { return fmt.Sprint(id) }, keyOf
			switch kind {
			case "named":
				key = keyOf
			case "nested":
				column, value = "user__id", func(id int) string { return `{"user":` + keyOf(id) + "}" }
			case "avro":
				encode := w.avroOf(w.registry(), 1, `{"type":"record","name":"V","fields":[{"name":"id","type":"long"}]}`)
				w.hints, value = append(w.hints, set("value_format", "avro")), func(id int) string { return encode(fields{"id": id}) }
			}
			w.hints = append(w.hints, laketest.Upsert(column)...)
			w.produce(record(0, key(7), value(7)))
			w.run()
			w.produce(record(0, key(7), ""), record(0, key(2), value(1)), record(0, key(9), value(2)), record(0, key(5), value(5)))
			w.run()
			w.produce(record(1, key(2), ""))
			w.refuse(pipeline.ErrData, "an earlier record's key was not its row's")
			w.Want("t", column, "1 2 5")
		})
	}
}

func TestDedupSortIsRefused(t *testing.T) {
	w := newWorld(t, 1, laketest.Upsert("id")...)
	w.refuse(pipeline.ErrConfig, "pass over tombstones", pipeline.DedupSort("u", "desc"))
}

func mask(column string) pipeline.Hint {
	return pipeline.AddColumns(map[string]string{column: "sha2(" + column + ",256)"})
}

func (w *world) wantNoSecret(tables ...string) {
	w.Helper()
	for _, table := range tables {
		// The second is the first in base64.
		if rows := fmt.Sprint(w.Rows(table)); strings.Contains(rows, "SECRET") || strings.Contains(rows, "U0VDUkVU") {
			w.Errorf("%s has %s", table, rows)
		}
	}
}

func TestKeysAndHeadersGiveNoHiddenValueAway(t *testing.T) {
	for name, hide := range map[string]pipeline.Hint{
		"masked": mask("email"), "excluded": pipeline.ExcludeColumns("email"), "replaced": pipeline.AddColumns(map[string]string{"email": "'x'"}),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, hide, set("include_headers", "true"), pipeline.RejectBadRows())
			row := func(id int) string { return fmt.Sprintf(`{"id":%d,"email":"SECRET"}`, id) }
			w.produce(record(0, `{"email":"SECRET"}`, row(1), "Email", "SECRET2", "to", "<SECRET>", "trace", "x"), record(0, "u:SECRET", row(2)),
				record(0, "SECRET\xff", row(3)), record(0, "4", row(4)), record(0, keyOf(5), row(5)), record(0, "SECRET", `{"email":"SECRET`))
			w.warns(w.run(), "keys were left out")
			w.produce(record(0, "SECRET", ""))
			w.run()
			w.Want("t", "id,_kafka__key,_kafka__headers", `1,-,{"trace":"x"} 2,-,- 3,-,- 4,4,- 5,{"id":5},- -,-,-`)
			w.wantNoSecret("t", "t_rejects")
		})
	}
}

func TestAMaskedPrimaryKey(t *testing.T) {
	w := newWorld(t, 1)
	w.produce(record(0, "SECRET1", `{"email":"SECRET1","n":1}`), record(0, "SECRET2", `{"email":"SECRET2","n":2}`), record(0, "SECRET1", ""))
	w.run(append(laketest.Upsert("email"), mask("email"))...)
	w.Want("t", "n,_kafka__key", "2,-")
	byKey := append(laketest.Upsert("_kafka__key"), pipeline.TableName("keyed"), pipeline.ExcludeColumns("email"))
	w.refuse(pipeline.ErrConfig, "mask that too", byKey...)
	w.run(append(byKey, mask("_kafka__key"))...)
	w.Want("keyed", "n", "2")
	w.wantNoSecret("t", "keyed")
}

func TestAMaskedKeyOfAReplica(t *testing.T) {
	c, one, two := &connector{}, `{"email":"SECRET1"}`, `{"email":"SECRET2"}`
	w := newWorld(t, 1, debezium, mask("email"), set("include_headers", "true"))
	w.produce(c.event("c", one, "null", `{"email":"SECRET1","n":1}`, 0), c.event("d", one, one, "null", 0, "__debezium.newkey", two),
		c.event("c", two, "null", `{"email":"SECRET2","n":2}`, 0, "__debezium.oldkey", one))
	w.run()
	w.Want("t", "n", "2")
	w.wantNoSecret("t")
}

func TestHidingTheKeyHidesItsBytes(t *testing.T) {
	w := newWorld(t, 1)
	w.produce(record(0, "SECRET\xff", keyOf(1)), record(0, "SECRET", keyOf(2)))
	w.run(pipeline.ExcludeColumns("_kafka__key"))
	w.Want("t", "id", "1 2")
	w.wantNoSecret("t")
	w.run(pipeline.TableName("kept"), pipeline.ExcludeColumns("id"), pipeline.AddColumns(map[string]string{"_kafka__key": "_kafka__key"}))
	w.Want("kept", "_kafka__key", "- SECRET")
}
