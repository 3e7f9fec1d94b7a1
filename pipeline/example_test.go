package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/pipeline"
)

// inScratchFolder returns a pipeline whose bucket is a new folder, and a function that removes it.
func inScratchFolder() (*pipeline.Pipeline, func()) {
	folder, err := os.MkdirTemp("", "lake")
	if err != nil {
		log.Fatal(err)
	}
	p, err := pipeline.New("shop", pipeline.BucketURL(folder))
	if err != nil {
		log.Fatal(err)
	}
	return p, func() { _ = os.RemoveAll(folder) }
}

func Example() {
	ctx := context.Background()
	p, remove := inScratchFolder()
	defer remove()

	type user struct {
		ID   int64  `json:"id"`
		Name string `json:"name"`
	}
	for _, users := range [][]user{{{1, "Ada"}, {2, "Ben"}}, {{2, "Benjamin"}, {3, "Cy"}}} {
		info, err := p.Run(ctx, pipeline.FromSlice("users", users), pipeline.Merge(pipeline.Upsert), pipeline.PrimaryKey("id"))
		if err != nil {
			log.Fatal(err)
		}
		table := info.Loads[0].Tables[0]
		fmt.Printf("version %d: %d inserted, %d updated\n", table.Version, table.Inserted, table.Updated)
	}
	// Output:
	// version 0: 2 inserted, 0 updated
	// version 1: 1 inserted, 1 updated
}

func ExampleCursor() {
	ctx := context.Background()
	p, remove := inScratchFolder()
	defer remove()

	type event struct {
		Sequence int64 `json:"sequence"`
	}
	var newest int64
	events := pipeline.NewResource("events", func(_ context.Context, state *pipeline.State) iter.Seq2[event, error] {
		return func(yield func(event, error) bool) {
			wanted, err := pipeline.Cursor[int64](state)
			if err != nil {
				yield(event{}, err)
				return
			}
			fmt.Println("asking from", *wanted.Start)
			for n := *wanted.Start; n <= newest; n++ {
				if !yield(event{n}, nil) {
					return
				}
			}
		}
	}, pipeline.Incremental("sequence"), pipeline.InitialValue(1))

	for _, newest = range []int64{3, 5} {
		info, err := p.Run(ctx, events)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.Loads[0].Tables[0].Inserted, "new rows")
	}
	// Output:
	// asking from 1
	// 3 new rows
	// asking from 3
	// 2 new rows
}

func ExampleFromArrow() {
	p, remove := inScratchFolder()
	defer remove()

	schema := arrow.NewSchema([]arrow.Field{{Name: "celsius", Type: arrow.PrimitiveTypes.Float32}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	readings := pipeline.FromArrow("readings", func(yield func(arrow.RecordBatch, error) bool) {
		builder.Field(0).(*array.Float32Builder).AppendValues([]float32{20.5, 21}, nil)
		yield(builder.NewRecordBatch(), nil)
	}, pipeline.Replace())

	// A hint given to Run wins over the resource's own.
	for range 2 {
		if _, err := p.Run(context.Background(), readings, pipeline.Append()); err != nil {
			log.Fatal(err)
		}
	}
	table, err := p.Table(context.Background(), "readings")
	if err != nil {
		log.Fatal(err)
	}
	description, err := table.Describe(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(description.Rows, "rows of", description.Columns[0].Type)
	// Output: 4 rows of float
}

func ExampleLoadKey() {
	p, remove := inScratchFolder()
	defer remove()

	rows := pipeline.FromSlice("sales", []map[string]any{{"total": 12.5}})
	for range 2 {
		info, err := p.Run(context.Background(), rows, pipeline.LoadKey("2024-05-17"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("repeated:", info.Loads[0].Repeated)
	}
	// Output:
	// repeated: false
	// repeated: true
}

func ExampleTypeHint() {
	p, remove := inScratchFolder()
	defer remove()

	rows := pipeline.FromSlice("prices", []map[string]any{{"amount": "free"}}, pipeline.TypeHint("amount", "decimal(10,2)"))
	_, err := p.Run(context.Background(), rows)
	fmt.Println(errors.Is(err, pipeline.ErrSchema))
	// Output: true
}

func ExamplePipeline_Query() {
	ctx := context.Background()
	p, remove := inScratchFolder()
	defer remove()

	sales := []map[string]any{{"region": "eu", "total": 5}, {"region": "us", "total": 2}, {"region": "eu", "total": 4}}
	if _, err := p.Run(ctx, pipeline.FromSlice("sales", sales)); err != nil {
		log.Fatal(err)
	}
	rows, err := p.Query(ctx, "SELECT region, sum(total) FROM shop_dataset.sales GROUP BY region ORDER BY region")
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range rows.Batches {
		if err != nil {
			log.Fatal(err)
		}
		for row := range int(batch.NumRows()) {
			fmt.Println(batch.Column(0).ValueStr(row), batch.Column(1).ValueStr(row))
		}
	}
	// Output:
	// eu 9
	// us 2
}
