package pipeline_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/storetest"
	"github.com/silt/silt/pipeline"
)

func TestStatusTellsRunsSuccessesAndChangesApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := laketest.New(t, pipeline.KeepStatus()), time.Now()
		hints := []pipeline.Hint{pipeline.Incremental("id"), pipeline.TypeHint("n", "bigint")}
		l.Load(`{"id":1,"list":[1,2]} {"id":2} {"id":3,"n":"x"}`, append(hints, pipeline.RejectBadRows())...)
		time.Sleep(time.Hour)
		l.Load(`{"id":1}`, hints...)
		time.Sleep(time.Hour)
		l.Refuse(pipeline.ErrSchema, "n", `{"id":4,"n":"y"}`, hints...)
		all, err := readOnly(l).Status(t.Context())
		l.Must(err)
		s := all[0]
		ages := []time.Duration{s.LastChange.Sub(began).Round(time.Hour), s.LastSuccess.Sub(began).Round(time.Hour), s.LastRun.Sub(began).Round(time.Hour)}
		if !slices.Equal(ages, []time.Duration{0, time.Hour, 2 * time.Hour}) || !s.Failing() || s.LastError == "" ||
			s.Inserted != 2 || s.Rows != 2 || s.TotalRejected != 1 || len(s.Cursors) != 1 || s.Cursors[0].Value != "2" {
			t.Errorf("got %v and %+v", ages, s)
		}
		if l.Snapshot("t").Version() != 0 {
			t.Error("the status has made a commit")
		}
		storetest.Put(t, l.Bucket, "d/_silt/status/test/t.json", "{")
		if _, err := l.Status(t.Context()); err == nil {
			t.Error("a damaged status went unnoticed")
		}
		l.Load(`{"id":5}`, hints...)
		if all, err := l.Status(t.Context(), "t"); err != nil || all[0].Failing() || all[0].Rows != 3 {
			t.Errorf("got %+v, %v", all, err)
		}
	})
}

func TestOneResourceFailsAtAGrowingWaitWhileOthersKeepTheirPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock sync.Mutex
		reads, sums, began := map[string][]int{}, map[pipeline.Metric]float64{}, time.Now()
		l := laketest.New(t, pipeline.OnLoad(func(pipeline.Load, error) {}), pipeline.OnMetric(func(m pipeline.Metric) {
			lock.Lock()
			defer lock.Unlock()
			sums[pipeline.Metric{Name: m.Name, Resource: m.Resource, Table: m.Table, Outcome: m.Outcome}] += m.Value
		}))
		resource := func(name string, failures int, hints ...pipeline.Hint) *pipeline.Resource {
			return pipeline.NewResource(name, func(context.Context, *pipeline.State) iter.Seq2[laketest.Row, error] {
				return func(yield func(laketest.Row, error) bool) {
					lock.Lock()
					reads[name] = append(reads[name], int(time.Since(began).Seconds()))
					failing := len(reads[name]) <= failures
					lock.Unlock()
					if failing {
						yield(nil, errors.New("down"))
					} else {
						yield(laketest.Row{"id": 1}, nil)
					}
				}
			}, hints...)
		}
		ctx, stop := context.WithTimeout(t.Context(), 195*time.Second)
		defer stop()
		all := pipeline.All(resource("usual", 0), resource("slow", 0, pipeline.Setting("every", "90s")), resource("down", 4))
		l.Must(laketest.ErrorOf(l.Run(ctx, all, pipeline.Follow(40*time.Second))))
		for name, want := range map[string][]int{"usual": {0, 40, 80, 120, 160}, "slow": {0, 90, 180}, "down": {0, 10, 30, 70, 150, 190}} {
			if !slices.Equal(reads[name], want) {
				t.Errorf("%s was read at %v, want %v", name, reads[name], want)
			}
		}
		for m, want := range map[pipeline.Metric]float64{
			{Name: "silt_rows_total", Resource: "usual", Table: "usual"}:                   5,
			{Name: "silt_loads_total", Resource: "down", Table: "down", Outcome: "failed"}: 4,
			{Name: "silt_loads_total", Resource: "down", Table: "down", Outcome: "loaded"}: 2,
		} {
			if sums[m] != want {
				t.Errorf("%+v is %v, want %v", m, sums[m], want)
			}
		}
	})
}
