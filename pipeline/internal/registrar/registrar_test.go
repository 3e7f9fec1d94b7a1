package registrar_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/storage"
)

func TestMain(m *testing.M) { laketest.Main(m) }

// fake is a catalog that knows each entry as its columns, without silt's own.
type fake struct {
	*testing.T
	bucket storage.Store

	lock    sync.Mutex
	entries map[string]string
	last    catalog.Table
	config  catalog.Config
	calls   int
	// before, if set, runs ahead of each call, and may fail it.
	before func(context.Context, catalog.Table) error
}

func newFake(t *testing.T) *fake {
	f := &fake{T: t, bucket: memstore.New(), entries: map[string]string{}}
	for _, typ := range []string{"hive", "glue"} {
		catalog.Provide(typ, func(_ context.Context, c catalog.Config) (catalog.Catalog, error) {
			f.config = c
			return f, nil
		})
	}
	return f
}

func (f *fake) String() string { return "the fake" }

func (f *fake) HasDatabase(context.Context, string) (bool, error) { return true, nil }

func (f *fake) Register(ctx context.Context, t catalog.Table) (catalog.Outcome, error) {
	f.lock.Lock()
	before := f.before
	f.calls++
	f.lock.Unlock()
	if before != nil {
		if err := before(ctx, t); err != nil {
			return "", err
		}
	}
	var names []string
	for _, field := range t.Schema.Fields() {
		if !strings.HasPrefix(field.Name, "_dlt") {
			names = append(names, field.Name)
		}
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	f.entries[t.Database+"."+t.Name], f.last = strings.Join(names, ","), t
	return catalog.Created, nil
}

func (f *fake) set(before func(context.Context, catalog.Table) error) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.before = before
}

func down(context.Context, catalog.Table) error { return catalog.ErrUnavailable }

func hang(ctx context.Context, _ catalog.Table) error {
	<-ctx.Done()
	return ctx.Err()
}

// machine is a new process, which knows only what the bucket says.
func (f *fake) machine(opts ...pipeline.Option) laketest.Lake {
	return laketest.On(f.T, f.bucket, append([]pipeline.Option{setting(`{ type = "hive", uri = "x" }`)}, opts...)...)
}

func setting(text string) pipeline.Option { return pipeline.DestinationSetting("catalog", text) }

func (f *fake) want(entry, columns string) {
	f.Helper()
	f.lock.Lock()
	defer f.lock.Unlock()
	if got := f.entries[entry]; got != columns {
		f.Fatalf("%s has the columns %q, want %q; all: %v", entry, got, columns, f.entries)
	}
}

func (f *fake) wantNoCalls(during func()) {
	f.Helper()
	before := f.calls
	if during(); f.calls != before {
		f.Fatalf("the catalog had %d calls, want none", f.calls-before)
	}
}

func wantWarning(t *testing.T, l pipeline.Load, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(l.Warnings, "\n"), words) {
		t.Fatalf("the warnings %q lack %q", l.Warnings, words)
	}
}

func TestEntriesFollowTheirTables(t *testing.T) {
	f := newFake(t)
	hints := []pipeline.Hint{pipeline.RejectBadRows(), pipeline.Setting("type_hints", "id=bigint")}
	f.machine().Load(`{"id": 1, "tags": ["a"]} {"id": "bad"}`, hints...)
	if got := slices.Sorted(maps.Keys(f.entries)); fmt.Sprint(got) != "[d.t d.t__tags d.t_rejects]" {
		t.Fatal(got)
	}
	f.wantNoCalls(func() { f.machine().Load(`{"id": 2, "tags": ["b"]} {"id": "worse"}`, hints...) })
	f.machine().Load(`{"id": 3, "v": 1}`)
	f.want("d.t", "id,v")

	l := f.machine()
	table, err := l.Pipeline.Table(t.Context(), "t")
	l.Must(err)
	f.wantNoCalls(func() {
		l.Must(laketest.ErrorOf(table.Alter(t.Context(), destination.DropColumn("v"), destination.DryRun())))
		l.Must(laketest.ErrorOf(table.Alter(t.Context(), destination.Comment("no column changes"))))
	})
	l.Must(laketest.ErrorOf(table.Alter(t.Context(), destination.RenameColumn("v", "w"))))
	f.want("d.t", "id,w")
	l.Must(laketest.ErrorOf(table.Restore(t.Context(), destination.AtVersion(0))))
	f.want("d.t", "id")
	f.machine().Load(`{"other": 1}`, pipeline.Setting("refresh", "true"))
	f.want("d.t", "other")

	f.machine(setting(`{ type = "hive", uri = "x", database = "Second" }`)).Load(`{"other": 2}`)
	f.want("second.t", "other")
	f.wantNoCalls(func() { f.machine().Load(`{"other": 3}`) })
}

