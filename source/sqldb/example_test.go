package sqldb_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

func ExampleResource() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "shop.db")
	db, err := sqlite3.Open(path)
	if err == nil {
		err = errors.Join(db.Exec(`CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1), (2)`), db.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
	p, err := pipeline.New("shop", pipeline.BucketURL(filepath.Join(folder, "lake")))
	if err != nil {
		log.Fatal(err)
	}

	users := sqldb.Resource("users", "sqlite:///"+path, "users", pipeline.Incremental("id"))
	for range 2 {
		info, err := p.Run(context.Background(), users)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.Loads[0].Tables[0].Inserted, "new rows")
	}
	// Output:
	// 2 new rows
	// 0 new rows
}
