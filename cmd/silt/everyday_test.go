package main

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestVacuumReachesAwkwardPartitionsByAnyPath(t *testing.T) {
	for _, absolute := range []bool{false, true} {
		f := newFolder(t)
		f.write("t.jsonl", `{"id":1,"_group":"a b","at":"2024-01-01T10:00:00.5Z"} {"id":2,"_group":"a~b%20","at":"2024-01-02T10:00:00Z"}`)
		f.silt("load t.jsonl --partition _group,at", 0)
		f.silt("load t.jsonl -w replace", 0)
		table := "./lake/../lake/silt_dataset/t"
		if absolute {
			table, _ = filepath.Abs(table)
		}
		f.silt("vacuum "+table+" --retain 0h --force", 0, "deleted 2 files")
		left := 0
		err := filepath.WalkDir(table, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".parquet") {
				left++
			}
			return err
		})
		if err != nil || left != 2 {
			t.Errorf("%s: %d files are left, %v", table, left, err)
		}
		f.silt("verify t", 0)
	}
}

func TestConfigurationAsWindowsSavesIt(t *testing.T) {
	const config = "[resources.t]\r\nsource = 'files'\r\npath = 't.csv'\r\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(config, ""), "\x00") + "\x00"
	for _, text := range []string{"\ufeff" + config, utf16} {
		f := newFolder(t)
		f.write("t.csv", "a\n1\n")
		f.write("config.toml", text)
		f.silt("run", 0, "1 row inserted")
	}
}

func TestPartitioningByEveryColumnIsRefused(t *testing.T) {
	f := newFolder(t)
	if err := parquet.WriteFile("t.parquet", []struct{ A int64 }{{1}, {2}}); err != nil {
		t.Fatal(err)
	}
	f.silt("load t.parquet --partition a", 2, "every column is a partition column")
}
