package rejects_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

func TestMain(m *testing.M) { laketest.Main(m) }

var (
	reject = pipeline.RejectBadRows()
	number = pipeline.TypeHint("n", "bigint")
	byID   = pipeline.PrimaryKey("id")
)

func wantReasons(l laketest.Lake, words ...string) {
	l.Helper()
	rows := l.Rows("t_rejects")
	if len(rows) != len(words) {
		l.Fatalf("got the rejects %v, want %q", rows, words)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(laketest.Project(rows, "error")), word) {
			l.Errorf("no reject says %q: %v", word, rows)
		}
	}
}

func TestEachKindOfBadRowIsSetAsideWithItsChildren(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.constraints.positive": "coalesce(n, 1) > 0"}`))
	hints := []pipeline.Hint{reject, number, byID, pipeline.Setting("schema_contract", `{"columns": "freeze"}`)}
	l.Load(`{"id":1,"n":1,"items":[{"n":1}]}`, hints...)
	got := l.Load(`{"id":2,"n":"x","items":[{"n":2}]} {"n":3} {"id":4,"n":-4,"items":[{"n":4}]} {"id":5,"items":[{"n":5},{"n":-5}]}
		{"id":6,"more":6} {"id":7,"items":[{"more":7}]} {"id":8,"n":8,"items":[{"n":8}]} 9`, hints...)
	l.Want("t", "id", "1 8")
	l.Want("t__items", "n", "1 8")
	l.Want("t_rejects", "position,raw", `1,{"id":2,"n":"x","items":[{"n":2}]} 2,{"n":3} 3,{"id":4,"n":-4,"items":[{"n":4}]}
		4,{"id":5,"items":[{"n":5},{"n":-5}]} 5,{"id":6,"more":6} 6,{"id":7,"items":[{"more":7}]} 8,9`)
	wantReasons(l, "does not fit", "null or missing", "CHECK", "table t__items: the CHECK", "freezes", "t__items has no column", "JSON object")
	if got.RejectedRows != 7 || got.Tables[0].Name != "t" || !strings.Contains(fmt.Sprint(got.Warnings), "7 bad rows rejected into t_rejects") {
		t.Errorf("got %+v", got)
	}
}

func TestGoValuesAndBatchesAreKeptAsJSON(t *testing.T) {
	l := laketest.New(t)
	rows := []map[string]any{{"id": 1, "n": 1}, {"id": 2, "n": "x", "a": map[string]any{"b": []any{1, []int{2}, map[string]int{"c": 3}}}}, nil, {"id": 4}}
	l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromSlice("t", rows, reject, number, byID))))
	l.Want("t", "id", "1 4")
	l.Want("t_rejects", "position,raw", `2,{"a":{"b":[1,[2],{"c":3}]},"id":2,"n":"x"} 3,null`)

	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "n", Type: arrow.BinaryTypes.String}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"id":5,"n":"5"},{"id":6,"n":"y"},{"n":"7"}]`))
	l.Must(err)
	batches := func(yield func(arrow.RecordBatch, error) bool) {
		if yield(batch, nil) {
			yield(batch, nil)
		}
	}
	l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromArrow("t", batches, reject, pipeline.RejectsTable("Bad"), pipeline.Merge(pipeline.Upsert), byID))))
	l.Want("t", "id,n", "1,1 4,- 5,5")
	l.Want("bad", "position,raw", `2,{"id":6,"n":"y"} 3,{"id":null,"n":"7"} 5,{"id":6,"n":"y"} 6,{"id":null,"n":"7"}`)
}

func someBad(bad, good int) string {
	return strings.Repeat(`{"n":"x"} `, bad) + strings.Repeat(`{"n":1} `, good)
}

func TestMaxRejects(t *testing.T) {
	for _, c := range []struct {
		limit     string
		bad, good int
		loads     bool
	}{
		{"", 100, 0, true}, {"", 101, 908, false}, {"", 101, 909, true},
		{"2", 2, 0, true}, {"2", 3, 1000, false}, {"0", 1, 1000, false}, {"50%", 1, 1, true}, {"49.9 %", 1, 1, false}, {"100%", 200, 0, true},
	} {
		l, hints := laketest.New(t), []pipeline.Hint{reject, number, pipeline.MaxRejects(c.limit)}
		if !c.loads {
			l.Refuse(pipeline.ErrData, "max_rejects", someBad(c.bad, c.good), hints...)
		} else if got := l.Load(someBad(c.bad, c.good), hints...); got.RejectedRows != int64(c.bad) || len(l.Rows("t")) != c.good {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestWrongSettingsAreRefused(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"n":1}`, pipeline.TableName("orders"))
	for words, hints := range map[string][]pipeline.Hint{
		"neither a count":     {reject, pipeline.MaxRejects("many")},
		"needs on_bad_row":    {pipeline.MaxRejects("1")},
		"table itself":        {reject, pipeline.RejectsTable("T")},
		"no table of rejects": {reject, number, pipeline.RejectsTable("orders")},
		"needs a Delta table": {reject, pipeline.Setting("table_format", "native")},
	} {
		l.Refuse(pipeline.ErrConfig, words, someBad(1, 1), hints...)
	}
}

