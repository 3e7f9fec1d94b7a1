package files

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestDealCoversEveryByteOnceAndEvenly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 3000 {
		found := make([]file, random.IntN(12))
		cutters := make([]func(int64) int64, len(found))
		tasks, plain := 1+random.IntN(9), round%2 == 0
		var total int64
		for i := range found {
			size, step := random.Int64N(1<<random.IntN(26)), int64(1)
			found[i].name, found[i].Size, total = strconv.Itoa(i), size, total+size+openingCost
			if !plain {
				step += random.Int64N(size + 1)
			}
			if size >= 2*leastPiece && (plain || random.IntN(2) == 0) {
				cutters[i] = func(offset int64) int64 { return min((offset+step/2)/step*step, size) }
			}
		}
		parts := deal(found, cutters, total, tasks)
		next, at := 0, int64(0)
		for _, p := range parts {
			var taken int64
			for _, piece := range p.Pieces {
				if piece.Name != strconv.Itoa(next) || piece.From != at {
					t.Fatalf("round %d: %+v does not start at byte %d of file %d", round, piece, at, next)
				}
				if at = piece.To; at == 0 || at == found[next].Size {
					piece.To, next, at = found[next].Size, next+1, 0
				}
				taken += piece.To - piece.From
			}
			if len(p.Pieces) == 0 && len(found) > 0 || plain && taken > total*3/2/int64(tasks)+4*leastPiece {
				t.Fatalf("round %d: one of %d tasks has %d of %d bytes", round, tasks, taken, total)
			}
		}
		if next != len(found) || len(parts) > tasks {
			t.Fatalf("round %d: %d parts for %d tasks hold %d of %d files", round, len(parts), tasks, next, len(found))
		}
	}
}
