package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source"
)

// readOnly is a lake on the same bucket that fails the test at a write.
func readOnly(l laketest.Lake) laketest.Lake {
	return laketest.On(l.TB, memstore.Intercept(l.Bucket, func(operation, name string, do func() error) error {
		if !strings.Contains("get stat list folders", operation) {
			l.Errorf("a dry run has made the request %s %s", operation, name)
		}
		return do()
	}), pipeline.KeepStatus())
}

func counts(info *pipeline.LoadInfo) (all []string) {
	for _, t := range info.Loads[0].Tables {
		all = append(all, fmt.Sprint(t.Name, t.Inserted, t.Updated, t.Deleted))
	}
	return append(all, info.Loads[0].Warnings...)
}

func TestADryRunForetellsEachLoad(t *testing.T) {
	for seed := range uint64(4) {
		l, r := laketest.New(t), rand.New(rand.NewPCG(seed, 0))
		var earlier []laketest.Order
		for range 6 {
			step := laketest.RandomStep(r, 20, seed == 0, earlier)
			earlier = append(earlier, step.Rows...)
			resource := pipeline.FromSlice("orders", step.Rows, step.Hints()...)
			dry, err := readOnly(l).DryRun(t.Context(), resource, 0)
			l.Must(err)
			done, err := l.Run(t.Context(), resource)
			l.Must(err)
			l.Same("counts", counts(dry), counts(done))
		}
	}
}

func TestADryRunShowsColumnsRowsAndRejects(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"id":1,"old":1}`)
	rows := laketest.JSONRows(`{"id":2,"email":"a@b.c"} {"id":"two"}`)
	hints := []pipeline.Hint{pipeline.RejectBadRows(), pipeline.TypeHint("id", "bigint"), pipeline.AddColumns(map[string]string{"email": "'hidden'"})}
	info, err := readOnly(l).DryRun(t.Context(), pipeline.FromSlice("t", rows, hints...), 0)
	l.Must(err)
	for _, words := range []string{"t: would be changed, with 1 row inserted", "+ email", "hidden", "t_rejects: would be created", "does not fit", "dry run"} {
		if !strings.Contains(info.String(), words) || strings.Contains(info.String(), "a@b.c") {
			t.Errorf("want %q, and no masked value, in:\n%s", words, info)
		}
	}
	if table := info.Loads[0].Tables[0]; table.Committed || table.Version != 0 || len(table.Preview.Rows) != 1 || info.Loads[0].RejectedRows != 1 {
		t.Errorf("got %+v", info.Loads[0])
	}
	info, err = readOnly(l).DryRun(t.Context(), pipeline.FromSlice("t", laketest.JSONRows(`{"id":"x"}`), pipeline.Refresh()), 0)
	if l.Must(err); !strings.Contains(info.String(), "long to string") || !strings.Contains(info.String(), "- old") {
		t.Errorf("a refresh would give:\n%s", info)
	}
	if _, err := l.DryRun(t.Context(), pipeline.FromSlice("t", rows, pipeline.TypeHint("id", "bigint")), 0); !errors.Is(err, pipeline.ErrSchema) {
		t.Errorf("a load that would fail gave %v", err)
	}
}

// ticker is a stream without end.
type ticker struct {
	checkpoints  bool
	acknowledged *atomic.Bool
}

func (s ticker) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	for id := int64(1); ctx.Err() == nil; id++ {
		err := out.Table("").Row(laketest.Row{"id": id})
		if err == nil && s.checkpoints {
			err = out.Checkpoint(source.Position{Offset: id})
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s ticker) Acknowledge(context.Context, []source.Position) error {
	s.acknowledged.Store(true)
	return nil
}

func TestASampleStopsASourceWithoutEnd(t *testing.T) {
	l := readOnly(laketest.New(t))
	var acknowledged atomic.Bool
	values := pipeline.NewResource("t", func(context.Context, *pipeline.State) iter.Seq2[laketest.Row, error] {
		return func(yield func(laketest.Row, error) bool) {
			for id := 0; yield(laketest.Row{"id": id, "list": []int{1, 2}}, nil); id++ {
			}
		}
	})
	for _, resource := range []*pipeline.Resource{values, pipeline.FromReader("t", ticker{true, &acknowledged}), pipeline.FromReader("t", ticker{false, &acknowledged})} {
		for _, sample := range []int64{1, 7, 12_345} {
			info, err := l.DryRun(t.Context(), resource, sample)
			if l.Must(err); info.Loads[0].Tables[0].Inserted != sample || acknowledged.Load() {
				t.Errorf("a sample of %d gave %v; the source was told: %v", sample, counts(info), acknowledged.Load())
			}
		}
	}
	if _, err := l.DryRun(t.Context(), pipeline.FromChannel("t", make(chan pipeline.Event[laketest.Row])), 0); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("a channel gave %v", err)
	}
}