func TestAFirstLoadOfOnlyBadRowsLeavesTheLayoutOpen(t *testing.T) {
	l := laketest.New(t)
	hints := []pipeline.Hint{reject, byID, pipeline.PartitionBy("day"), pipeline.Setting("schema_contract", `{"columns": "freeze"}`)}
	for range 2 {
		l.Load(`{"day":"a"}`, append(hints, pipeline.LoadKey("first"))...)
	}
	l.Load(``, append(hints, pipeline.Replace())...)
	l.Want("t", "id", "")
	l.Load(`{"id":1,"day":"a"}`, hints...)
	l.Want("t", "id,day", "1,a")
	l.Want("t_rejects", "raw", `{"day":"a"}`)
	if meta := l.Snapshot("t").Metadata(); fmt.Sprint(meta.PartitionColumns) != "[day]" || meta.Schema.Field(0).Nullable {
		t.Errorf("got %v", meta)
	}
}

func TestARejectDeletesNothing(t *testing.T) {
	scd2 := []pipeline.Hint{reject, number, pipeline.Merge(pipeline.SCD2)}
	current := func(l laketest.Lake, want string) {
		t.Helper()
		var rows []laketest.Row
		for _, row := range l.Rows("t") {
			if row["_dlt_valid_to"] == nil {
				rows = append(rows, row)
			}
		}
		l.Same("current rows", laketest.Project(rows, "id,n"), strings.Fields(want))
	}
	const first = `{"id":1,"n":1,"g":1,"l":[1]} {"id":2,"n":2,"g":1,"l":[2]} {"id":3,"n":3,"g":1} {"id":4,"n":4,"g":1}`
	const second = `{"id":1,"n":10,"g":1} {"id":2,"n":"x","g":1} {"id":4,"n":"x","g":1} {"id":4,"n":40,"g":1}`

	l := laketest.New(t)
	l.Load(first, append(scd2, byID)...)
	l.Load(second, append(scd2, byID)...)
	current(l, "1,10 2,2 4,40")
	l.Refuse(pipeline.ErrData, "its key cannot be read", `{"id":1,"n":1} {"n":2}`, append(scd2, byID)...)
	l.Refuse(pipeline.ErrData, "every row is bad", `{"id":1,"n":"x"}`, append(scd2, byID)...)
	l.Refuse(pipeline.ErrData, "set primary_key", second, scd2...)
	l.Refuse(pipeline.ErrData, "shares its merge_key", second, append(scd2, pipeline.MergeKey("g"))...)
	l.Load(`{"id":1,"n":11,"g":1} {"id":2,"n":"x"}`, append(scd2, pipeline.MergeKey("id"))...)
	current(l, "1,11 2,2 4,40")

	l = laketest.New(t)
	grouped := []pipeline.Hint{reject, number, byID, pipeline.Merge(pipeline.DeleteInsert), pipeline.MergeKey("g")}
	l.Load(first, grouped...)
	l.Load(second, grouped...)
	l.Want("t", "id,n", "1,10 2,2 4,40")
	l.Want("t__l", "value", "2")
	l.Refuse(pipeline.ErrData, "every row is bad", someBad(1, 0), reject, number, pipeline.Replace())
	l.Load(`{"id":5,"n":5} {"id":6,"n":"x"}`, reject, number, pipeline.Refresh())
	l.Want("t", "id", "5")
	wantReasons(l, "x", "x", "x")
	if left := l.Objects("d/t/_silt/staged/"); len(left) > 0 || len(l.Objects("d/t/_silt/")) == 0 {
		t.Errorf("staged files are left: %v", left)
	}
}

