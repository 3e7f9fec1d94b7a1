package load_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

func alter(l laketest.Lake, table string, opts ...destination.Option) destination.AlterResult {
	l.Helper()
	r, err := l.Table(table).Alter(l.Context(), opts...)
	l.Must(err)
	l.WantSound(table)
	return r
}

func wantColumns(l laketest.Lake, table, want string) {
	l.Helper()
	var got []string
	for _, f := range l.Snapshot(table).Metadata().Schema.Fields() {
		if !strings.HasPrefix(f.Name, "_dlt") {
			got = append(got, f.Name+":"+deltaschema.TypeName(f.Type))
		}
	}
	l.Same("the columns", got, strings.Fields(want))
}

func TestAlterRewritesOnlyWhereItMust(t *testing.T) {
	rename, drop, retype, set := destination.RenameColumn, destination.DropColumn, destination.ChangeType, destination.SetProperty
	type options = []destination.Option
	for i, c := range []struct {
		mapping          string
		change           options
		rewrites, raises bool
		columns, want    string
	}{
		{"none", options{destination.AddColumn("c", "array<int>"), destination.Comment("x"), set("owner", "me")}, false, false, "a,c", "1,- 2,-"},
		{"none", options{rename("a", "c")}, true, false, "c,a", "1,- 2,-"},
		{"none", options{rename("a", "b"), rename("b", "a")}, true, false, "a,b", "7,1 8,2"},
		{"none", options{rename("a", "c"), destination.AddColumn("a", "date")}, true, false, "c,a", "1,- 2,-"},
		{"name", options{rename("a", "c d"), rename("p", "q"), drop("b")}, false, false, "c d,q,b", "1,x,- 2,y,-"},
		{"id", options{drop("b"), destination.AddColumn("b", "text")}, false, false, "a,b", "1,- 2,-"},
		{"id", options{rename("b", "c"), retype("c", "int")}, true, false, "a,c", "1,7 2,8"},
		{"none", options{set("delta.columnMapping.mode", "name"), rename("a", "c"), drop("b")}, false, true, "c,b,p", "1,-,x 2,-,y"},
		{"none", options{set("delta.columnMapping.mode", "id")}, true, true, "a,p", "1,x 2,y"},
		{"name", options{set("delta.columnMapping.mode", "none")}, true, false, "a,p", "1,x 2,y"},
		{"none", options{retype("a", "decimal(22,1)")}, true, false, "a", "1.0 2.0"},
		{"none", options{retype("a", "decimal(22,1)"), set("delta.enableTypeWidening", "true")}, false, true, "a", "1.0 2.0"},
		{"none", options{set("delta.enableRowTracking", "true")}, false, true, "a", "1 2"},
		{"name", options{destination.PartitionBy("b", "truncate(2, a)")}, true, false, "a,b,p", "1,7,x 2,8,y"},
		{"none", options{destination.PartitionBy(), drop("p")}, true, false, "a,p", "1,- 2,-"},
		{"none", options{destination.AddConstraint("positive", "a > 0"), destination.ClusterBy("a")}, false, false, "a", "1 2"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			l := laketest.New(t, laketest.Properties(`{"delta.enableChangeDataFeed":true,"delta.appendOnly":true,"delta.columnMapping.mode":"`+c.mapping+`"}`))
			l.Load(`{"a":1,"b":"7","p":"x"} {"a":2,"b":"8","p":"y"}`, pipeline.PartitionBy("p"))
			before := l.Objects("")
			planned := alter(l, "t", append(c.change, destination.DryRun())...)
			l.Same("the bucket after a dry run", l.Objects(""), before)
			for _, r := range []destination.AlterResult{planned, alter(l, "t", c.change...)} {
				raises := strings.Contains(fmt.Sprint(r.Warnings), "raises the protocol")
				if !r.Changed || r.FilesRemoved > 0 != c.rewrites || raises != c.raises || !reflect.DeepEqual(r.ProtocolAfter, l.Snapshot("t").Protocol()) {
					t.Fatalf("got %+v", r)
				}
			}
			if version := l.Snapshot("t").Version(); version != 1 {
				t.Fatalf("the table is at version %d", version)
			}
			l.Want("t", c.columns, c.want)
			l.Same("the feed", laketest.Project(l.Decode(l.Table("t").Changes(t.Context(), 0)), c.columns), strings.Fields(c.want))
		})
	}
}

