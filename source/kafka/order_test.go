package kafka_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/pipeline"
)

// again returns copies of records that are sent now.
func again(records ...*kgo.Record) (copies []*kgo.Record) {
	for _, r := range records {
		copies = append(copies, &kgo.Record{Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers})
	}
	return copies
}

func TestALateTruncateKeepsLaterRows(t *testing.T) {
	c := &connector{partitions: 2}
	w := newWorld(t, 2, debezium)
	early, truncate := c.write("c", 1, "a", "x"), c.truncate()
	// The connector's clock is set back, too.
	truncate.Value = bytes.Replace(truncate.Value, []byte(`"ts_ms":2`), []byte(`"ts_ms":900`), 1)
	later := slices.Concat([]*kgo.Record{c.write("c", 3, "b", "y"), c.write("c", 5, "c", "z")}, c.remove(5), c.move(3, 7, "d"))
	w.produce(append([]*kgo.Record{early}, later...)...)
	w.run()
	for _, partition := range []int32{0, 1, 0} {
		truncate.Partition = partition
		w.produce(again(append([]*kgo.Record{truncate}, later[:int(partition)*len(later)]...)...)...)
		w.run()
		w.Want("t", "id,v,big", "7,d,y")
	}
}

func TestALateTruncateWarnsOfRecordsThatAreGone(t *testing.T) {
	c := &connector{partitions: 2}
	w := newWorld(t, 2, debezium)
	truncate := c.truncate()
	w.produce(c.write("c", 1, "a", "x"), c.write("c", 3, "b", "y"))
	w.run()
	var gone kadm.Offsets
	gone.AddOffset("t", 1, 1, -1)
	_, err := w.admin.DeleteRecords(t.Context(), gone)
	w.Must(err)
	w.produce(truncate)
	w.warns(w.run(), "records before offset 1 are gone")
	w.Want("t", "id", "3")
}

func TestARepeatedChangeOfKeyKeepsItsValues(t *testing.T) {
	for partitions := 1; partitions <= 2; partitions++ {
		t.Run(fmt.Sprint(partitions), func(t *testing.T) {
			c := &connector{partitions: partitions}
			w := newWorld(t, int32(partitions), debezium)
			all := slices.Concat([]*kgo.Record{c.write("c", 2, "a", "B")}, c.remove(2), []*kgo.Record{c.write("c", 1, "a", "A")},
				c.move(1, 2, "b"), []*kgo.Record{c.write("c", 1, "c", "NEW")})
			for from := range all {
				w.produce(again(all[from:]...)...)
				w.run()
				w.Want("t", "id,big", "1,NEW 2,A")
			}
		})
	}
}

func TestALowerLSNThatCommitsLaterIsNoRepeat(t *testing.T) {
	c := &connector{clock: 100}
	w := newWorld(t, 1, debezium)
	with := func(source string, records ...*kgo.Record) []*kgo.Record {
		for _, r := range records {
			r.Value = bytes.Replace(r.Value, []byte(`"lsn"`), []byte(source+`,"lsn"`), 1)
		}
		return records
	}
	w.produce(with(`"ts_ms":5,"sequence":"[\"90\",\"0\"]"`, append([]*kgo.Record{c.write("c", 1, "a", "A")}, c.move(1, 2, "b")...)...)...)
	c.clock = 10
	w.produce(with(`"ts_ms":5,"sequence":"[\"110\",\"11\"]"`, c.write("c", 3, "a", "same time"))...)
	w.produce(with(`"ts_ms":6,"sequence":"[null,\"12\"]"`, c.write("c", 4, "a", "later"))...)
	w.run()
	w.Want("t", "id", "2 3 4")
}

func TestHalfOfAChangeOfKeyWaitsForTheOther(t *testing.T) {
	for _, to := range []int{2, 3} {
		for _, first := range []int{0, 2}[:4-to] {
			t.Run(fmt.Sprint(to, first), func(t *testing.T) {
				c := &connector{partitions: 2}
				w := newWorld(t, 2, debezium)
				w.produce(c.write("c", 1, "a", "A"))
				halves := again(c.move(1, to, "b")...)
				halves[first].Timestamp = time.Now().Add(-time.Minute)
				w.produce(halves[first])
				w.warns(w.run(), "left to the next run")
				w.Want("t", "id,big", "1,A")
				stop := w.follow()
				time.Sleep(300 * time.Millisecond)
				w.produce(halves[2-first])
				w.await("t", "id,big", fmt.Sprint(to, ",A"))
				w.Must(stop())
			})
		}
	}
}

func TestACreateThatCameTooLateSaysHowToGoOn(t *testing.T) {
	c := &connector{partitions: 2}
	w := newWorld(t, 2, debezium)
	w.produce(c.write("c", 1, "a", "A"))
	halves := c.move(1, 2, "b")
	w.produce(halves[:2]...)
	w.run()
	w.produce(halves[2])
	w.refuse(pipeline.ErrData, `topic t, partition 0, offset 0 gives a row the new key {"id":2}`)
	w.refuse(pipeline.ErrData, "--refresh")
	w.run(set("unavailable_value_placeholder", "none"))
	w.Want("t", "id,big", "2,"+unavailable)
	w.run(set("refresh", "true"))
	w.Want("t", "id,big", "2,A")
}

func TestInfiniteDatesAreBadRows(t *testing.T) {
	c := &connector{fields: `{"field":"id","type":"int32"},{"field":"day","type":"int32","name":"io.debezium.time.Date"},` +
		`{"field":"at","type":"int64","name":"io.debezium.time.NanoTimestamp"}`}
	w := newWorld(t, 1, debezium)
	for id, rest := range []string{`"day":1`, `"day":-2147472692`, `"day":622191233`, `"at":9223372036825200000`} {
		w.produce(c.event("c", keyOf(id), "null", fmt.Sprintf(`{"id":%d,%s}`, id, rest), 0))
	}
	w.refuse(pipeline.ErrData, `column "day": the value "infinity"`)
	w.run(pipeline.RejectBadRows())
	w.Want("t", "id,day", "0,1970-01-02")
	w.Want("t_rejects", "position", "1 2 3")
	w.run(pipeline.TableName("text"), pipeline.TypeHint("day", "text"), pipeline.TypeHint("at", "text"), set("row_filter", "id < 2"))
	w.Want("text", "day", "1970-01-02 infinity")
}
