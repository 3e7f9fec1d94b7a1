package load_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/storage"
)

func crashSteps(r *rand.Rand) []laketest.Step {
	steps := []laketest.Step{{Disposition: "append"}, {Disposition: "replace"}}
	for _, strategy := range []pipeline.Strategy{pipeline.Upsert, pipeline.InsertOnly, pipeline.DeleteInsert, pipeline.SCD2} {
		steps = append(steps, laketest.Step{Disposition: "merge", Strategy: strategy, ByKey: true, HardDelete: true})
	}
	for i := range steps {
		steps[i].Rows = laketest.RandomOrders(r, 12, 4)
	}
	// Rows that differ only in their children must still be found once those have been committed.
	again := slices.Concat(firstRows(), firstRows()[:3])
	for i := 0; i < len(again); i += 2 {
		again[i].Items = []laketest.Item{{N: int64(i), Tags: []string{"z"}}}
	}
	inRange := slices.DeleteFunc(laketest.RandomOrders(r, 12, 4), func(o laketest.Order) bool { return o.Group >= 2 })
	return append(steps, laketest.Step{Disposition: "merge", Strategy: pipeline.Mirror, Rows: again},
		laketest.Step{Disposition: "merge", Strategy: pipeline.Mirror, ByKey: true, Rows: again}, laketest.Step{Disposition: "replace", Groups: 2, Rows: inRange})
}

func firstRows() []laketest.Order { return laketest.RandomOrders(rand.New(rand.NewPCG(3, 3)), 12, 4) }

// failEachRequest breaks one load at its first request, then at its second, and so on, and runs it again each time.
// open returns the bucket as a new process would see it, with around on every request.
func failEachRequest(t *testing.T, s laketest.Step, exists bool, f laketest.Failure, newBucket func() (open func(around interceptor) storage.Store)) {
	first := laketest.Step{Disposition: "merge", Strategy: pipeline.Upsert, ByKey: true, Rows: firstRows()}
	if s.Strategy == pipeline.SCD2 {
		first.Strategy = pipeline.SCD2
	}
	var m laketest.Model
	if exists {
		m.Apply(first)
	}
	m.Apply(s)
	pass := func(_, _ string, do func() error) error { return do() }
	run := func(l laketest.Lake, s laketest.Step, key string) error {
		_, err := l.Run(t.Context(), pipeline.FromSlice("t", s.Rows, pipeline.LoadKey(key)), s.Hints()...)
		return err
	}
	for n, fired := int64(0), new(atomic.Bool); n == 0 || fired.Swap(false); n++ {
		open := newBucket()
		l := laketest.On(t, open(pass))
		if exists {
			l.Must(run(l, first, "first"))
		}
		if err := run(laketest.On(t, open(f.At(n, fired))), s, "second"); err == nil {
			l.Same(fmt.Sprint("a load that reported success despite request ", n), laketest.On(t, open(pass)).Orders(), m.Texts())
		}
		l = laketest.On(t, open(pass))
		l.Must(run(l, s, "second"))
		l.Same(fmt.Sprint("after a failure of request ", n), l.Orders(), m.Texts())
	}
}

type interceptor = func(operation, name string, do func() error) error

func TestEveryFailureLeavesEachRowOnce(t *testing.T) {
	for i, s := range crashSteps(rand.New(rand.NewPCG(1, 2))) {
		for j, f := range laketest.Failures {
			for _, exists := range []bool{false, true} {
				// The short run gives each kind of load one kind of failure, in turn.
				if !soak.On && (j != i%len(laketest.Failures) || exists != (i > 0)) {
					continue
				}
				t.Run(fmt.Sprint(s.Disposition, " ", s.Strategy, "/", f.Name, "/table exists ", exists), func(t *testing.T) {
					t.Parallel()
					failEachRequest(t, s, exists, f, func() func(interceptor) storage.Store {
						bucket := laketest.Stale(memstore.New())
						return func(around interceptor) storage.Store { return memstore.Intercept(bucket, around) }
					})
				})
			}
		}
	}
}

// dieAt runs a load whose process dies just before it creates an object whose name holds part.
func dieAt(l laketest.Lake, part, text string, hints ...pipeline.Hint) {
	l.Helper()
	var dead atomic.Bool
	dying := memstore.Intercept(l.Bucket, func(operation, name string, do func() error) error {
		if operation == "create" && strings.Contains(name, part) || dead.Load() {
			dead.Store(true)
			return laketest.ErrInjected
		}
		return do()
	})
	if _, err := laketest.On(l.TB, dying).Try(text, hints...); !errors.Is(err, pipeline.ErrCommitUnknown) {
		l.Fatalf("got %v, want ErrCommitUnknown", err)
	}
}

func TestAnotherLoadFinishesADeadWritersRecord(t *testing.T) {
	l := laketest.On(t, laketest.Stale(memstore.New()))
	dieAt(l, "d/t/_delta_log", `{"id":1,"l":[1,2]}`)
	l.Want("t", "id", "")
	l.Load(`{"id":2}`)
	l.Want("t", "id", "1 2")
	l.Want("t__l", "value", "1 2")
}

func TestARecordWhoseFilesAreGoneIsUndone(t *testing.T) {
	l := laketest.On(t, laketest.Stale(memstore.New()))
	l.Load(`{"id":1,"l":[1]}`, laketest.Upsert("id")...)
	dieAt(l, "d/t/_delta_log", `{"id":1,"l":[7,8]}`, append(laketest.Upsert("id"), pipeline.LoadKey("k"))...)
	l.Want("t__l", "value", "7 8")
	for _, name := range l.Objects("d/t/_silt/staged/") {
		l.Must(l.Bucket.Delete(t.Context(), name))
	}
	l.Load(`{"id":2,"l":[2]}`, laketest.Upsert("id")...)
	l.Want("t__l", "value", "1 2")
	// The abandoned load's key is free again.
	l.Load(`{"id":1,"l":[7,8]}`, append(laketest.Upsert("id"), pipeline.LoadKey("k"))...)
	l.Want("t__l", "value", "2 7 8")
}

func TestRecordsOfADeletedTableAreVoid(t *testing.T) {
	for _, deleted := range []string{"d/t/", "d/t/_delta_log/"} {
		l := laketest.On(t, laketest.Stale(memstore.New()))
		hints := []pipeline.Hint{pipeline.Incremental("id"), pipeline.LoadKey("k")}
		l.Load(`{"id":1,"l":[1]}`, hints...)
		dieAt(l, "d/t__l/_delta_log", `{"id":5,"l":[5]}`)
		for _, name := range l.Objects(deleted) {
			l.Must(l.Bucket.Delete(t.Context(), name))
		}
		l.Load(`{"id":1,"l":[1]}`, hints...)
		l.Want("t", "id", "1")
		l.Want("t__l", "value", "1")
	}
}

func TestLostRecordsDoNotRestartACursor(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"id":1}`, pipeline.Incremental("id"))
	for _, name := range l.Objects("d/t/_silt/") {
		l.Must(l.Bucket.Delete(t.Context(), name))
	}
	l.Refuse(pipeline.ErrConfig, "--refresh", `{"id":1}`, pipeline.Incremental("id"))
	l.Load(`{"id":1}`, pipeline.Incremental("id"), pipeline.Refresh())
	l.Load(`{"id":1} {"id":2}`, pipeline.Incremental("id"))
	l.Want("t", "id", "1 2")
}
