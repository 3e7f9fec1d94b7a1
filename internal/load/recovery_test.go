package load_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// pausedAt returns the lake as a process sees it that sleeps through meanwhile, just before its first request that matches.
func pausedAt(l laketest.Lake, operation, part string, meanwhile func()) laketest.Lake {
	once := sync.OnceFunc(meanwhile)
	return laketest.On(l.TB, memstore.Intercept(l.Bucket, func(op, name string, do func() error) error {
		if op == operation && strings.Contains(name, part) {
			once()
		}
		return do()
	}))
}

func TestALoadThatSleptThroughFoldingIsCommitted(t *testing.T) {
	for i, pause := range [][2]string{{"put", "part-"}, {"create", "_silt/"}, {"create", "t__l/_delta_log"}, {"create", "t/_delta_log"}, {"put", ".done"}} {
		for j, disposition := range []pipeline.Hint{pipeline.Append(), pipeline.Replace()} {
			if !soak.On && j != i%2 {
				continue
			}
			l, times := laketest.On(t, laketest.Stale(memstore.New())), new(laketest.Timeline)
			ctx := clock.With(t.Context(), times.Now)
			run := func(l laketest.Lake, text string, hints ...pipeline.Hint) (*pipeline.LoadInfo, error) {
				return l.Run(ctx, pipeline.FromSlice("t", laketest.JSONRows(text)), hints...)
			}
			l.Must(laketest.ErrorOf(run(l, `{"id":0,"l":[0]}`)))
			sleeper := pausedAt(l, pause[0], pause[1], func() {
				for i := range 50 {
					if i == 47 {
						times.Pass(8 * 24 * time.Hour)
					}
					l.Must(laketest.ErrorOf(run(l, `{"id":1}`)))
				}
			})
			info, err := run(sleeper, `{"id":2,"l":[2]}`, disposition)
			roots, children := strings.Count(fmt.Sprint(laketest.Project(l.Rows("t"), "id")), "2"), laketest.Project(l.Rows("t__l"), "value")
			if err == nil && (roots != 1 || !info.Loads[0].Tables[0].Committed) || err != nil && !errors.Is(err, pipeline.ErrCommitUnknown) {
				t.Errorf("paused at %v: the row is there %d times after %v, %v", pause, roots, info, err)
			}
			if strings.Count(fmt.Sprint(children), "2") != roots {
				t.Errorf("paused at %v: %d roots have the children %v", pause, roots, children)
			}
		}
	}
}

func TestALongLoadBesideManyOthersSucceeds(t *testing.T) {
	l, times := laketest.New(t), new(laketest.Timeline)
	ctx := clock.With(t.Context(), times.Now)
	l.Load(`{"id":0,"l":[0]}`)
	slow := pipeline.NewResource("t", func(context.Context, *pipeline.State) iter.Seq2[laketest.Row, error] {
		for i := range 100 {
			if i == 97 {
				times.Pass(8 * 24 * time.Hour)
			}
			l.Must(laketest.ErrorOf(l.Run(ctx, pipeline.FromSlice("t", []laketest.Row{{"id": 1}}))))
		}
		return func(yield func(laketest.Row, error) bool) { yield(laketest.Row{"id": 2, "l": []int{2}}, nil) }
	})
	l.Must(laketest.ErrorOf(l.Run(ctx, slow, pipeline.Replace())))
	l.Want("t", "id", "2")
	l.Want("t__l", "value", "2")
}

func TestAWriterThatSleptThroughLogCleanupDoesNotReportSuccess(t *testing.T) {
	l, times := laketest.New(t), new(laketest.Timeline)
	ctx := clock.With(t.Context(), times.Now)
	one := func(l laketest.Lake, id int) error {
		return laketest.ErrorOf(l.Run(ctx, pipeline.FromSlice("t", []laketest.Row{{"id": id}})))
	}
	l.Must(one(l, 0))
	err := one(pausedAt(l, "create", "_delta_log", func() {
		for i := range 20 {
			if i == 15 {
				times.Pass(31 * 24 * time.Hour)
			}
			l.Must(one(l, 1))
		}
	}), 2)
	if !errors.Is(err, pipeline.ErrCommitUnknown) {
		t.Fatalf("got %v", err)
	}
	l.WantSound("t")
}

