package files_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/storage"
)

// changedTable makes a partitioned table on disk whose files hold a row that is gone, and returns its folder.
func changedTable(t *testing.T) (laketest.Lake, string) {
	dir := t.TempDir()
	from := laketest.On(t, storage.Local(dir), laketest.Properties(`{"delta.enableDeletionVectors": "true"}`))
	hints := append(laketest.Upsert("id"), pipeline.Setting("partition", "day"))
	from.Load(`{"id":1,"day":"01","v":"old"} {"id":2,"day":"01","v":"kept"} {"id":3,"day":"02","v":"kept"}`, hints...)
	from.Load(`{"id":1,"day":"01","v":"new"}`, hints...)
	logs, _ := filepath.Glob(dir + "/*/*/_delta_log")
	return from, filepath.Dir(logs[len(logs)-1])
}

func TestADeltaFolderIsOneFile(t *testing.T) {
	from, table := changedTable(t)
	for _, path := range []string{table, table + "/**/*.parquet", table + "/day=*/*", table + "*/**"} {
		to := laketest.New(t)
		for range 2 {
			to.Must(laketest.ErrorOf(to.Run(t.Context(), files.Resource("t", path))))
			to.Same(path, laketest.Project(to.Rows("t"), "id day v"), laketest.Project(from.Rows(filepath.Base(table)), "id day v"))
		}
	}
	to := laketest.New(t)
	for version := range 2 {
		from.Load(fmt.Sprintf(`{"id":%d,"day":"03"}`, 4+version), laketest.Upsert("id")...)
		to.Must(laketest.ErrorOf(to.Run(t.Context(), files.Resource("t", table), laketest.Upsert("id")...)))
		if rows := to.Rows("t"); len(rows) != 4+version {
			t.Errorf("a merge does not follow the table: %v", rows)
		}
	}
}

func TestFilesOfATableAreNotTakenForItsRows(t *testing.T) {
	_, table := changedTable(t)
	to, iceberg := laketest.New(t), t.TempDir()
	refuse := func(path, words string) {
		if _, err := to.Run(t.Context(), files.Resource("t", path)); !errors.Is(err, pipeline.ErrConfig) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, part := range []string{"/day=01", "/day=01/*.parquet", "/*1/*"} {
		refuse(table+part, "only some files")
	}
	for _, name := range []string{"/metadata/v1.metadata.json", "/data/a.parquet"} {
		to.Must(errors.Join(os.Mkdir(filepath.Dir(iceberg+name), 0o777), os.WriteFile(iceberg+name, nil, 0o666)))
	}
	refuse(iceberg, `source = "iceberg"`)
	data, _ := filepath.Glob(table + "/day=02/*.parquet")
	info, err := to.Run(t.Context(), files.Resource("t", data[0]))
	if err != nil || !strings.Contains(info.String(), "with any deleted rows") {
		t.Error(info, err)
	}
	refuse(table, "--refresh")
}
