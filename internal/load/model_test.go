package load_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

func TestHistoriesAgreeWithTheModel(t *testing.T) {
	checkHistories(t, func(l laketest.Lake, _ *rand.Rand, rows []laketest.Order, hints []pipeline.Hint) *pipeline.LoadInfo {
		info, err := l.Run(l.Context(), pipeline.FromSlice("t", rows), hints...)
		l.Must(err)
		return info
	})
}

// Results get lost, come twice and come in any order.
func TestHistoriesThroughTasksAgreeWithTheModel(t *testing.T) {
	checkHistories(t, func(l laketest.Lake, r *rand.Rand, rows []laketest.Order, hints []pipeline.Hint) *pipeline.LoadInfo {
		var text bytes.Buffer
		for _, row := range rows {
			l.Must(json.NewEncoder(&text).Encode(row))
		}
		path := filepath.Join(l.TempDir(), "rows.jsonl")
		l.Must(os.WriteFile(path, text.Bytes(), 0o600))
		source := files.Resource("t", path, hints...)
		tasks, err := l.Plan(l.Context(), source, 1+r.IntN(4))
		l.Must(err)
		results, most := l.StageAll(source, tasks...), 2+r.IntN(5)
		for range 40 {
			r.Shuffle(len(results), func(i, j int) { results[i], results[j] = results[j], results[i] })
			info, next := l.NextRound(results, most)
			if info != nil {
				return info
			}
			if len(next) > most {
				l.Fatalf("%d tasks are more than %d", len(next), most)
			}
			if i := r.IntN(5 * len(next)); i < len(next) {
				next = slices.Delete(next, i, i+1)
			} else if i < 2*len(next) {
				next = append(next, next[i-len(next)])
			}
			results = append(results, l.StageAll(source, next...)...)
		}
		l.Fatal("the rounds do not end")
		return nil
	})
}

func checkHistories(t *testing.T, load func(laketest.Lake, *rand.Rand, []laketest.Order, []pipeline.Hint) *pipeline.LoadInfo) {
	for seed := range soak.Size[uint64](11, 48) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 1))
			size, steps, memory := 12, 12, int64(64<<20)
			if seed%12 >= 10 {
				size, steps, memory = 6000, 4, 1<<20 // The keys spill.
			}
			l := laketest.New(t, pipeline.MemoryLimit(memory), laketest.Properties(fmt.Sprintf(
				`{"delta.enableChangeDataFeed": true, "delta.enableDeletionVectors": %v, "delta.targetFileSize": %q, `+
					`"delta.columnMapping.mode": %q, "delta.enableRowTracking": %v}`,
				r.IntN(2) == 0, []string{"128MiB", fmt.Sprint(size * 40)}[r.IntN(2)], []string{"none", "none", "name"}[r.IntN(3)], r.IntN(4) == 0)))
			partition := [][]string{nil, {"region"}, {"bucket(3, id)", "deleted"}}[r.IntN(3)]
			var m laketest.Model
			for range steps {
				s := laketest.RandomStep(r, size, seed%4 == 3, slices.Concat(m.Live, m.Retired))
				if seed%4 != 3 && r.IntN(2) == 0 {
					s = laketest.RandomComparison(r, size, m.Live)
				}
				info := load(l, r, s.Rows, append(s.Hints(), pipeline.PartitionBy(partition...)))
				before, want := m.Texts(), m.Apply(s)
				l.Same("the family", l.Orders(), m.Texts())
				root := info.Loads[0].Tables[0]
				if !root.Committed || root.FilesAdded+root.FilesRemoved+root.Updated+root.Deleted == 0 {
					l.Same("a load that changed no file", before, m.Texts())
				} else if got := (laketest.Counts{Inserted: root.Inserted, Updated: root.Updated, Deleted: root.Deleted}); got != want {
					t.Fatalf("%s %s counts %+v, want %+v", s.Disposition, s.Strategy, got, want)
				} else {
					wantChanges(l, root.Version, want)
				}
			}
			for _, table := range []string{"t", "t__items", "t__items__tags"} {
				wantFeedToAddUp(l, table)
			}
		})
	}
}