func TestALoadWhoseFilesAVacuumTakesIsNotCommitted(t *testing.T) {
	l, times := laketest.New(t), new(laketest.Timeline)
	ctx := clock.With(t.Context(), times.Now)
	l.Load(`{"id":0}`)
	sleeper := pausedAt(l, "create", "_delta_log", func() {
		times.Pass(8 * 24 * time.Hour)
		l.Must(laketest.ErrorOf(l.Table("t").Vacuum(ctx)))
	})
	if _, err := sleeper.Run(ctx, pipeline.FromSlice("t", []laketest.Row{{"id": 1}})); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	l.Want("t", "id", "0")
}

func TestAMachinesOwnFaultLeavesARecordAlone(t *testing.T) {
	for _, fault := range []error{&fs.PathError{Op: "open", Path: "/missing/x", Err: fs.ErrNotExist}, pipeline.ErrUnsupported, pipeline.ErrData} {
		l := laketest.On(t, laketest.Stale(memstore.New()))
		l.Load(`{"id":1,"v":"old","l":[1]}`, laketest.Upsert("id")...)
		dieAt(l, "_delta_log", `{"id":1,"v":"new","l":[2]}`, laketest.Upsert("id")...)
		faulty := laketest.On(t, memstore.Intercept(l.Bucket, func(operation, name string, do func() error) error {
			if operation == "put" && strings.Contains(name, "part-") {
				return fault
			}
			return do()
		}))
		if _, err := faulty.Try(`{"id":2}`); !errors.Is(err, fault) {
			t.Fatalf("got %v", err)
		}
		l.Load(`{"id":3,"v":"other"}`)
		l.Want("t", "id,v", "1,new 3,other")
		l.Want("t__l", "value", "2")
	}
}

func TestARefreshGivesUpARecordThatNobodyCanRead(t *testing.T) {
	l := laketest.On(t, laketest.Stale(memstore.New()))
	l.Load(`{"id":1,"l":[1]}`, laketest.Upsert("id")...)
	dieAt(l, "d/t/_delta_log", `{"id":1,"l":[2]}`, laketest.Upsert("id")...)
	for _, name := range l.Objects("d/t/_silt/staged/") {
		data, err := storage.ReadAll(t.Context(), l.Bucket, name)
		l.Must(errors.Join(err, storage.Put(t.Context(), l.Bucket, name, make([]byte, len(data)))))
	}
	l.Refuse(pipeline.ErrData, "--refresh", `{"id":2}`)
	l.Load(`{"id":3,"l":[3]}`, pipeline.Refresh())
	l.Want("t", "id", "3")
	l.Want("t__l", "value", "3")
}

// foreignAppend appends a copy of the first file of another table, as an engine would that knows nothing of silt's records.
func foreignAppend(l laketest.Lake, table, from string) {
	file := l.LiveFiles(from)[0]
	data, err := storage.ReadAll(l.Context(), l.Bucket, "d/"+from+"/"+file.Name())
	l.Must(errors.Join(err, storage.Put(l.Context(), l.Bucket, "d/"+table+"/"+file.Name(), data)))
	l.Must(laketest.ErrorOf(txlog.Open(storage.Sub(l.Bucket, "d/"+table)).Commit(l.Context(), l.Snapshot(table), txlog.Transaction{Operation: "WRITE", Adds: []txlog.File{file}})))
}

