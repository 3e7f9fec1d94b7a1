package sqldb_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

type shop struct {
	*testing.T
	*pipeline.Pipeline
	db   *sqlite3.Conn
	path string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newShop has the table t, with the numbers from 1 to 100 as i in the given expressions.
func newShop(t *testing.T, declared, values string) shop {
	s := shop{T: t, path: filepath.Join(t.TempDir(), "shop.db"), Pipeline: must(pipeline.New("test", pipeline.Store(memstore.New())))}
	s.db = must(sqlite3.Open(s.path))
	t.Cleanup(func() { _ = s.db.Close() })
	s.exec(fmt.Sprintf(`CREATE TABLE t (%s); WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 100)
		INSERT INTO t SELECT %s FROM c`, declared, values))
	return s
}

func (s shop) exec(sql string) {
	if err := s.db.Exec(sql); err != nil {
		s.Fatal(err)
	}
}

// spread loads the table as tasks, and runs between after the first.
func (s shop) spread(wantTasks int, between string, hints ...pipeline.Hint) {
	s.Helper()
	r := sqldb.Resource("t", "sqlite:///"+s.path, "", hints...)
	var results []pipeline.Result
	for _, task := range must(s.Plan(s.Context(), r, 4)) {
		results = append(results, must(s.Stage(s.Context(), r, task)))
		s.exec(between)
		between = ""
	}
	if len(results) != wantTasks || strings.Contains(fmt.Sprint(results), s.path) {
		s.Fatalf("want %d tasks without the URL, got %v", wantTasks, results)
	}
	must(s.Commit(s.Context(), slices.Values(results)))
}

func (s shop) wantEachOnce(rows int) {
	s.Helper()
	var got []int64
	for b, err := range must(must(s.Table(s.Context(), "t")).Scan(s.Context())).Batches {
		got = append(got, columns.Values[int64](columns.Named(must(b, err), "n"))...)
	}
	if slices.Sort(got); len(got) != rows || len(slices.Compact(slices.Clone(got))) != rows {
		s.Fatalf("want %d different rows, got %v", rows, got)
	}
}

func TestRangesHoldEachRowOnce(t *testing.T) {
	for declared, values := range map[string]string{
		"k INTEGER PRIMARY KEY, n INT":          "i * i * i, i",
		"k TEXT PRIMARY KEY, n INT":             "char(64 + i, 39, 233), i",
		"k DATETIME PRIMARY KEY, n INT":         "datetime(1700000000 + i * 1000, 'unixepoch'), i",
		"k DECIMAL(10,2) PRIMARY KEY, n INT":    "i / 4.0, i",
		"k INT, n INT":                          "CASE WHEN i % 3 > 0 THEN i % 20 END, i",
		"k DATE, n INT, PRIMARY KEY (k, n ASC)": "date(1700000000 + i * 20000, 'unixepoch'), i",
	} {
		t.Run(declared, func(t *testing.T) {
			s := newShop(t, declared, values)
			s.spread(4, "")
			s.wantEachOnce(100)
		})
	}
}

func TestCursorSkipsNoRowThatCameBetweenTasks(t *testing.T) {
	s := newShop(t, "k INTEGER PRIMARY KEY, n INT, at INT", "i, i, i / 10")
	// The first task is too early for one row, and the last sees a later one.
	s.spread(4, "INSERT INTO t VALUES (-1, 101, 11), (-2, 102, 10), (1000, 103, 12)", pipeline.Incremental("at"))
	s.spread(4, "", pipeline.Incremental("at"))
	s.wantEachOnce(103)
	s.spread(1, "", pipeline.Incremental("at"))
	s.wantEachOnce(103)
}

func TestWhatMustApplyOnceIsOneTask(t *testing.T) {
	s := newShop(t, "n INT", "i")
	s.spread(1, "", pipeline.Setting("sql_limit", "10"))
	s.wantEachOnce(10)
	s.spread(1, "", pipeline.Replace(), pipeline.Setting("pre_actions", "INSERT INTO t VALUES (0)"))
	s.wantEachOnce(101)
	s.exec("DELETE FROM t")
	s.spread(1, "", pipeline.Replace())
	s.wantEachOnce(0)
}

func TestADryRunLeavesOutPreActions(t *testing.T) {
	s := newShop(t, "n INT", "i")
	r := sqldb.Resource("t", "sqlite:///"+s.path, "", pipeline.Setting("pre_actions", "DELETE FROM t"))
	if l := must(s.DryRun(t.Context(), r, 0)).Loads[0]; l.Tables[0].Inserted != 100 || len(l.Warnings) != 1 {
		t.Errorf("got %+v", l)
	}
}