func TestADeleteNeedNotKeepTheConstraints(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.constraints.positive": "n > 0"}`))
	hints := append(laketest.Upsert("id"), reject, pipeline.HardDelete("gone"))
	l.Load(`{"id":1,"n":1} {"id":2,"n":2}`, hints...)
	if got := l.Load(`{"id":1,"gone":true}`, hints...); got.RejectedRows != 0 {
		t.Errorf("got %+v", got)
	}
	l.Want("t", "id", "2")
}

func TestACursorRejectsARowOnce(t *testing.T) {
	l := laketest.New(t)
	hints := []pipeline.Hint{reject, number, pipeline.Incremental("at")}
	rows := `{"at":1,"n":1} {"at":2,"n":"x"} {"n":3}`
	l.Load(rows, hints...)
	if got := l.Load(rows, hints...); got.RejectedRows != 0 || got.Tables[0].Committed {
		t.Errorf("got %+v", got)
	}
	l.Load(rows+` {"at":3,"n":"y"} {"at":4,"n":4}`, hints...)
	l.Want("t", "n", "1 4")
	wantReasons(l, `"x"`, `"y"`, "incremental_key")
}

func TestARestoreTakesTheRejectsBack(t *testing.T) {
	l := laketest.New(t)
	hints := []pipeline.Hint{reject, number, pipeline.RejectsTable("r")}
	l.Load(`{"n":1} {"n":"a"}`, hints...)
	l.Load(`{"n":2} {"n":"b"}`, hints...)
	l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(0))))
	l.Want("t", "n", "1")
	l.Want("r", "raw", `{"n":"a"}`)

	l.Load(`{"n":3} {"n":"c"}`, hints...)
	l.Load(`{"n":"d"}`, append(hints, pipeline.TableName("other"))...)
	l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(0))))
	l.Want("r", "raw", `{"n":"a"} {"n":"c"} {"n":"d"}`)
}

func TestRejectsAreWrittenOnceThroughAnyFailure(t *testing.T) {
	for name, c := range map[string]struct {
		before, rows, want string
		how                pipeline.Hint
	}{
		"append":   {``, `{"id":1,"n":1} {"id":2,"n":"x"}`, "1,1", pipeline.Append()},
		"only bad": {``, `{"id":2,"n":"x"}`, "", pipeline.Append()},
		"scd2":     {`{"id":2,"n":2}`, `{"id":1,"n":1} {"id":2,"n":"x"}`, "1,1 2,2", pipeline.Merge(pipeline.SCD2)},
	} {
		for _, failure := range laketest.Failures {
			t.Run(name+"/"+failure.Name, func(t *testing.T) {
				t.Parallel()
				hints := []pipeline.Hint{reject, number, byID, c.how}
				for n, fired := int64(0), new(atomic.Bool); n == 0 || fired.Swap(false); n++ {
					bucket := memstore.New()
					l := laketest.On(t, laketest.Stale(bucket))
					l.Load(c.before, hints...)
					keyed := append(hints, pipeline.LoadKey("k"))
					_, _ = laketest.On(t, memstore.Intercept(bucket, failure.At(n, fired))).Try(c.rows, keyed...)
					l.Load(c.rows, keyed...)
					l.Want("t", "id,n", c.want)
					l.Want("t", "_dlt_valid_to", strings.Repeat("- ", len(strings.Fields(c.want))))
					l.Want("t_rejects", "raw", `{"id":2,"n":"x"}`)
				}
			})
		}
	}
}

func TestABadEventDoesNotFailTheOthers(t *testing.T) {
	l, events := laketest.New(t), make(chan pipeline.Event[json.RawMessage], 3)
	for _, text := range []string{`{"n":1}`, `{"n":`, `{"n":3}`} {
		events <- pipeline.Event[json.RawMessage]{Row: json.RawMessage(text)}
	}
	close(events)
	l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromChannel("t", events, reject))))
	l.Want("t", "n", "1 3")
	l.Want("t_rejects", "raw", `{"n":`)
}