func TestTheNextRunCatchesUp(t *testing.T) {
	for name, next := range map[string]func(laketest.Lake){
		"without rows":     func(l laketest.Lake) { l.Load(``) },
		"as a repeat":      func(l laketest.Lake) { l.Load(`{"id": 1}`, pipeline.Setting("load_key", "k")) },
		"of another table": func(l laketest.Lake) { l.Load(`{"id": 1}`, pipeline.Setting("table_name", "u")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.set(down)
			wantWarning(t, f.machine().Load(`{"id": 1, "tags": ["a"]}`, pipeline.Setting("load_key", "k")), "not told of t, t__tags")
			if f.calls != 1 {
				t.Errorf("a catalog that is down had %d calls, want 1", f.calls)
			}
			f.set(nil)
			next(f.machine())
			f.want("d.t", "id")
			f.want("d.t__tags", "value")
			f.wantNoCalls(func() { next(f.machine()) })
			if left := f.machine().Objects("d/_silt/catalog/"); len(left) > 0 {
				t.Error(left)
			}
		})
	}
}

// A run that dies after its commit leaves what one without a catalog does.
func TestAFamilyWithoutMarkersIsFound(t *testing.T) {
	f := newFake(t)
	laketest.On(t, f.bucket).Load(`{"id": 1, "tags": ["a"]}`)
	laketest.On(t, f.bucket).Load(`{"id": 1}`, pipeline.Setting("table_name", "other"))
	f.machine().Load(``)
	f.want("d.t__tags", "value")
	f.want("d.other", "")
	all, err := f.machine().Register(t.Context())
	if f.want("d.other", "id"); err != nil || len(all) != 3 || all[0].Location != "s3://memory/d/other" {
		t.Fatal(all, err)
	}
}

func TestAFailureAtAnyRequestIsMendedByTheNextRun(t *testing.T) {
	for n, fired := int64(1), true; fired; n++ {
		f := newFake(t)
		f.machine().Load(`{"id": 1}`)
		whole := f.bucket
		var count atomic.Int64
		f.bucket = memstore.Intercept(whole, func(_, name string, do func() error) error {
			if strings.Contains(name, "catalog") && count.Add(1) == n {
				return errors.New("broken")
			}
			return do()
		})
		f.machine().Load(`{"id": 2, "v": 1, "tags": ["a"]}`)
		f.bucket, fired = whole, count.Load() >= n
		f.machine().Load(``)
		f.want("d.t", "id,v")
		f.want("d.t__tags", "value")
	}
}

func TestASlowWriterDoesNotLeaveOldColumns(t *testing.T) {
	f := newFake(t)
	f.set(func(context.Context, catalog.Table) error {
		f.set(nil)
		_, err := f.machine().Try(`{"id": 2, "newer": 1}`)
		return err
	})
	f.machine().Load(`{"id": 1}`)
	f.want("d.t", "id,newer")
}

