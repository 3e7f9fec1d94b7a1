package taskfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

// The files are too many for a commit to hold, so their list goes through the disk and then lies beside the record.
func TestALongListOfFiles(t *testing.T) {
	const rows = 4200
	d, start := newLanding(t), memstore.New()
	l := laketest.On(t, start, laketest.Properties(`{"delta.enableRowTracking": true}`))
	d.put("a.jsonl", `{"id": -1}`+"\n"+lines(rows-1, func(i int) string { return fmt.Sprintf(`{"id": %d, "p": "a b/%[1]d"}`, i) }))
	r := d.resource(pipeline.PartitionBy("p"))
	results := stage(l, r, plan(l, r, 3)...)
	wantAll := func(l laketest.Lake) {
		t.Helper()
		ids := map[int64]bool{}
		for _, f := range l.LiveFiles("t") {
			ids[*f.BaseRowID] = true
		}
		if left := l.Objects("d/t/_silt/staged/"); len(ids) != rows || len(left) > 0 {
			t.Fatalf("there are %d row ids, and %v is left", len(ids), left)
		}
		l.WantSound("t")
	}

	lacking := laketest.On(t, start.Clone(0))
	l.Must(lacking.Bucket.Delete(t.Context(), parquetFiles(l)[rows/2]))
	refuseCommit(lacking, nil, "and commit all results", results)

	crashed := laketest.On(t, laketest.Stale(start.Clone(0)))
	_, err := laketest.On(t, memstore.Intercept(crashed.Bucket, func(operation, name string, do func() error) error {
		if operation == "create" && strings.Contains(name, "_delta_log/") {
			return fs.ErrPermission
		}
		return do()
	})).Commit(t.Context(), slices.Values(results))
	if !errors.Is(err, pipeline.ErrCommitUnknown) || !commit(crashed, results).Repeated {
		t.Fatal(err)
	}
	wantAll(crashed)

	if done := commit(l, results).Tables[0]; done.Inserted != rows || done.FilesAdded != rows || done.BytesWritten == 0 {
		t.Errorf("got %+v", done)
	}
	l.Must(laketest.ErrorOf(l.Table("t").Vacuum(clock.With(t.Context(), func() time.Time { return time.Now().Add(200 * time.Hour) }))))
	wantAll(l)
}
