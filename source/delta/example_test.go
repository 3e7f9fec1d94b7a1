package delta_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/delta"
)

func ExampleResource() {
	ctx := context.Background()
	lake, err := os.MkdirTemp("", "lake")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(lake) }()
	p, err := pipeline.New("shop", pipeline.BucketURL(lake), pipeline.DatasetName("sales"))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := p.Run(ctx, pipeline.FromSlice("orders", []map[string]any{{"total": 5}, {"total": 500}})); err != nil {
		log.Fatal(err)
	}

	info, err := p.Run(ctx, delta.Resource("large_orders", lake, "query:SELECT total FROM sales.orders WHERE total > 100"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Loads[0].Tables[0].Inserted, "row copied")
	// Output: 1 row copied
}
