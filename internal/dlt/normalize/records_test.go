package normalize

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
)

// Whatever a record holds, it is one row or one reject, with its own offset.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(`{"a":1}|{"a":[{"b":2}|{}{}||[{}]|{"a":"x","offset":7}|{"offset":{"a":1}}| {"a":2}` + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		r := Records{Log: "log", JSON: bytes.Split(text, []byte("|"))}
		for i := range r.JSON {
			r.Offsets = append(r.Offsets, int64(2*i))
		}
		schema := arrow.NewSchema([]arrow.Field{{Name: "offset", Type: bigintType}}, nil)
		r.Columns = array.NewRecordBatch(schema, []arrow.Array{columns.Of(bigintType, r.Offsets)}, int64(len(r.Offsets)))
		var seen []int64
		n := New(t.Context(), Options{Table: "t", MaxNesting: -1, Direct: true, Reject: true}, func(c Chunk) error {
			for _, reject := range c.Rejects {
				seen = append(seen, reject.Position)
			}
			if c.Root != nil {
				seen = append(seen, columns.Values[int64](columns.Named(c.Root, "offset"))...)
			}
			return nil
		})
		defer n.Abort()
		if err := n.AddRecords(t.Context(), r); err != nil {
			t.Fatal(err)
		}
		if _, err := n.Close(); err != nil && !IsBadInput(err) {
			t.Fatal(err)
		} else if slices.Sort(seen); err == nil && !slices.Equal(seen, r.Offsets) {
			t.Fatalf("got the offsets %v, want %v", seen, r.Offsets)
		}
	})
}