func wantChanges(l laketest.Lake, version int64, want laketest.Counts) {
	l.Helper()
	kinds := map[any]int64{}
	for _, r := range l.Decode(l.Table("t").Changes(l.Context(), version)) {
		kinds[r["_change_type"]]++
	}
	got := laketest.Counts{Inserted: kinds["insert"], Updated: kinds["update_postimage"], Deleted: kinds["delete"]}
	if got != want || kinds["update_preimage"] != want.Updated {
		l.Fatalf("the feed of version %d has %v, want %+v", version, kinds, want)
	}
}

func wantFeedToAddUp(l laketest.Lake, table string) {
	l.Helper()
	balance := map[string]int{}
	for _, r := range l.Decode(l.Table(table).Changes(l.Context(), 0)) {
		sign := map[any]int{"insert": 1, "update_postimage": 1, "delete": -1, "update_preimage": -1}[r["_change_type"]]
		delete(r, "_change_type")
		delete(r, "_commit_version")
		delete(r, "_commit_timestamp")
		balance[fmt.Sprint(r)] += sign
	}
	for _, r := range l.Rows(table) {
		balance[fmt.Sprint(r)]--
	}
	for text, n := range balance {
		if n != 0 {
			l.Fatalf("the feed of %s is off by %d for %s", table, n, text)
		}
	}
}

// operation is a load or an edit, with what it means.
type operation struct {
	name  string
	run   func(l laketest.Lake) error
	apply func(m *laketest.Model)
}

func randomOperation(ctx context.Context, r *rand.Rand, earlier []laketest.Order) operation {
	const size = 12
	group := r.Int64N(size / 2)
	switch r.IntN(10) {
	case 0, 1:
		return operation{fmt.Sprint("delete ", group), func(l laketest.Lake) error {
			return laketest.ErrorOf(l.Table("t").Delete(ctx, where(fmt.Sprint("grp % 3 = ", group%3))))
		}, func(m *laketest.Model) {
			m.Live = slices.DeleteFunc(m.Live, func(o laketest.Order) bool { return o.Group%3 == group%3 })
		}}
	case 2:
		return operation{fmt.Sprint("update ", group), func(l laketest.Lake) error {
			return laketest.ErrorOf(l.Table("t").Update(ctx, set{"value": "value + 1", "deleted": "not deleted"}, where(fmt.Sprint("grp >= ", group))))
		}, func(m *laketest.Model) {
			for i, o := range m.Live {
				if o.Group >= group {
					m.Live[i].Value, m.Live[i].Deleted = o.Value+1, !o.Deleted
				}
			}
		}}
	case 3, 4:
		return randomAlter(ctx, r)
	case 5:
		return operation{"purge", func(l laketest.Lake) error {
			return laketest.ErrorOf(l.Table("t").Purge(ctx, destination.Force()))
		}, func(*laketest.Model) {}}
	}
	s := laketest.RandomStep(r, size, false, earlier)
	if r.IntN(3) == 0 {
		s = laketest.RandomComparison(r, size, earlier)
	}
	return operation{fmt.Sprint(s.Disposition, " ", s.Strategy), func(l laketest.Lake) error {
		return laketest.ErrorOf(l.Run(ctx, pipeline.FromSlice("t", s.Rows), s.Hints()...))
	}, func(m *laketest.Model) { m.Apply(s) }}
}

// randomAlter changes no value. It is refused if it does not suit the columns that the table has by then.
func randomAlter(ctx context.Context, r *rand.Rand) operation {
	typ, table := []string{"int", "long", "short"}[r.IntN(3)], "t"
	changes := []destination.Option{
		destination.ChangeType("n", typ), destination.ChangeType("value", typ), destination.ChangeType("id", typ),
		destination.RenameColumn("region", "area"), destination.RenameColumn("area", "region"),
		destination.AddColumn("spare", "date"), destination.DropColumn("spare"), destination.AddConstraint("sign", "value >= 0"),
		destination.PartitionBy(), destination.PartitionBy("bucket(3, id)", "deleted"), destination.PartitionBy("value"),
		destination.SetProperty("delta.enableDeletionVectors", fmt.Sprint(r.IntN(3) > 0)), destination.SetProperty("delta.enableRowTracking", "true"),
		destination.SetProperty("delta.columnMapping.mode", []string{"none", "name", "id"}[r.IntN(3)]),
	}
	i := r.IntN(len(changes))
	if i == 0 {
		table = "t__items"
	}
	return operation{fmt.Sprint("alter ", i), func(l laketest.Lake) error {
		if _, err := l.Table(table).Alter(ctx, changes[i]); !errors.Is(err, pipeline.ErrConfig) {
			return err
		}
		return nil
	}, func(*laketest.Model) {}}
}

