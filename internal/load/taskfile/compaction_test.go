package taskfile_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

// scattered loads a grid of x and y in twelve parts, each of which spans all of it.
func scattered(t *testing.T, hints ...pipeline.Hint) (l laketest.Lake, rows []string) {
	l = laketest.New(t, pipeline.DestinationSetting("auto_maintain", "false"), laketest.Properties(`{"delta.enableDeletionVectors": true, "delta.enableRowTracking": true}`))
	for part := range 12 {
		l.Load(lines(300, func(i int) string {
			n := (i*12 + part) * 7 % 3600
			return fmt.Sprintf(`{"x":%d,"y":%d,"p":%d}`, n%60, n/60, n%3)
		}), hints...)
	}
	l.Must(laketest.ErrorOf(l.Table("t").Delete(t.Context(), destination.Where("x = 7 and y < 9"))))
	return l, laketest.Project(l.Rows("t"), "x,y,p")
}

func planCompaction(l laketest.Lake, how pipeline.Compaction) []pipeline.Task {
	l.Helper()
	tasks, err := l.PlanCompaction(l.Context(), "t", shares, how)
	l.Must(err)
	return tasks
}

func TestCompactionAsTasks(t *testing.T) {
	for name, c := range map[string]struct {
		partition []string
		how       pipeline.Compaction
		tasks     int
	}{
		"partitions":       {[]string{"p"}, pipeline.Compaction{}, 3},
		"some partitions":  {[]string{"p"}, pipeline.Compaction{Where: "p > 0"}, 2},
		"too little":       {nil, pipeline.Compaction{}, 1},
		"runs of files":    {nil, pipeline.Compaction{TargetSize: 12_000}, shares},
		"one column":       {nil, pipeline.Compaction{TargetSize: 12_000, ZOrder: []string{"x"}}, shares},
		"slices of a cube": {nil, pipeline.Compaction{TargetSize: 12_000, ZOrder: []string{"x", "y"}}, shares},
	} {
		t.Run(name, func(t *testing.T) {
			l, rows := scattered(t, pipeline.PartitionBy(c.partition...))
			tasks, version := planCompaction(l, c.how), l.Snapshot("t").Version()
			results := l.StageAll(nil, append(tasks, tasks[0])...)
			slices.Reverse(results)
			if done := commit(l, results).Tables[0]; len(tasks) != c.tasks || done.Version != version+1 || done.FilesRemoved < 8 {
				t.Fatalf("%d tasks gave %+v", len(tasks), done)
			}
			if again := commit(l, results); again.Tables[0].Committed || again.Warnings != nil {
				t.Errorf("a repeat gave %+v", again)
			}
			l.Same("the rows", laketest.Project(l.Rows("t"), "x,y,p"), rows)
			if l.WantSound("t"); c.how.ZOrder == nil {
				return
			}
			condition, err := expr.Parse("x = 3")
			l.Must(err)
			found, err := scan.Table{Metadata: l.Snapshot("t").Metadata()}.Files(t.Context(), l.Snapshot("t"), condition)
			if l.Must(err); 3*len(found) > 2*len(l.LiveFiles("t")) {
				t.Errorf("one value lies in %d of %d files", len(found), len(l.LiveFiles("t")))
			}
			if commit(l, l.StageAll(nil, planCompaction(l, c.how)...)).Tables[0].Committed {
				t.Error("the table was sorted again")
			}
		})
	}
}

func TestCompactionBesideOtherWriters(t *testing.T) {
	l, _ := scattered(t, pipeline.PartitionBy("p"))
	results := l.StageAll(nil, planCompaction(l, pipeline.Compaction{})...)
	refuseCommit(l, pipeline.ErrData, "no result for task 1", results[1:])
	refuseCommit(l, pipeline.ErrData, "not those of a compaction", append(results, pipeline.Result(strings.Replace(string(results[0]), `"outputs":[[{"path":"`, `"outputs":[[{"path":"../`, 1))))

	l.Load(`{"x":100,"y":100,"p":0,"z":1}`)
	l.Must(laketest.ErrorOf(l.Table("t").Delete(t.Context(), destination.Where("p = 1 and y = 30"))))
	rows := laketest.Project(l.Rows("t"), "x,y,p,z")
	_, err := l.Commit(t.Context(), slices.Values(results))
	again, ok := errors.AsType[*pipeline.RestageError](err)
	if !ok || len(again.Tasks) != 2 {
		t.Fatalf("got %v, want the two tasks whose files are still there", err)
	}
	done := commit(l, append(l.StageAll(nil, again.Tasks...), results...))
	if done.Tables[0].FilesAdded != 2 || len(done.Warnings) != 1 {
		t.Errorf("got %+v", done)
	}
	l.Same("the rows", laketest.Project(l.Rows("t"), "x,y,p,z"), rows)
}
