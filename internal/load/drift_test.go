package load_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

var (
	intType   = arrow.PrimitiveTypes.Int32
	longType  = arrow.PrimitiveTypes.Int64
	floatType = arrow.PrimitiveTypes.Float32
	wideFloat = arrow.PrimitiveTypes.Float64
)

// keyed is a batch of the columns id and v.
func keyed(id, v arrow.DataType, rows string) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: id, Nullable: true}, {Name: "v", Type: v, Nullable: true}}, nil)
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+rows+"]"))
	if err != nil {
		panic(err)
	}
	return b
}

func tryTyped(l laketest.Lake, hints []pipeline.Hint, batches ...arrow.RecordBatch) (pipeline.Load, error) {
	info, err := l.Run(l.Context(), pipeline.FromArrow("t", func(yield func(arrow.RecordBatch, error) bool) {
		for _, b := range batches {
			if !yield(b, nil) {
				return
			}
		}
	}), hints...)
	return info.Loads[0], err
}

func loadTyped(l laketest.Lake, hints []pipeline.Hint, batches ...arrow.RecordBatch) pipeline.Load {
	l.Helper()
	result, err := tryTyped(l, hints, batches...)
	l.Must(err)
	return result
}

func wantTypes(l laketest.Lake, want string) {
	l.Helper()
	schema := l.Snapshot("t").Metadata().Schema
	if got := deltaschema.TypeName(schema.Field(0).Type) + " " + deltaschema.TypeName(schema.Field(1).Type); got != want {
		l.Fatalf("got the types %s, want %s", got, want)
	}
}

func TestColumnsWidenOnlyWhenAValueNeedsIt(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{nil, laketest.Upsert("id"), {pipeline.Merge(pipeline.InsertOnly), pipeline.PrimaryKey("id")}, {pipeline.Merge(pipeline.SCD2)}} {
		l := laketest.New(t)
		loadTyped(l, hints, keyed(intType, floatType, `{"id":1,"v":0.5}`))
		second := `{"id":2,"v":1.5}`
		loadTyped(l, hints, keyed(longType, wideFloat, second))
		wantTypes(l, "integer float")
		result := loadTyped(l, hints, keyed(intType, floatType, `{"id":3,"v":2.5}`), keyed(longType, wideFloat, `{"id":5000000000,"v":3.5}`), keyed(intType, floatType, `{"id":4}`))
		wantTypes(l, "long float")
		l.Want("t", "id,v", "1,0.5 2,1.5 3,2.5 4,- 5000000000,3.5")
		l.WantSound("t")
		if want := []pipeline.ColumnChange{{Table: "t", Column: "id", Kind: "widened", From: "integer", To: "long"}}; !slices.Equal(result.ColumnChanges, want) {
			t.Fatalf("got %v", result.ColumnChanges)
		}
	}
}

func TestWhatCannotWiden(t *testing.T) {
	l := laketest.New(t)
	loadTyped(l, nil, keyed(longType, intType, `{"id":1,"v":1}`))
	if _, err := tryTyped(l, nil, keyed(wideFloat, intType, `{"id":1.5}`)); !errors.Is(err, pipeline.ErrSchema) || !strings.Contains(err.Error(), "--refresh") {
		t.Fatalf("a fraction among longs gave %v", err)
	}
	l.Load(`{"id":2,"v":1.5} {"id":3,"v":5000000000}`)
	l.Want("t", "id,v,v__v_double", "1,1,- 2,-,1.5 3,5000000000,-")
}

func TestHintsAndRejectsWhileWidening(t *testing.T) {
	l := laketest.New(t)
	loadTyped(l, nil, keyed(arrow.PrimitiveTypes.Int16, intType, `{"id":1,"v":1}`))
	hints := []pipeline.Hint{pipeline.TypeHint("id", "int"), pipeline.Setting("on_bad_row", "reject")}
	result := loadTyped(l, hints, keyed(longType, longType, `{"id":70000,"v":5000000000},{"id":5000000000,"v":3}`))
	wantTypes(l, "integer long")
	if l.Want("t", "id,v", "1,1 70000,5000000000"); result.RejectedRows != 1 {
		t.Fatalf("got %d rejects", result.RejectedRows)
	}
}

func TestWideningSurvivesACrash(t *testing.T) {
	for n := int64(0); ; n++ {
		bucket := memstore.New()
		l := laketest.On(t, laketest.Stale(bucket))
		hints := append(laketest.Upsert("id"), pipeline.LoadKey("wide"))
		loadTyped(l, nil, keyed(intType, intType, `{"id":1,"v":1}`))
		loadTyped(l, nil, keyed(intType, intType, `{"id":2,"v":2}`))
		wide := keyed(longType, longType, `{"id":2,"v":5000000000}`)
		var fired atomic.Bool
		_, _ = tryTyped(laketest.On(t, memstore.Intercept(bucket, laketest.Crash.At(n, &fired))), hints, wide)
		loadTyped(l, hints, wide)
		wantTypes(l, "integer long")
		if l.Want("t", "id,v", "1,1 2,5000000000"); !fired.Load() {
			return
		}
	}
}

func TestWritersWidenSideBySide(t *testing.T) {
	l := laketest.New(t)
	loadTyped(l, nil, keyed(intType, intType, `{"id":0,"v":0}`))
	var writers errgroup.Group
	for i, v := range []int64{1, 5000000000, 3, 6000000000} {
		writers.Go(func() error {
			return laketest.ErrorOf(tryTyped(laketest.On(t, l.Bucket), nil, keyed(intType, longType, fmt.Sprintf(`{"id":%d,"v":%d}`, i+1, v))))
		})
	}
	l.Must(writers.Wait())
	l.Want("t", "id,v", "0,0 1,1 2,5000000000 3,3 4,6000000000")
}

func TestSettingsThatATableDoesNotTake(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"id":1}`)
	result := laketest.On(t, l.Bucket, laketest.Properties(`{"delta.enableChangeDataFeed": true, "delta.appendOnly": false}`)).Load(`{"id":2}`, pipeline.TypeHint("id", "text"))
	if w := result.Warnings; len(w) != 2 || !strings.Contains(w[0], `"id" is long`) || !strings.Contains(w[1], "delta.enableChangeDataFeed") {
		t.Fatalf("got %q", w)
	}
}

func TestCursorFollowsWiderTypes(t *testing.T) {
	l, hints := laketest.New(t), []pipeline.Hint{pipeline.Incremental("id")}
	tenths, hundredths := &arrow.Decimal128Type{Precision: 4, Scale: 1}, &arrow.Decimal128Type{Precision: 6, Scale: 2}
	one := arrow.Field{Name: "a", Type: longType, Nullable: true}
	before, after := arrow.StructOf(one), arrow.StructOf(one, arrow.Field{Name: "b", Type: longType, Nullable: true})
	loadTyped(l, hints, keyed(tenths, before, `{"id":"5.0","v":{"a":1}}`))
	result := loadTyped(l, hints, keyed(tenths, before, `{"id":"7.0"}`), keyed(hundredths, after, `{"id":"1.25"},{"id":"5.00","v":{"a":1,"b":2}},{"id":"6.25"}`))
	loadTyped(l, hints, keyed(hundredths, after, `{"id":"6.50"},{"id":"7.00"},{"id":"7.25"}`))
	l.Want("t", "id", "5.00 6.25 7.00 7.25")
	if notes := strings.Join(result.Warnings, " "); !strings.Contains(notes, "(v.b) added to t; older rows") {
		t.Fatalf("got %s", notes)
	}
}
