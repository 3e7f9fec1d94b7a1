package load_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/txlog"
)

var where = destination.Where

type set = map[string]string

func deleteRows(l laketest.Lake, table, condition string) destination.EditResult {
	l.Helper()
	r, err := l.Table(table).Delete(l.Context(), where(condition))
	l.Must(err)
	return r
}

func updateRows(l laketest.Lake, table string, values set, condition string) destination.EditResult {
	l.Helper()
	r, err := l.Table(table).Update(l.Context(), values, where(condition))
	l.Must(err)
	return r
}

// refused expects change to fail with kind and the given words, and to leave the bucket as it was.
func refused(l laketest.Lake, kind error, words string, change func() error) {
	l.Helper()
	before := l.Objects("")
	if err := change(); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		l.Fatalf("got the error %v, want %q with %q", err, kind, words)
	}
	l.Same("the bucket after a refusal", l.Objects(""), before)
}

const threeOrders = `{"id":1,"v":10,"items":[{"n":1,"tags":["a"]}]} {"id":2,"v":20,"items":[{"n":2,"tags":["b"]},{"n":3,"tags":["c"]}]} {"id":3,"v":null}`

func TestDeleteAndUpdate(t *testing.T) {
	for _, properties := range []string{``, `,"delta.enableDeletionVectors":true`, `,"delta.columnMapping.mode":"id","delta.enableRowTracking":true`} {
		l := laketest.New(t, laketest.Properties(`{"delta.enableChangeDataFeed":true`+properties+`}`))
		l.Load(threeOrders, laketest.Upsert("id")...)
		before := l.Objects("")
		planned, err := l.Table("t").Delete(t.Context(), where("v < 15"), destination.DryRun())
		l.Must(err)
		l.Same("the bucket after a dry run", l.Objects(""), before)
		for _, r := range []destination.EditResult{planned, deleteRows(l, "t", "v < 15")} {
			if r.Deleted != 1 || len(r.Tables) != 3 || r.Tables[2].Deleted != 1 || r.Tables[0].Committed == r.DryRun {
				t.Fatalf("got %+v", r)
			}
		}
		l.Want("t__items__tags", "value", "b c")
		if r := updateRows(l, "t", set{"v": "coalesce(v, 0) + id"}, "id > 1"); r.Updated != 2 || r.Deleted != 0 {
			t.Fatalf("got %+v", r)
		}
		l.Want("t", "id,v", "2,22 3,3")
		if r := deleteRows(l, "t", "id = 9"); r.Tables[0].Committed {
			t.Fatalf("got %+v", r)
		}
		deleteRows(l, "t__items", "n = 2")
		updateRows(l, "t__items", set{"n": "n * 2"}, "true")
		l.Want("t__items", "n", "6")
		l.Want("t__items__tags", "value", "c")
		for _, table := range []string{"t", "t__items", "t__items__tags"} {
			wantFeedToAddUp(l, table)
			l.WantSound(table)
		}
		l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(0))))
		l.Want("t__items__tags", "value", "a b c")
		l.Must(laketest.ErrorOf(l.Table("t").Delete(t.Context(), destination.All())))
		l.Want("t__items__tags", "value", "")
	}
}

func TestAnEditThatIsRefusedChangesNothing(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.enableChangeDataFeed":true}`))
	l.Load(threeOrders, laketest.Upsert("id")...)
	for _, c := range []struct {
		kind         error
		words, where string
		set          set
	}{
		{pipeline.ErrConfig, "--all", " ", set{"v": "1"}},
		{pipeline.ErrConfig, "nope", "nope = 1", set{"v": "1"}},
		{pipeline.ErrConfig, `no column "w"`, "id = 9", set{"w": "1"}},
		{pipeline.ErrConfig, "twice", "true", set{"v": "1", "V": "2"}},
		{pipeline.ErrConfig, "primary key", "true", set{"id": "id + 1"}},
		{pipeline.ErrConfig, "ties child rows", "true", set{"_dlt_id": "'x'"}},
		{pipeline.ErrSchema, "2.5", "true", set{"v": "v / 4"}},
		{pipeline.ErrSchema, "NOT NULL", "true", set{"_dlt_load_id": "null"}},
		{pipeline.ErrData, "does not fit", "v * 9223372036854775807 > 0", set{"v": "1"}},
	} {
		refused(l, c.kind, c.words, func() error { return laketest.ErrorOf(l.Table("t").Update(t.Context(), c.set, where(c.where))) })
	}
	refused(l, txlog.ErrNoTable, "", func() error { return laketest.ErrorOf(l.Table("u").Delete(t.Context(), destination.All())) })
}

func TestAnUpdateMovesRowsBetweenPartitions(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"a":"x","b":"y","at":"2024-01-01T00:00:00Z"} {"a":"z","b":"z","at":"2024-01-01T00:00:00Z"}`, pipeline.PartitionBy("a", "year(at)"))
	updateRows(l, "t", set{"a": "b", "b": "a", "at": "at + interval 1 year"}, "a = 'x'")
	l.Want("t", "a,b,at_year", "y,x,2025 z,z,2024")
	refused(l, pipeline.ErrConfig, "computes", func() error {
		return laketest.ErrorOf(l.Table("t").Update(t.Context(), set{"at_year": "1"}, destination.All()))
	})
}

func TestEditedRowsAtTheCursorAreNotLoadedAgain(t *testing.T) {
	const rows = `{"id":1,"at":1,"v":"a"} {"id":2,"at":2,"v":"b"} {"id":3,"at":3,"v":"c"} {"id":4,"at":3,"v":"d"}`
	for _, hints := range [][]pipeline.Hint{nil, {pipeline.PrimaryKey("id")}, laketest.Upsert("id"), {pipeline.Setting("lag", "1")}} {
		l, hints := laketest.New(t), append(hints, pipeline.Setting("incremental_key", "at"))
		l.Load(rows, hints...)
		deleteRows(l, "t", "id in (2, 3)")
		updateRows(l, "t", set{"v": "upper(v)"}, "true")
		l.Load(rows+`{"id":5,"at":3,"v":"late"}`, hints...)
		l.Want("t", "id,v", "1,A 4,D 5,late")
		l.Load(`{"id":6,"at":9,"v":"f"}`, hints...)
		deleteRows(l, "t", "id = 1")
		l.Same("notes of rows that the cursor has passed", l.Objects("d/t/_silt/removed"), nil)
	}
}

func TestADeleteSparesChildrenThatAnotherVersionShares(t *testing.T) {
	l := laketest.New(t)
	for _, tag := range []string{"a", "b", "a"} {
		l.Load(`{"id":1,"tags":["`+tag+`"]}`, pipeline.Merge(pipeline.SCD2))
	}
	deleteRows(l, "t", "_dlt_valid_to is not null")
	l.Want("t", "id", "1")
	l.Want("t__tags", "value", "a")
}
