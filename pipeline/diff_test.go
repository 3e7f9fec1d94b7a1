package pipeline_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func diff(l laketest.Lake, rows string, hints ...pipeline.Hint) pipeline.Diff {
	l.Helper()
	before := l.Objects("")
	diffs, err := l.Diff(l.Context(), pipeline.FromSlice("t", laketest.JSONRows(rows)), hints...)
	if l.Must(err); !slices.Equal(before, l.Objects("")) {
		l.Errorf("a diff wrote %v", l.Objects(""))
	}
	return diffs[0]
}

func TestDiffFindsEachKindOfDifference(t *testing.T) {
	const stored = `{"id":1,"a":1,"b":1,"l":[1,2]} {"id":2,"a":2,"b":2} {"id":3,"a":3,"b":3} {"id":4,"a":4,"b":4}`
	byID := pipeline.PrimaryKey("id")
	for name, hints := range map[string][]pipeline.Hint{
		"append": {byID, pipeline.Incremental("id")}, "mirror": {byID, pipeline.Merge(pipeline.Mirror)}, "scd2": {byID, pipeline.Merge(pipeline.SCD2)},
	} {
		l := laketest.New(t)
		if d := diff(l, stored, hints...); d.Missing != 4 || d.Version != -1 {
			t.Errorf("%s: got %+v", name, d)
		}
		if name != "append" {
			l.Load(`{"id":1,"a":0} {"id":9}`, hints...)
		}
		l.Load(stored, hints...)
		if d := diff(l, stored, hints...); !d.Equal() || d.SourceRows != 4 {
			t.Errorf("%s: got %+v", name, d)
		}
		d := diff(l, `{"id":1,"a":1,"b":1,"l":[2,1]} {"id":2,"a":3,"b":2} {"id":3,"a":2,"b":3,"c":"new"} {"id":5}`, hints...)
		got := fmt.Sprint(d.Missing, d.Extra, d.Changed, d.MissingKeys, d.ExtraKeys, d.ChangedKeys, d.Columns, d.ChildRows)
		if want := "1 1 3 [id = 5] [id = 4] [id = 1 id = 2 id = 3] [a c] true"; got != want || d.Equal() {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestDiffCountsCopiesWithoutAKeyAndSpillsItsRows(t *testing.T) {
	l := laketest.New(t, pipeline.MemoryLimit(1<<20))
	l.Load(strings.Repeat(`{"n":1} {"n":2} `, 10_000))
	d := diff(l, strings.Repeat(`{"n":1} `, 10_002)+strings.Repeat(`{"n":2} `, 9_997))
	if d.Missing != 2 || d.Extra != 3 || d.Changed != 0 || !strings.Contains(d.String(), "missing: n = 1; n = 1\n") {
		t.Errorf("got %v", d)
	}
}

func TestDiffCountsBadRowsApart(t *testing.T) {
	l, hints := laketest.New(t), []pipeline.Hint{pipeline.PrimaryKey("id"), pipeline.RejectBadRows(), pipeline.TypeHint("n", "bigint")}
	l.Load(`{"id":1,"n":1} {"id":2,"n":2}`, hints...)
	if d := diff(l, `{"id":1,"n":1} {"id":2,"n":"x"}`, hints...); d.Rejected != 1 || d.Extra+d.Changed != 0 || d.Equal() {
		t.Errorf("got %+v", d)
	}
}

func TestDiffReadsAnExport(t *testing.T) {
	l, hints := laketest.New(t), []pipeline.Hint{pipeline.PrimaryKey("id"), pipeline.Export("shop", 0)}
	l.Load(`{"id":1} {"id":2}`, hints...)
	l.Load(`{"id":1}`, hints...)
	if d := diff(l, `{"id":1} {"id":2}`, hints...); d.Missing != 1 || d.Extra+d.Changed != 0 {
		t.Errorf("got %+v", d)
	}
}

func TestDiffTellsOfRowsThatALoadLeavesOut(t *testing.T) {
	l, mirror := laketest.New(t), []pipeline.Hint{pipeline.Merge(pipeline.Mirror), pipeline.PrimaryKey("id")}
	l.Load(`{"id":1,"n":2}`, mirror...)
	if d := diff(l, `{"id":1,"n":1} {"id":1,"n":2}`, mirror...); !d.Equal() || !strings.Contains(d.String(), "1 row of the source left out") {
		t.Errorf("got %v", d)
	}
	if d := diff(l, `{"id":1,"n":2} {"id":2,"n":"x"}`, append(mirror, pipeline.Setting("schema_contract", "discard_row"))...); d.Equal() || d.SourceRows != 2 {
		t.Errorf("got %v", d)
	}
}

func TestDiffKeepsToTheRangeOfReplaceWhere(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"day":1,"n":1} {"day":2,"n":2} {"day":2,"n":3}`)
	if d := diff(l, `{"day":2,"n":2}`, pipeline.Setting("replace_where", "day = 2")); d.Extra != 1 || d.Missing != 0 {
		t.Errorf("got %v", d)
	}
}