func TestAnUndoRemovesOnlyItsOwnRows(t *testing.T) {
	for name, hints := range map[string][]pipeline.Hint{"append": nil, "replace": {pipeline.Replace()}, "upsert": laketest.Upsert("id")} {
		for _, features := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", features), func(t *testing.T) {
				l := laketest.On(t, laketest.Stale(memstore.New()), laketest.Properties(fmt.Sprintf(`{"delta.enableDeletionVectors": %v, "delta.enableChangeDataFeed": %[1]v}`, features)))
				l.Load(`{"id":1,"l":[1]} {"id":2,"l":[2,3]}`, laketest.Upsert("id")...)
				l.Load(`{"id":9,"l":[9]}`, append(laketest.Upsert("id"), pipeline.TableName("u"))...)
				before := l.Objects("d/t/")
				dieAt(l, "d/t/_delta_log", `{"id":1,"l":[7,8]}`, hints...)
				foreignAppend(l, "t__l", "u__l")
				l.Must(laketest.ErrorOf(l.Table("t__l").Compact(t.Context())))
				for _, name := range l.Objects("d/t/") {
					if strings.HasSuffix(name, ".parquet") && !strings.Contains(fmt.Sprint(before), name) {
						l.Must(l.Bucket.Delete(t.Context(), name))
					}
				}
				l.Load(`{"id":4,"l":[4]}`)
				l.Want("t", "id", "1 2 4")
				l.Want("t__l", "value", "1 2 3 4 9")
				l.WantSound("t__l")
			})
		}
	}
}

func TestASleeperCannotCommitAnAbandonedLoad(t *testing.T) {
	l := laketest.On(t, laketest.Stale(memstore.New()))
	l.Load(`{"id":1}`, laketest.Upsert("id")...)
	sleeper := pausedAt(l, "create", "t__l/_delta_log", func() {
		for _, name := range l.Objects("d/t/_silt/staged/") {
			l.Must(l.Bucket.Delete(t.Context(), name))
		}
		l.Load(`{"id":3}`)
	})
	if _, err := sleeper.Try(`{"id":2,"l":[2]}`, laketest.Upsert("id")...); err == nil || errors.Is(err, pipeline.ErrCommitUnknown) {
		t.Fatalf("got %v", err)
	}
	l.Want("t", "id", "1 3")
	l.Want("t__l", "value", "")
}

func TestAStateThatCannotBeStoredIsAWarning(t *testing.T) {
	l := laketest.On(t, laketest.Stale(memstore.New()))
	faulty := laketest.On(t, memstore.Intercept(l.Bucket, func(_, name string, do func() error) error {
		if strings.HasSuffix(name, ".done") {
			return laketest.ErrInjected
		}
		return do()
	}))
	if warnings := faulty.Load(`{"id":1}`, pipeline.LoadKey("k")).Warnings; !strings.Contains(fmt.Sprint(warnings), laketest.ErrInjected.Error()) {
		t.Errorf("got the warnings %v", warnings)
	}
	if !l.Load(`{"id":1}`, pipeline.LoadKey("k")).Repeated {
		t.Error("the key was forgotten")
	}
}

func TestBookkeepingStaysSmall(t *testing.T) {
	loads := soak.Size(220, 400)
	l, times := laketest.New(t, laketest.Properties(`{"delta.checkpointInterval": 20}`)), new(laketest.Timeline)
	ctx := clock.With(t.Context(), times.Now)
	keyed := func(i int) pipeline.Load {
		times.Pass(time.Second)
		info, err := l.Run(ctx, pipeline.FromSlice("t", []laketest.Row{{"id": i}}, pipeline.LoadKey(fmt.Sprint(i))))
		l.Must(err)
		return info.Loads[0]
	}
	for i := range loads {
		keyed(i)
	}
	var bytes int64
	for o, err := range l.Bucket.List(ctx, "d/t/_silt/", "") {
		l.Must(err)
		bytes += o.Size
	}
	if records, listed := len(l.Objects("d/t/_silt/")), len(l.Objects("d/_dlt_loads/")); records > 90 || listed > 25 || bytes > 256<<10 {
		t.Errorf("%d objects with %d bytes in _silt, and %d in _dlt_loads", records, bytes, listed)
	}
	rows := 0
	for _, name := range l.Objects("d/_dlt_loads/") {
		text, err := storage.ReadAll(ctx, l.Bucket, name)
		l.Must(err)
		rows += strings.Count(string(text), "\n")
	}
	if rows != loads || !keyed(0).Repeated || !keyed(200).Repeated {
		t.Errorf("_dlt_loads has %d rows, or a key was forgotten", rows)
	}
	l.Must(laketest.ErrorOf(l.Table("t").Restore(ctx, destination.AtVersion(150))))
	if !keyed(150).Repeated || keyed(151).Repeated {
		t.Error("the restore did not take the keys back to its version")
	}
}
