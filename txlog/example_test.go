package txlog_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// This creates a table of a Parquet file that something else has written.
func ExampleLog_Commit() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "table")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()

	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	metadata, err := txlog.PrepareMetadata(txlog.Metadata{Schema: schema})
	if err != nil {
		log.Fatal(err)
	}
	snapshot, err := txlog.Open(storage.Local(folder)).Commit(ctx, nil, txlog.Transaction{
		Operation: "WRITE", Metadata: &metadata, Adds: []txlog.File{{Path: "part-0.parquet", Size: 512}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for file, err := range snapshot.Files(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("version", snapshot.Version(), "has", file.Name())
	}
	// Output: version 0 has part-0.parquet
}
