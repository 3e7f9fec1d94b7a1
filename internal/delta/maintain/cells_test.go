package maintain_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func TestAPointQueryReadsFewFiles(t *testing.T) {
	const span = 1 << 30
	type point struct{ X, Y int64 }
	for name, c := range map[string]struct {
		y      func(r *rand.Rand, x int64) int64
		files  int64
		memory int64
		// share is the most of the files that a query on one column may read on average. A grid of 4 by 4 gives a quarter.
		share float64
	}{
		"a little fewer": {files: 14, memory: 1 << 30, share: 0.26},
		"16":             {files: 16, memory: 1 << 30, share: 0.26},
		"a little more":  {files: 18, memory: 1 << 30, share: 0.26},
		"on disk":        {files: 16, memory: 1 << 20, share: 0.28},
		"alike":          {files: 16, memory: 1 << 30, share: 0.2, y: func(r *rand.Rand, x int64) int64 { return (x + r.Int64N(span/20)) % span }},
		"two values":     {files: 16, memory: 1 << 30, share: 0.32, y: func(r *rand.Rand, _ int64) int64 { return r.Int64N(2) }},
	} {
		r, points := rand.New(rand.NewPCG(1, 1)), make([]point, 40_000)
		for i := range points {
			if points[i] = (point{r.Int64N(span), r.Int64N(span)}); c.y != nil {
				points[i].Y = c.y(r, points[i].X)
			}
		}
		l := laketest.New(t)
		l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromSlice("t", points))))
		whole, err := l.Table("t").Describe(t.Context())
		l.Must(err)
		target := whole.Bytes / c.files
		l.Must(laketest.ErrorOf(l.Table("t").ZOrder(t.Context(), []string{"x", "y"}, destination.TargetSize(target), destination.MemoryLimit(c.memory))))
		files, read, rows := l.LiveFiles("t"), 0, 0
		probes := points[:500]
		for _, f := range files {
			var stats struct {
				NumRecords           int
				MinValues, MaxValues point
			}
			l.Must(json.Unmarshal([]byte(f.Stats), &stats))
			for _, p := range probes {
				if stats.MinValues.X <= p.X && p.X <= stats.MaxValues.X {
					read++
				}
				if stats.MinValues.Y <= p.Y && p.Y <= stats.MaxValues.Y {
					read++
				}
			}
			if rows += stats.NumRecords; f.Size > target*3/2 || f.Size < target/4 {
				t.Errorf("%s: a file has %d bytes, and the target is %d", name, f.Size, target)
			}
		}
		if share := float64(read) / float64(2*len(probes)*len(files)); share > c.share || rows != len(points) || len(files) > 24 {
			t.Errorf("%s: a query reads %.2f of %d files, which have %d rows", name, share, len(files), rows)
		}
		if again, err := l.Table("t").Compact(t.Context(), destination.TargetSize(target*3/2)); err != nil || again.FilesRemoved > 0 {
			t.Errorf("%s: a compaction undid the order: %+v, %v", name, again, err)
		}
	}
}
