package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"

	"github.com/silt/silt/storage"
)

// Of two writers that create one name, exactly one succeeds. Every commit rests on that.
func ExampleStore() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "store")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()

	store := storage.Local(folder)
	fmt.Println(store.Create(ctx, "locks/1", []byte("first")))
	fmt.Println(errors.Is(store.Create(ctx, "locks/1", []byte("second")), fs.ErrExist))
	// Output:
	// <nil>
	// true
}
