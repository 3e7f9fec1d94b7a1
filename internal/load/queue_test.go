package load_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
)

func queuedLoad(l laketest.Lake, id int) error {
	rows := laketest.JSONRows(fmt.Sprintf(`{"id":%d,"c%[1]d":true,"l":[%[1]d]}`, id))
	return laketest.ErrorOf(l.Run(l.Context(), pipeline.FromSlice("t", rows, pipeline.LoadKey(fmt.Sprint(id)))))
}

// afterClaim returns the lake of a process whose requests go through around once it has claimed a record.
func afterClaim(l laketest.Lake, around interceptor) laketest.Lake {
	var claimed atomic.Bool
	return laketest.On(l.TB, memstore.Intercept(l.Bucket, func(op, name string, do func() error) error {
		if claimed.Load() {
			return around(op, name, do)
		}
		err := do()
		claimed.CompareAndSwap(false, err == nil && op == "create" && strings.Contains(name, "_silt/0"))
		return err
	}))
}

// lineUp has load 2 claim its record behind load 1, and loads 3 to 5 claim theirs and die. Then load 2 goes on, through around.
func lineUp(l laketest.Lake, around interceptor) error {
	l.Must(queuedLoad(l, 0))
	var begun, dead sync.WaitGroup
	release := make(chan struct{})
	begun.Add(3)
	for id := 3; id <= 5; id++ {
		dying := afterClaim(l, func(string, string, func() error) error { return errors.New("dead") })
		dead.Go(func() { _ = queuedLoad(pausedAt(dying, "put", "part-", func() { begun.Done(); <-release }), id) })
	}
	begun.Wait()
	others := sync.OnceFunc(func() { close(release); dead.Wait() })
	server := afterClaim(l, func(op, name string, do func() error) error {
		others()
		return around(op, name, do)
	})
	return queuedLoad(pausedAt(server, "put", "part-", func() { l.Must(queuedLoad(l, 1)) }), 2)
}

func TestAWriterCommitsTheAppendsThatWaitBehindIt(t *testing.T) {
	l := laketest.New(t)
	l.Must(lineUp(l, func(_, _ string, do func() error) error { return do() }))
	l.Want("t", "id", "0 1 2 3 4 5")
	l.Want("t__l", "value", "0 1 2 3 4 5")
	if version, listed := l.Snapshot("t").Version(), l.Objects("d/_dlt_loads/"); version != 5 || len(listed) != 6 {
		t.Errorf("six loads end at version %d, and are listed as %v", version, listed)
	}
}

func TestAWriterThatFailsWhileItServesOthersLeavesEachRowOnce(t *testing.T) {
	for i, f := range laketest.Failures {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			first, step := int64(i), soak.Size[int64](6, 3)
			for n, fired := first, new(atomic.Bool); n == first || fired.Swap(false); n += step {
				l := laketest.On(t, laketest.Stale(memstore.New()))
				if err := lineUp(l, f.At(n, fired)); err == nil && !strings.Contains(fmt.Sprint(laketest.Project(l.Rows("t"), "id")), "2") {
					t.Errorf("the load reported success despite request %d, and its row is missing", n)
				}
				for id := range 6 {
					l.Must(queuedLoad(l, id))
				}
				l.Want("t", "id", "0 1 2 3 4 5")
				l.Want("t__l", "value", "0 1 2 3 4 5")
			}
		})
	}
}
