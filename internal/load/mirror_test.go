package load_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

var (
	mirror = pipeline.Merge(pipeline.Mirror)
	byID   = pipeline.PrimaryKey("id")
)

func TestAMirrorTouchesOnlyWhatHasChanged(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.enableChangeDataFeed": true}`))
	const rows = `{"id":1,"v":"a","l":[1]} {"id":2,"v":"b","l":[2]} {"id":3,"v":"c"}`
	l.Load(rows)
	if got := l.Load(rows, mirror, byID); got.Tables[0].Committed || len(got.Tables) > 1 {
		t.Errorf("got %+v", got)
	}
	l.Load(`{"id":1,"v":"a","l":[1]} {"id":2,"l":[2]} {"id":4,"v":"d"}`, mirror, byID)
	l.Same("the feed", laketest.Project(l.Decode(l.Table("t").Changes(t.Context(), 1)), "_change_type,id,v"),
		strings.Fields("update_preimage,2,b update_postimage,2,- delete,3,c insert,4,d"))
	l.Same("the child's feed", laketest.Project(l.Decode(l.Table("t__l").Changes(t.Context(), 1)), "_change_type,value"), strings.Fields("delete,2 insert,2"))
}

func TestAMirrorDeletesOnlyAfterACompleteRead(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"id":1,"n":1} {"id":2,"n":2}`, mirror, byID)
	l.Refuse(pipeline.ErrData, "allow_empty", ``, mirror, byID)
	l.Refuse(pipeline.ErrConfig, "only a database", `{"id":1}`, mirror, byID, pipeline.Incremental("id"))
	l.Refuse(pipeline.ErrConfig, "interval", `{"id":1}`, mirror, byID, pipeline.Incremental("id"), pipeline.Backfill(0, 2))
	l.Refuse(pipeline.ErrConfig, "merge_key", `{"id":1}`, mirror, pipeline.MergeKey("id"))
	l.Refuse(pipeline.ErrConfig, "allow_empty", `{"id":1}`, pipeline.AllowEmpty())
	l.Refuse(pipeline.ErrConfig, "skip_unchanged", `{"id":1}`, byID, pipeline.Merge(pipeline.InsertOnly), pipeline.SkipUnchanged())

	rejecting := []pipeline.Hint{mirror, pipeline.RejectBadRows(), pipeline.TypeHint("n", "bigint")}
	l.Refuse(pipeline.ErrData, "set primary_key", `{"id":1,"n":1} {"id":2,"n":"x"}`, rejecting...)
	for range 2 {
		l.Load(`{"id":3,"n":3} {"id":2,"n":"x"}`, append(rejecting, byID)...)
		l.Want("t", "id,n", "2,2 3,3")
		l.Want("t_rejects", "position", "2")
	}
	l.Refuse(pipeline.ErrData, "every row is bad", `{"id":2,"n":"x"}`, append(rejecting, byID)...)
	l.Load(``, mirror, byID, pipeline.AllowEmpty())
	l.Want("t", "id", "")
}

func TestReplaceWhere(t *testing.T) {
	monday := pipeline.ReplaceWhere("at_day = DATE '2026-01-05'")
	l := laketest.New(t)
	l.Load(`{"id":1,"at":"2026-01-05T01:00:00Z"} {"id":2,"at":"2026-01-06T01:00:00Z"} {"id":3}`, pipeline.PartitionBy("day(at)"))
	l.Refuse(pipeline.ErrSchema, "2026-01-06", `{"id":4,"at":"2026-01-06T02:00:00Z"}`, monday)
	l.Refuse(pipeline.ErrSchema, "does not match", `{"id":4}`, monday, pipeline.RejectBadRows())
	l.Refuse(pipeline.ErrConfig, "nope", `{"id":4}`, pipeline.ReplaceWhere("nope = 1"))
	l.Refuse(pipeline.ErrConfig, "replace_where", `{"id":4}`, monday, pipeline.Append())
	l.Refuse(pipeline.ErrConfig, "empty", `{"id":4}`, pipeline.ReplaceWhere(" "))
	l.Load(`{"id":4,"at":"2026-01-05T02:00:00Z"}`, monday)
	l.Want("t", "id", "2 3 4")
	if got := l.Load(``, monday).Tables[0]; got.Deleted != 1 {
		t.Errorf("got %+v", got)
	}
	l.Want("t", "id", "2 3")
}

func TestReplaceWhereReadsNoFileThatItDropsWhole(t *testing.T) {
	bucket := memstore.New()
	l := laketest.On(t, bucket)
	for _, rows := range []string{`{"n":1} {"n":2}`, `{"n":3} {"n":4}`, `{"n":5} {"n":6}`} {
		l.Load(rows)
	}
	unread := laketest.On(t, memstore.Intercept(bucket, func(operation, name string, do func() error) error {
		if strings.EqualFold(operation, "get") && strings.HasSuffix(name, ".parquet") {
			t.Errorf("%s was read", name)
		}
		return do()
	}))
	unread.Load(`{"n":0}`, pipeline.ReplaceWhere("n >= 0 AND n < 5"))
	l.Want("t", "n", "0 5 6")
}

func TestOnlyAWriteInsideTheRangeConflicts(t *testing.T) {
	for name, c := range map[string]struct {
		rows, want string
		how        pipeline.Hint
		conflicts  bool
	}{
		"append inside":     {`{"g":1,"v":"c"}`, "1,a 1,c 2,b", pipeline.Append(), true},
		"delete inside":     {``, "2,b", pipeline.ReplaceWhere("g = 1"), true},
		"append around":     {`{"g":0,"v":"c"} {"g":3,"v":"c"}`, "0,c 1,new 2,b 3,c", pipeline.Append(), false},
		"rewrite of a file": {`{"g":2,"v":"c"}`, "1,new 2,c", pipeline.ReplaceWhere("g = 2"), false},
	} {
		for _, children := range []string{"", `,"l":[1]`} {
			t.Run(name+children, func(t *testing.T) {
				l := laketest.New(t)
				l.Load(`{"g":1,"v":"a"` + children + `} {"g":2,"v":"b"}`)
				slow := pipeline.NewResource("t", func(context.Context, *pipeline.State) iter.Seq2[json.RawMessage, error] {
					return func(yield func(json.RawMessage, error) bool) {
						l.Load(c.rows, c.how)
						yield(json.RawMessage(`{"g":1,"v":"new"`+children+`}`), nil)
					}
				})
				if _, err := l.Run(t.Context(), slow, pipeline.ReplaceWhere("g = 1")); errors.Is(err, pipeline.ErrConflict) != c.conflicts {
					t.Errorf("got %v", err)
				}
				l.Want("t", "g,v", c.want)
			})
		}
	}
}

func TestAReplaceOfAnIntervalTellsWhatItRemoved(t *testing.T) {
	l := laketest.New(t)
	const rows = `{"n":1} {"n":2} {"n":3}`
	l.Load(rows)
	got := fmt.Sprint(l.Load(rows, pipeline.Replace(), pipeline.Incremental("n"), pipeline.Backfill(2, 3)).Warnings)
	if l.Want("t", "n", "2"); !strings.Contains(got, "2 rows outside") || !strings.Contains(got, "replace_where") || !strings.Contains(got, "silt restore t --version 0") {
		t.Errorf("got %s", got)
	}
}

func TestScd2TakesItsNamesAndTimes(t *testing.T) {
	l := laketest.New(t)
	at := func(day string) []pipeline.Hint {
		return []pipeline.Hint{pipeline.Setting("write_disposition",
			`{"disposition": "merge", "strategy": "scd2", "validity_column_names": ["From", "To"], "active_record_timestamp": "2999-12-31", "boundary_timestamp": "`+day+`"}`)}
	}
	l.Load(`{"n":1} {"n":2}`, at("2026-01-01")...)
	l.Load(`{"n":1} {"n":3}`, at("2026-02-01T01:00:00+01:00")...)
	l.Want("t", "n,from,to", strings.ReplaceAll("1,2026-01-01T,2999-12-31T 2,2026-01-01T,2026-02-01T 3,2026-02-01T,2999-12-31T", "T", "T00:00:00.000000Z"))
	l.Refuse(pipeline.ErrConfig, "validity_column_names", `{"n":1}`, pipeline.Merge(pipeline.SCD2))
	l.Refuse(pipeline.ErrSchema, "validity_column_names", `{"n":1,"to":"2026-01-01T00:00:00Z"}`, at("2026-03-01")...)
	l.Refuse(pipeline.ErrConfig, "not a time", `{"n":1}`, at("soon")...)
	l.Refuse(pipeline.ErrConfig, "scd2", `{"n":1}`, pipeline.Setting("boundary_timestamp", "2026-01-01"))
}

func TestATableNameThatIsAPathGetsAWarning(t *testing.T) {
	got := laketest.New(t).Load(`{"n":1}`, pipeline.TableName("/lake/Sales-EU/FactOrders"))
	if got.Tables[0].Name != "_lake_sales_eu_fact_orders" || !slices.ContainsFunc(got.Warnings, func(w string) bool { return strings.Contains(w, "--table-url") }) {
		t.Errorf("got %+v", got)
	}
}