func TestALostReplyDoesNotOutliveARestore(t *testing.T) {
	f := newFake(t)
	f.machine().Load(`{"id": 1}`)
	f.set(func(context.Context, catalog.Table) error {
		f.entries["d.t"] = "id,v"
		return catalog.ErrUnavailable
	})
	f.machine().Load(`{"id": 2, "v": 1}`)
	f.set(nil)
	l := f.machine()
	l.Must(laketest.ErrorOf(l.Table("t").Restore(t.Context(), destination.AtVersion(0))))
	l.Load(``)
	f.want("d.t", "id")
}

func TestATakenNameConcernsOnlyItsTable(t *testing.T) {
	f := newFake(t)
	f.machine().Load(`{"id": 1}`, pipeline.Setting("table_name", "u"))
	f.set(func(_ context.Context, table catalog.Table) error {
		return map[string]error{"t": catalog.ErrTaken}[table.Name]
	})
	wantWarning(t, f.machine().Load(`{"id": 1, "tags": ["a"]}`), "not told of t, and")
	f.want("d.t__tags", "value")
	f.wantNoCalls(func() { f.machine().Load(`{"id": 2}`, pipeline.Setting("table_name", "u")) })
	if all, err := f.machine().Register(t.Context()); !errors.Is(err, catalog.ErrTaken) || all[0].Error == "" || all[2].Outcome == "" {
		t.Fatal(all, err)
	}
}

func TestAHangingCatalogCostsARunOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.set(hang)
		l, began := f.machine(), time.Now()
		for i := range 5 {
			name := fmt.Sprint("t", i)
			wantWarning(t, l.Load(`{"id": 1, "a": [1]}`, pipeline.Setting("table_name", name)),
				"of "+name+", "+name+"__a, and the next run tries again: the fake: no answer within the catalog's timeout of 10s")
		}
		if took := time.Since(began); took > 11*time.Second {
			t.Fatal(took)
		}
	})
}

func TestAStreamNeverWaitsAndCatchesUpWhileQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.set(hang)
		events, ended := make(chan pipeline.Event[laketest.Row]), make(chan error)
		go func() {
			_, err := f.machine().Run(t.Context(), pipeline.FromChannel("t", events, pipeline.Setting("max_latency", "1s")))
			ended <- err
		}()
		send := func(row laketest.Row) {
			done, sent := make(chan error, 1), time.Now()
			events <- pipeline.Event[laketest.Row]{Row: row, Done: func(err error) { done <- err }}
			if err := <-done; err != nil || time.Since(sent) > 2*time.Second {
				t.Error(err, time.Since(sent))
			}
		}
		for i := range 20 {
			send(laketest.Row{"id": i})
		}
		f.set(nil)
		time.Sleep(3 * time.Minute)
		f.want("d.t", "id")
		f.wantNoCalls(func() {
			send(laketest.Row{"id": 1})
			time.Sleep(time.Minute)
		})
		send(laketest.Row{"v": 1})
		time.Sleep(2 * time.Second)
		f.want("d.t", "id,v")
		if close(events); <-ended != nil {
			t.Error("the run failed")
		}
	})
}

func TestTheCommitOfAPlanRegisters(t *testing.T) {
	f, path := newFake(t), filepath.Join(t.TempDir(), "t.jsonl")
	l := f.machine()
	l.Must(os.WriteFile(path, []byte(`{"id": 1, "tags": ["a"]}`), 0o600))
	resource := files.Resource("t", path)
	tasks, err := l.Plan(t.Context(), resource, 1)
	l.Must(err)
	result, err := l.Stage(t.Context(), resource, tasks[0])
	l.Must(err)
	f.want("d.t", "")
	l.Must(laketest.ErrorOf(f.machine().Commit(t.Context(), slices.Values([]pipeline.Result{result}))))
	f.want("d.t__tags", "value")
}

