package columns

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestHashesGoByContentAlone(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "a", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "b", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
		{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "l", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64), Nullable: true},
	}, nil)
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(
		`[{}, {"a":0}, {"b":0}, {"a":0,"b":0}, {"a":1,"b":2}, {"a":2,"b":1}, {"s":""}, {"s":"x"}, {"l":[]}, {"l":[null]}, {"l":[1.5]}]`))
	if err != nil {
		t.Fatal(err)
	}
	names, seen := []string{"a", "b", "s", "l"}, map[uint64]bool{}
	for row, hash := range Hashes(b, names) {
		if seen[hash] {
			t.Errorf("row %d has the hash of an earlier one", row)
		}
		seen[hash] = true
		if alone := Hashes(b.NewSlice(int64(row), int64(row+1)), names)[0]; alone != hash {
			t.Errorf("row %d has another hash in a slice", row)
		}
	}
	if Hashes(Without(b, "b", "s", "l"), names)[1] != Hashes(b, names)[1] {
		t.Error("a missing column is not a null")
	}
}
