package parquetwrite

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestWithoutNullsKeepsEachValueOfAnySlice(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for round := range 500 {
		texts, valid := make([]string, 200), make([]bool, 200)
		for i := range texts {
			// In every other round there is text under the nulls.
			if valid[i] = r.IntN(10) < round%11; valid[i] || round%2 == 0 {
				texts[i] = strings.Repeat(string(rune('a'+i%26)), r.IntN(4))
			}
		}
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.AppendValues(texts, valid)
		from := r.IntN(len(texts))
		to := from + r.IntN(len(texts)-from+1)
		var got, want []string
		for i := from; i < to; i++ {
			if valid[i] {
				want = append(want, texts[i])
			}
		}
		values := withoutNulls(array.NewSlice(b.NewArray(), int64(from), int64(to)))
		for i := range values.Len() {
			got = append(got, values.ValueStr(i))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("round %d: got %q, want %q", round, got, want)
		}
	}
}
