package load_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/storage"
)

func purge(l laketest.Lake, table string, opts ...destination.Option) destination.PurgeResult {
	l.Helper()
	r, err := l.Table(table).Purge(l.Context(), append(opts, destination.Force())...)
	l.Must(err)
	return r
}

// sideBySide runs subtests at once, however few the cores. A purge mostly waits.
func sideBySide(t *testing.T, n int, test func(t *testing.T, i int)) {
	t.Parallel()
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { t.Run(fmt.Sprint(i), func(t *testing.T) { test(t, i) }) })
	}
	all.Wait()
}

// plainText returns all that an object holds, decompressed.
func plainText(l laketest.Lake, name string) []byte {
	data, err := storage.ReadAll(l.Context(), l.Bucket, name)
	l.Must(err)
	text := append([]byte(name), data...)
	switch {
	case bytes.HasPrefix(data, []byte("PAR1")):
		file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
		l.Must(err)
		for _, group := range file.RowGroups() {
			for _, chunk := range group.ColumnChunks() {
				text = append(text, pageText(l, chunk)...)
			}
		}
	case strings.HasSuffix(name, ".zst"):
		r, err := zstd.NewReader(bytes.NewReader(data))
		l.Must(err)
		defer r.Close()
		data, err = io.ReadAll(r)
		l.Must(err)
		text = append(text, data...)
	}
	return text
}

// pageText includes dictionaries, which can hold a value that no row has.
func pageText(l laketest.Lake, chunk parquet.ColumnChunk) (text []byte) {
	pages := chunk.Pages()
	defer func() { l.Must(pages.Close()) }()
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return text
		}
		l.Must(err)
		if dictionary := page.Dictionary(); dictionary != nil {
			page = dictionary.Page()
		}
		values := page.Data()
		data, _ := values.Data()
		text = append(text, data...)
	}
}

// holders names the objects that hold a word, in their names or their content.
func holders(l laketest.Lake, word string) []string {
	return slices.DeleteFunc(l.Objects(""), func(name string) bool { return !bytes.Contains(plainText(l, name), []byte(word)) })
}

