package files_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

func ExampleResource() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	p, err := pipeline.New("shop", pipeline.BucketURL(filepath.Join(folder, "lake")))
	if err != nil {
		log.Fatal(err)
	}

	visits := files.Resource("visits", filepath.Join(folder, "*.csv"))
	for _, day := range []string{"monday", "tuesday"} {
		if err := os.WriteFile(filepath.Join(folder, day+".csv"), []byte("page,views\nhome,3\nhelp,1\n"), 0o600); err != nil {
			log.Fatal(err)
		}
		info, err := p.Run(context.Background(), visits)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(day, "brought", info.Loads[0].Tables[0].Inserted, "rows")
	}
	// Output:
	// monday brought 2 rows
	// tuesday brought 2 rows
}

// The tasks could be staged on any machines, in any order.
func ExampleResource_tasks() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	for _, name := range []string{"a.jsonl", "b.jsonl"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(`{"page": "home"}`), 0o600); err != nil {
			log.Fatal(err)
		}
	}
	p, err := pipeline.New("shop", pipeline.BucketURL(filepath.Join(folder, "lake")))
	if err != nil {
		log.Fatal(err)
	}

	visits := files.Resource("visits", filepath.Join(folder, "*.jsonl"))
	tasks, err := p.Plan(ctx, visits, 2)
	if err != nil {
		log.Fatal(err)
	}
	results := make([]pipeline.Result, len(tasks))
	for i, task := range tasks {
		if results[i], err = p.Stage(ctx, visits, task); err != nil {
			log.Fatal(err)
		}
	}
	info, err := p.Commit(ctx, slices.Values(results))
	if err != nil {
		log.Fatal(err)
	}
	table := info.Loads[0].Tables[0]
	fmt.Printf("%d tasks brought %d rows in version %d\n", len(tasks), table.Inserted, table.Version)
	// Output: 2 tasks brought 2 rows in version 0
}