func TestAlterReachesIntoStructs(t *testing.T) {
	for _, mapping := range []string{"none", "name"} {
		l := laketest.New(t, laketest.Properties(`{"delta.columnMapping.mode":"`+mapping+`"}`))
		l.Load(`{"s":{"a":"1","b":2,"l":[{"x":3,"y":4}]}}`, pipeline.Setting("type_hints", "s=json"))
		alter(l, "t", destination.ChangeType("s", "struct<a:text,b:long,l:array<struct<x:long,y:long>>>"))
		alter(l, "t", destination.RenameColumn("s.b", "s.c"), destination.DropColumn("s.l.element.y"), destination.AddColumn("s.d", "date"))
		alter(l, "t", destination.ChangeType("s.a", "int"))
		wantColumns(l, "t", "s:struct<a:integer,c:long,l:array<struct<x:long>>,d:date>")
		l.Same("the rows", laketest.Project(l.Rows("t"), "s"), []string{"map[a:1 c:2 d:- l:[map[x:3]]]"})
		schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.StructOf(arrow.Field{Name: "b", Type: arrow.PrimitiveTypes.Int64})}}, nil)
		old, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"s":{"b":5}}]`))
		l.Must(err)
		refused(l, pipeline.ErrSchema, "renamed to c", func() error {
			w, err := l.Table("t").NewWriter(t.Context())
			l.Must(err)
			defer func() { l.Must(w.Close()) }()
			return errors.Join(w.Write(t.Context(), old), laketest.ErrorOf(w.Commit(t.Context())))
		})
	}
}

func TestAnAlterThatIsRefusedChangesNothing(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.constraints.known":"n is not null"}`))
	l.Load(`{"id":"01","n":9,"seq":"9","at":"2024-01-01T10:00:00Z","v":"","w":2.5} {"id":"1","n":10,"seq":"10","at":"2024-01-01T10:00:00Z","v":"abc"}`,
		append(laketest.Upsert("id"), pipeline.Setting("incremental_key", "seq"), pipeline.PartitionBy("day(at)"))...)
	for words, change := range map[string]destination.Option{
		"at least one change": {}, "no such column": destination.DropColumn("nope"), "unknown type": destination.AddColumn("x", "lng"),
		"already": destination.AddColumn("N", "long"), "column mapping": destination.RenameColumn("n", "a b"),
		"merged by that key": destination.DropColumn("id"), "a cursor is on": destination.DropColumn("seq"),
		"another order": destination.ChangeType("seq", "long"), "partitioned by day(at)": destination.RenameColumn("at", "ts"),
		"holds the partition": destination.DropColumn("at_day"), "loads fill": destination.RenameColumn("_dlt_id", "x"),
		"--drop-constraint": destination.RenameColumn("n", "m"), "spelling": destination.SetProperty("delta.enableChangeFeed", "true"),
		"true or false": destination.SetProperty("delta.appendOnly", "yes"), "no property": destination.UnsetProperty("x"),
		"cannot be changed": destination.SetProperty("silt.parentTable", "x"), "no constraint": destination.DropConstraint("x"),
		"no struct n": destination.AddColumn("n.x", "long"), "lowered": destination.SetProperty("delta.minWriterVersion", "1"), "no column": destination.ClusterBy("nope"),
	} {
		refused(l, pipeline.ErrConfig, words, func() error { return laketest.ErrorOf(l.Table("t").Alter(t.Context(), change)) })
	}
	for words, change := range map[string]destination.Option{
		"2.5": destination.ChangeType("w", "long"), "n = 10": destination.AddConstraint("small", "n < 10"), `"01"`: destination.ChangeType("id", "long"),
		"empty value": destination.PartitionBy("v"), "n = 9": destination.SetProperty("delta.constraints.large", "n > 9"), "apart": destination.RenameColumn("w", "v"),
	} {
		for _, dryRun := range []destination.Option{{}, destination.DryRun()} {
			refused(l, pipeline.ErrSchema, words, func() error { return laketest.ErrorOf(l.Table("t").Alter(t.Context(), change, dryRun)) })
		}
	}
	if r := alter(l, "t", destination.ChangeType("n", "bigint"), destination.PartitionBy("day(at)")); r.Changed || r.Version != 0 {
		t.Fatalf("got %+v", r)
	}
}