func TestATableURLLeavesNothingBesideIt(t *testing.T) {
	f, folder := newFake(t), t.TempDir()
	place := pipeline.Setting("table_url", filepath.Join(folder, "Fact-Orders"))
	f.set(down)
	f.machine().Load(`{"id": 1}`, place)
	f.set(nil)
	f.machine().Load(``, place)
	f.want("d.fact_orders", "id")
	if beside, _ := os.ReadDir(folder); len(beside) != 1 || len(f.machine().Objects("")) > 0 || f.last.Location != "file://"+filepath.ToSlash(folder)+"/Fact-Orders" {
		t.Fatal(beside, f.last.Location)
	}
}

func TestNativeFilesAndLoadsWithoutACatalogCostNothing(t *testing.T) {
	f := newFake(t)
	f.bucket = memstore.Intercept(f.bucket, func(operation, name string, do func() error) error {
		if strings.Contains(name, "catalog") {
			t.Error(operation, name)
		}
		return do()
	})
	laketest.On(t, f.bucket).Load(`{"id": 1}`)
	f.wantNoCalls(func() {
		f.machine().Load(`{"id": 1}`, pipeline.Setting("table_name", "n"), pipeline.Setting("table_format", "native"))
	})
}

func TestMarkersThatCannotBeUsed(t *testing.T) {
	f := newFake(t)
	l := f.machine()
	l.Load(`{"id": 1}`)
	name := l.Objects("d/t/_silt/catalog/")[0]
	l.Must(storage.Put(t.Context(), f.bucket, name, []byte("{")))
	clear(f.entries)
	f.machine().Load(``)
	f.want("d.t", "id")
	l.Must(storage.Put(t.Context(), f.bucket, name, []byte(`{"format": 2}`)))
	wantWarning(t, f.machine().Load(``), "from a newer silt")
}

func TestWrongSettingsEndALoadBeforeItWrites(t *testing.T) {
	for text, words := range map[string]string{
		`{ database = "x" }`:           "type is not set",
		`{ type = "polaris" }`:         "glue, hive, unity",
		`hive`:                         "uri is not set",
		`{ type = "hive", url = "x" }`: "did you mean uri",
		`{ type = "hive", uri = "x", token = "t" }`:           "no such setting",
		`{ type = "hive", uri = "x", database = "a.b" }`:      "only letters",
		`{ type = "hive", uri = "x", timeout = "0s" }`:        "timeout",
		`{ type = "unity", uri = "x" }`:                       "catalog_name is not set",
		`{ type = "unity", uri = "x", catalog_name = "c" }`:   `import _ "github.com/silt/silt/catalog/unity"`,
		`{ type = "glue", credentials = { region = "x" } }`:   "did you mean region_name",
		`{ type = "glue", credentials = "not a table here" }`: "must be a table",
	} {
		newFake(t).machine(setting(text)).Refuse(pipeline.ErrConfig, words, `{"id": 1}`)
	}
	newFake(t).machine(pipeline.BucketURL("sftp://host/lake")).Refuse(pipeline.ErrConfig, "sftp://", `{"id": 1}`)
}

func TestWhoseCredentialsGlueTakes(t *testing.T) {
	destination := pipeline.DestinationSetting("credentials",
		`{ aws_access_key_id = "lake", aws_secret_access_key = "s", region_name = "r1", endpoint_url = "http://minio" }`)
	for own, want := range map[string]string{
		`{}`:                     "lake r1 http://minio",
		`{ region_name = "r2" }`: "lake r2 http://minio",
		`{ aws_access_key_id = "own", aws_secret_access_key = "s" }`: "own r1 ",
		`{ profile_name = "p" }`:                                     " r1 ",
	} {
		f := newFake(t)
		f.machine(destination, setting(`{ type = "glue", credentials = `+own+` }`)).Load(``)
		if aws := f.config.AWS.Credentials.AWS; aws.AccessKeyID.Reveal()+" "+aws.Region+" "+aws.EndpointURL != want {
			t.Errorf("%s: got %s %+v, want %s", own, aws.AccessKeyID.Reveal(), aws, want)
		}
	}
}
