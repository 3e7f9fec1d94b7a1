package exchange

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/storage"
)

// Whatever happens to a file, a section gives its own rows or an error.
func FuzzSection(f *testing.F) {
	f.Add(0, []byte{})
	f.Add(3, []byte{0xff, 0xff})
	f.Add(200, []byte{1})
	f.Fuzz(func(t *testing.T, at int, patch []byte) {
		store, w, want := memstore.New(), NewWriter(0), []int64{5, -1, 5, 9}
		defer w.Close()
		keys := columns.Of(arrow.PrimitiveTypes.Int64, want)
		b := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "k", Type: keys.DataType()}}, nil), []arrow.Array{keys}, 4)
		if err := w.Hash("keys", b, []string{"k"}, 1); err != nil {
			t.Fatal(err)
		}
		name, streams, err := w.Upload(t.Context(), store)
		if err != nil {
			t.Fatal(err)
		}
		data, _ := storage.ReadAll(t.Context(), store, name)
		copy(data[uint(at)%uint(len(data)):], patch)
		if err := storage.Put(t.Context(), store, name, data); err != nil {
			t.Fatal(err)
		}
		section := streams["keys"][0]
		section.File = name
		var got []int64
		for b, err := range Read(t.Context(), store, []Section{section}) {
			if err != nil && len(patch) > 0 {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			got = append(got, columns.Values[int64](b.Column(0))...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v", got)
		}
	})
}
