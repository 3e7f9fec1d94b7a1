package merge_test

import (
	"context"
	"fmt"
	"iter"
	"log"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/merge"
)

func ExampleMatch() {
	withIDs := func(values ...int64) arrow.RecordBatch {
		ids := array.NewInt64Builder(memory.DefaultAllocator)
		ids.AppendValues(values, nil)
		schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: ids.Type()}}, nil)
		return array.NewRecordBatch(schema, []arrow.Array{ids.NewArray()}, int64(len(values)))
	}
	load := func([]string) iter.Seq2[arrow.RecordBatch, error] {
		return func(yield func(arrow.RecordBatch, error) bool) { yield(withIDs(30, 40), nil) }
	}
	table := func(s merge.Search) error { return s.Visit(0, 0, withIDs(10, 20, 30), []int32{0, 1, 2}) }

	spec := merge.Spec{Strategy: merge.Upsert, PrimaryKey: []string{"id"}}
	decision, err := merge.Match(context.Background(), spec, load, table, 64<<20)
	if err != nil {
		log.Fatal(err)
	}
	inserts, updates := decision.Counts()
	hits, _ := decision.Hits(0)
	fmt.Printf("%d insert, %d update; the rows %v leave file 0\n", inserts, updates, hits.Updated.ToArray())
	// Output: 1 insert, 1 update; the rows [2] leave file 0
}