// Each round has a writer that may be killed, and may have a second beside it. The family must then be as after
// those that succeeded, in some order, with or without the one that died.
func TestEditsAgreeWithTheModel(t *testing.T) {
	sideBySide(t, soak.Size(16, 120), func(t *testing.T, seed int) {
		r := rand.New(rand.NewPCG(uint64(seed), 2))
		bucket := laketest.Stale(memstore.New())
		l := laketest.On(t, bucket, laketest.Properties(fmt.Sprintf(
			`{"delta.enableChangeDataFeed": true, "delta.enableDeletionVectors": %v, "delta.checkpointInterval": 4}`, r.IntN(2) == 0)))
		m := laketest.Model{Live: []laketest.Order{laketest.Nested(1, 1), laketest.Nested(2, 2)}}
		l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromSlice("t", m.Live))))
		for range 14 {
			ops, errs := []operation{randomOperation(t.Context(), r, m.Live)}, make([]error, 2)
			var killed atomic.Bool
			var writers sync.WaitGroup
			mortal := laketest.On(t, memstore.Intercept(bucket, laketest.Crash.At(r.Int64N(150), &killed)))
			if r.IntN(2) == 0 {
				ops = append(ops, randomOperation(t.Context(), r, m.Live))
				writers.Go(func() { errs[1] = ops[1].run(l) })
			}
			errs[0] = ops[0].run(mortal)
			writers.Wait()
			// Any edit finishes what the dead writer has recorded.
			deleteRows(l, "t", "false")
			t.Log(ops[0].name, ops[len(ops)-1].name, len(ops), killed.Load(), errs)
			m = survivingModel(l, m, ops, errs, killed.Load())
		}
		for _, table := range []string{"t", "t__items", "t__items__tags"} {
			l.WantSound(table)
			wantFeedSincePurge(l, table)
		}
	})
}

func survivingModel(l laketest.Lake, before laketest.Model, ops []operation, errs []error, killed bool) laketest.Model {
	l.Helper()
	got := slices.Sorted(slices.Values(l.Orders()))
	for _, order := range [][]int{{0, 1}, {1, 0}, {0}, {1}, {}} {
		m, possible := laketest.Model{Live: slices.Clone(before.Live)}, true
		for i := range 2 {
			switch happened := slices.Contains(order, i); {
			case i == len(ops):
				possible = possible && !happened
			case i == 0 && killed && errs[i] != nil:
			case errs[i] != nil && !errors.Is(errs[i], pipeline.ErrConflict) && (len(ops) == 1 || ops[1-i].name != "purge"):
				l.Fatalf("%s: %v", ops[i].name, errs[i])
			case !errors.Is(errs[i], pipeline.ErrCommitUnknown):
				possible = possible && happened == (errs[i] == nil)
			}
		}
		if !possible {
			continue
		}
		for _, i := range order {
			ops[i].apply(&m)
		}
		if slices.Equal(got, slices.Sorted(slices.Values(m.Texts()))) {
			return m
		}
	}
	l.Fatalf("no order of the operations turns\n%q into\n%q", before.Texts(), got)
	return before
}

func wantFeedSincePurge(l laketest.Lake, table string) {
	l.Helper()
	var base int64
	for c, err := range l.Table(table).History(l.Context()) {
		if l.Must(err); c.Txns["silt-purge"] > 0 {
			base = c.Version
			break
		}
	}
	const compared = "_dlt_id,id,value,n,deleted"
	came, went := laketest.Project(l.Decode(l.Table(table).Scan(l.Context(), destination.AtVersion(base))), compared), laketest.Project(l.Rows(table), compared)
	for _, change := range l.Decode(l.Table(table).Changes(l.Context(), base+1)) {
		if row := laketest.Project([]laketest.Row{change}, compared); change["_change_type"] == "delete" || change["_change_type"] == "update_preimage" {
			went = append(went, row...)
		} else {
			came = append(came, row...)
		}
	}
	l.Same("the feed of "+table, came, went)
}
