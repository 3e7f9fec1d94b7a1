package destination_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/pipeline"
)

// threeLoads returns a table with one row in each of three files, and a function that removes it.
func threeLoads(ctx context.Context) (*destination.Table, func()) {
	folder, err := os.MkdirTemp("", "lake")
	if err != nil {
		log.Fatal(err)
	}
	p, err := pipeline.New("shop", pipeline.BucketURL(folder))
	if err != nil {
		log.Fatal(err)
	}
	for id := range 3 {
		if _, err := p.Run(ctx, pipeline.FromSlice("orders", []map[string]any{{"id": id}})); err != nil {
			log.Fatal(err)
		}
	}
	table, err := p.Table(ctx, "orders")
	if err != nil {
		log.Fatal(err)
	}
	return table, func() { _ = os.RemoveAll(folder) }
}

func ExampleTable_Scan() {
	ctx := context.Background()
	orders, remove := threeLoads(ctx)
	defer remove()

	rows, err := orders.Scan(ctx, destination.AtVersion(1), destination.Columns("id"), destination.Where("id > 0"))
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range rows.Batches {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Column(0))
	}
	// Output: [1]
}

func ExampleTable_Compact() {
	ctx := context.Background()
	orders, remove := threeLoads(ctx)
	defer remove()

	result, err := orders.Compact(ctx, destination.TargetSize(64<<20))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.FilesBefore, "files became", result.FilesAfter)
	// Output: 3 files became 1
}

func ExampleTable_Restore() {
	ctx := context.Background()
	orders, remove := threeLoads(ctx)
	defer remove()

	if _, err := orders.Restore(ctx, destination.AtVersion(0)); err != nil {
		log.Fatal(err)
	}
	now, err := orders.Describe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("version %d has %d row\n", now.Version, now.Rows)
	// Output: version 3 has 1 row
}