func TestAPurgeLeavesNoTrace(t *testing.T) {
	properties := []string{
		``, `,"delta.enableDeletionVectors":true,"delta.checkpointPolicy":"v2"`,
		`,"delta.enableDeletionVectors":true,"delta.columnMapping.mode":"name","delta.enableRowTracking":true,"delta.enableInCommitTimestamps":true`,
	}
	sideBySide(t, 2*len(properties), func(t *testing.T, i int) {
		l := laketest.New(t, laketest.Properties(`{"delta.enableChangeDataFeed":true,"delta.checkpointInterval":3`+properties[i/2]+`}`))
		hints := []pipeline.Hint{pipeline.Setting("incremental_key", "name"), pipeline.Setting("on_bad_row", "reject")}
		if hints = append(hints, pipeline.Setting("type_hints", "id=bigint")); i%2 == 1 {
			hints = append(append(hints, laketest.Upsert("id")...), pipeline.PartitionBy("city"))
		}
		l.Load(`{"id":1,"name":"a","city":"Bern","phone":"SECRET-phone","note":"SECRET-old"} {"id":2,"name":"b","city":"Bern"} {"id":"SECRET-reject"}
			{"id":3,"name":"c-SECRET","city":"SECRET-city","items":[{"tags":["SECRET-tag"]}]} {"id":4,"name":"b2","city":"Bern","items":[{"tags":["kept"]}]}`, hints...)
		for n := range 35 {
			l.Load(fmt.Sprintf(`{"id":%d,"name":"d%02d","city":"Bern"}`, 10+n, n), hints...)
		}
		// A load dies before it has recorded its files.
		dying := memstore.Intercept(l.Bucket, func(op, _ string, do func() error) error {
			if op == "create" || op == "delete" {
				return laketest.ErrInjected
			}
			return do()
		})
		if _, err := laketest.On(t, dying).Try(`{"id":5,"name":"e-SECRET","city":"Bern"}`, hints...); err == nil {
			t.Fatal("the load did not die")
		}
		deleteRows(l, "t", "name = 'c-SECRET' or id >= 10")
		updateRows(l, "t", set{"note": "'new'"}, "note = 'SECRET-old'")
		alter(l, "t", destination.DropColumn("phone"))
		l.Must(storage.Put(t.Context(), l.Bucket, "d/t/notes.txt", []byte("mine")))
		before := l.Objects("")
		if found := fmt.Sprint(holders(l, "SECRET")); !strings.Contains(found, "checkpoint") && !strings.Contains(found, "sidecar") || !strings.Contains(found, ".zst") {
			t.Fatalf("the search finds only %s", found)
		}
		planned, err := l.Table("t").Purge(t.Context())
		l.Must(err)
		if warnings := fmt.Sprint(planned.Warnings); !planned.DryRun || planned.Tables[0].LogFilesDeleted < 35 || !strings.Contains(warnings, "--rejects") || !strings.Contains(warnings, "notes.txt") {
			t.Fatalf("got %+v", planned)
		}
		l.Same("the bucket without Force", l.Objects(""), before)

		r := purge(l, []string{"t", "t__items", "t_rejects"}[i%3], destination.Rejects())
		l.Same("the objects that hold the value", holders(l, "SECRET"), nil)
		l.Same("the user's own file", holders(l, "mine"), []string{"d/t/notes.txt"})
		l.Want("t", "id,note", "1,new 2,- 4,-")
		l.Want("t__items__tags", "value", "kept")
		for _, table := range r.Tables {
			l.WantSound(table.Name)
			if _, err := l.Table(table.Name).Scan(t.Context(), destination.AtVersion(table.Version-1)); err == nil {
				t.Fatalf("%s can go back before %d", table.Name, table.Version)
			}
		}

		// The cursor stays, through folds of the journal and a restore to the purge.
		for n := range 35 {
			l.Load(fmt.Sprintf(`{"id":3,"name":"c-SECRET","city":"Bern"} {"id":%d,"name":"f%02d","city":"Bern"}`, 100+n, n), hints...)
		}
		if changes := l.Decode(l.Table("t").Changes(t.Context(), r.Tables[0].Version)); len(changes) != 35 {
			t.Fatalf("the feed has %v", changes)
		}
		l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(r.Tables[0].Version))))
		l.Load(`{"id":3,"name":"c-SECRET","city":"Bern"} {"id":44,"name":"d34","city":"Bern"} {"id":6,"name":"e","city":"Bern"}`, hints...)
		l.Want("t", "id", "1 2 4 6")
		l.Same("the objects that hold the value later", holders(l, "SECRET"), nil)
	})
}

// A writer stops before one of its requests, for as long as a delete and a purge take.
func TestAWriterThatSleepsThroughAPurge(t *testing.T) {
	const requests = 24
	sideBySide(t, 3*requests, func(t *testing.T, i int) {
		l := laketest.New(t, laketest.Properties(`{"delta.checkpointInterval":1}`))
		hints := [][]pipeline.Hint{nil, laketest.Upsert("id"), {pipeline.Setting("incremental_key", "id")}}[i/requests]
		l.Load(`{"id":1,"v":"SECRET"} {"id":2,"v":"b"}`, hints...)
		var count atomic.Int64
		var purged destination.PurgeResult
		sleepy := memstore.Intercept(l.Bucket, func(_, _ string, do func() error) error {
			if count.Add(1)-1 == int64(i%requests) {
				deleteRows(l, "t", "id = 1")
				purged = purge(l, "t")
			}
			return do()
		})
		_, err := laketest.On(t, sleepy).Try(`{"id":3,"v":"c"}`, hints...)
		if purged.Tables == nil {
			l.Must(err)
			return
		}
		if errors.Is(err, pipeline.ErrConflict) {
			l.Want("t", "id", "2")
			l.Load(`{"id":3,"v":"c"}`, hints...)
		} else if !errors.Is(err, pipeline.ErrCommitUnknown) {
			l.Must(err)
		}
		l.Want("t", "id", "2 3")
		l.WantSound("t")
		l.Same("the objects that hold the value", holders(l, "SECRET"), nil)
		if oldest := l.Objects("d/t/_delta_log/")[0]; !strings.Contains(oldest, fmt.Sprintf("%020d", purged.Tables[0].Version)) {
			t.Fatalf("%s has come back after %+v", oldest, purged)
		}
	})
}