func TestLoadsCarryOnAfterAnAlter(t *testing.T) {
	for _, mapping := range []string{"none", "name"} {
		l := laketest.New(t, laketest.Properties(`{"delta.columnMapping.mode":"`+mapping+`"}`))
		hints := append(laketest.Upsert("id"), pipeline.Setting("incremental_key", "at"))
		l.Load(`{"id":1,"at":1,"v":"5","items":[{"n":"1"}]} {"id":2,"at":2,"v":"6","items":[{"n":"2"}]}`, hints...)
		alter(l, "t", destination.RenameColumn("id", "key"), destination.RenameColumn("at", "seq"), destination.ChangeType("at", "decimal(9,1)"),
			destination.ChangeType("v", "int"), destination.PartitionBy("v"))
		alter(l, "t__items", destination.RenameColumn("n", "count"), destination.ChangeType("n", "long"))
		l.Load(`{"id":9,"at":1,"v":"0"} {"id":1,"at":3,"v":"7","items":[{"n":"3"}]}`, hints...)
		l.Load(`{"key":9,"seq":2,"v":"0"} {"key":2,"seq":4,"v":8,"items":[{"count":4}]}`, append(laketest.Upsert("key"), pipeline.Setting("incremental_key", "seq"))...)
		wantColumns(l, "t", "key:long seq:decimal(9,1) v:integer")
		l.Want("t", "key,seq,v", "1,3.0,7 2,4.0,8")
		l.Want("t__items", "count", "3 4")
		l.Refuse(pipeline.ErrConfig, "silt alter t --partition 'bucket(4, key)'", `{"key":1}`, pipeline.PartitionBy("bucket(4, key)"))
		if _, err := l.Try(`{"key":3,"v":1,"at":8,"seq":9}`); err == nil {
			t.Fatalf("a row with both names was loaded: %v", l.Rows("t"))
		}
		l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(0))))
		l.Want("t", "id,at,v", "1,1,5 2,2,6")
		wantColumns(l, "t__items", "n:string")
	}
}

func TestALoadThatBeganBeforeAnAlterFollowsIt(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{{pipeline.ClusterBy("id")}, laketest.Upsert("id")} {
		l := laketest.New(t)
		l.Load(`{"id":1,"v":"1","secret":"s","at":"2024-01-01T00:00:00Z"}`, append(hints, pipeline.PartitionBy("day(at)"))...)
		var once sync.Once
		bucket := memstore.Intercept(l.Bucket, func(op, name string, do func() error) error {
			if op == "create" {
				once.Do(func() {
					alter(l, "t", destination.RenameColumn("id", "key"), destination.ChangeType("v", "long"), destination.DropColumn("secret"), destination.PartitionBy("v"))
				})
			}
			return do()
		})
		laketest.On(t, bucket).Load(`{"id":2,"v":"2"}`, hints...)
		wantColumns(l, "t", "key:long v:long at:timestamp")
		l.Want("t", "key,v", "1,1 2,2")
	}
}
