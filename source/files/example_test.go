package files_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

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
