package scaffold

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/ncruces/go-sqlite3"

	declared "github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/source/sqlread"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rowsIn(t *testing.T, table string) (rows int64) {
	for b, err := range must(must(must(pipeline.New("silt")).Table(t.Context(), table)).Scan(t.Context())).Batches {
		rows += must(b, err).NumRows()
	}
	return rows
}

func TestProjectsRunAndDoubleNothing(t *testing.T) {
	for source, table := range map[string]string{filesKind: "events", sqlread.Kind: "orders"} {
		t.Run(source, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(Write(t.Context(), Options{Source: source}))
			for range 2 {
				must(pipeline.Run(t.Context(), must(declared.Resources(t.Context(), must(config.LoadProject("", nil, nil)), nil))))
				if rows := rowsIn(t, table); rows != 3 {
					t.Errorf("%s has %d rows", table, rows)
				}
			}
			if mode := must(os.Stat(".dlt/secrets.toml")).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
				t.Errorf("secrets.toml has the mode %v", mode)
			}
			if _, err := Write(t.Context(), Options{Source: source}); !errors.Is(err, pipeline.ErrConfig) {
				t.Errorf("a second init gives %v", err)
			}
		})
	}
}

func TestAProjectSeesDeletes(t *testing.T) {
	for url, want := range map[string]map[string]int64{"": {"customers": 1, "orders": 1}, "sqlite:///sample.db": {"customers": 1, "orders": 1, "loose": 2}} {
		t.Chdir(t.TempDir())
		if url == "" {
			must(Write(t.Context(), Options{Source: sqlread.Kind}))
		} else {
			must(0, fillDatabase("sample.db"))
		}
		db := must(sqlite3.Open("sample.db"))
		must(0, db.Exec("CREATE TABLE loose (id INT); INSERT INTO loose VALUES (1), (2), (2)"))
		if url != "" {
			must(Write(t.Context(), Options{Source: sqlread.Kind, URL: url}))
		}
		for range 2 {
			must(pipeline.Run(t.Context(), must(declared.Resources(t.Context(), must(config.LoadProject("", nil, nil)), nil))))
			must(0, db.Exec("DELETE FROM customers WHERE id = 1; DELETE FROM orders WHERE id < 3; DELETE FROM loose WHERE id = 1"))
		}
		must(0, db.Close())
		for table, rows := range want {
			if got := rowsIn(t, table); got != rows {
				t.Errorf("%s has %d rows, want %d", table, got, rows)
			}
		}
	}
}

func TestAnExistingGitignoreIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.WriteFile(".gitignore", []byte("mine\n"), 0o644))
	must(Write(t.Context(), Options{Source: filesKind}))
	if string(must(os.ReadFile(".gitignore"))) != "mine\n" || string(must(os.ReadFile(".dlt/.gitignore"))) != "secrets.toml\n" {
		t.Error("the secrets are not ignored, or the user's file has changed")
	}
}

func TestTheSampleLoadsThroughTheSDK(t *testing.T) {
	t.Chdir(t.TempDir())
	must(Write(t.Context(), Options{Source: sqlread.Kind}))
	r := sqldb.Resource("copy", "sqlite:///sample.db", "orders", pipeline.Incremental("updated_at"), pipeline.Setting("sql_limit", "2"))
	for _, want := range []int64{2, 3, 3} {
		must(pipeline.Run(t.Context(), r))
		if rows := rowsIn(t, "copy"); rows != want {
			t.Errorf("got %d rows, want %d", rows, want)
		}
	}
}
