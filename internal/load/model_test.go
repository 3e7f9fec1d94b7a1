package load_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/pipeline"
)

func TestHistoriesAgreeWithTheModel(t *testing.T) {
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
				info, err := l.Run(t.Context(), pipeline.FromSlice("t", s.Rows, pipeline.PartitionBy(partition...)), s.Hints()...)
				l.Must(err)
				before, want := m.Texts(), m.Apply(s)
				l.Same("the family", l.Orders(), m.Texts())
				root := info.Loads[0].Tables[0]
				if !root.Committed {
					l.Same("a load without a commit", before, m.Texts())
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
