package expr

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func randomVectorCondition(r *rand.Rand, depth int) string {
	pick := func(texts ...string) string { return texts[r.IntN(len(texts))] }
	relation := pick("=", "<>", "<", "<=", ">", ">=")
	switch kind := r.IntN(7); {
	case depth > 0 && kind < 3:
		return "(" + randomVectorCondition(r, depth-1) + pick(" and ", " or ") + randomVectorCondition(r, depth-1) + ")"
	case depth > 0 && kind == 3:
		return "not " + randomVectorCondition(r, depth-1)
	}
	number, limit := pick("a", "b", "a % 3", "b % -2", "a % 0"), pick("-1", "0", "2", "2.5", "null", "b", "3000000000")
	return "(" + pick(number+relation+limit, limit+relation+number, "s"+relation+pick("''", "'1'", "1"), number+" in (0, "+limit+")",
		"s in ('', '2')", "d"+relation+pick("'1970-01-02'", "timestamp '1970-01-02 00:00:01'")) + ")"
}

func TestVectorsAgreeWithRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var rows []string
	for range 200 {
		value := func(texts ...string) string { return append(texts, "null")[r.IntN(len(texts)+1)] }
		rows = append(rows, fmt.Sprintf(`{"a":%s,"b":%s,"s":%s,"d":%s}`,
			value("-4", "0", "2", "3"), value("-1", "0", "2"), value(`""`, `"1"`, `"2"`), value(`"1970-01-01"`, `"1970-01-02"`)))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: longType}, {Name: "b", Type: intType}, {Name: "s", Type: textType}, {Name: "d", Type: dateType}}, nil)
	whole, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	if err != nil {
		t.Fatal(err)
	}
	batch, vectors := whole.NewSlice(3, 190), 0
	for range 3000 {
		parsed, err := Parse(randomVectorCondition(r, 2))
		if err != nil {
			t.Fatal(err)
		}
		test, err := parsed.BindCondition(schema)
		if err != nil {
			t.Fatal(err)
		}
		vectors += int(bit(test.root.vector != nil))
		got, err := test.Matches(batch)
		test.root.vector = nil
		if want, wantErr := test.Matches(batch); err != nil || wantErr != nil || !slices.Equal(got, want) {
			t.Fatalf("%s: got %v, %v; want %v, %v", parsed, got, err, want, wantErr)
		}
	}
	if vectors < 500 {
		t.Fatalf("only %d conditions had vectors", vectors)
	}
}
