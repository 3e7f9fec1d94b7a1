package normalize

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

func TestShapingTypedChanges(t *testing.T) {
	pair := arrow.StructOf(arrow.Field{Name: "n", Type: bigintType, Nullable: true}, arrow.Field{Name: "Pw", Type: textType, Nullable: true})
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: bigintType, Nullable: true}, {Name: "u", Type: pair, Nullable: true},
		{Name: "l", Type: arrow.ListOf(pair), Nullable: true}, {Name: "gone", Type: boolType, Nullable: true},
	}, nil)
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"id":0},
		{"id":1,"u":{"n":1,"Pw":"x"},"l":[{"n":5,"Pw":"x"}]}, {"id":2,"u":{"n":0}}, {"u":{"n":0}}, {"id":4,"gone":true}]`))
	if err != nil {
		t.Fatal(err)
	}
	filter, err := NewFormula("", "u.n > 0")
	if err != nil {
		t.Fatal(err)
	}
	var got []byte
	n := New(t.Context(), Options{
		Table: "t", Keys: []string{"id"}, HardDelete: "gone", Columns: map[string]Hint{"u": {NotNull: true}},
		Shaping: &Shaping{Filter: filter, FilterDeletes: true, Excluded: []Name{NewName("u.pw"), NewName("l__pw")}},
	}, func(c Chunk) error {
		for row := range int(c.Root.NumRows()) {
			for _, a := range c.Root.Columns() {
				got = append(cast.ValueAt(a, row).AppendJSON(got), ' ')
			}
		}
		return nil
	})
	defer n.Abort()
	if err := n.AddBatch(t.Context(), "b", rows.NewSlice(1, 5), false); err != nil {
		t.Fatal(err)
	}
	const want = `1 {"n":1} [{"n":5}] false 2 null null true 4 null null true `
	if report, err := n.Close(); err != nil || string(got) != want || report.Filtered != 2 {
		t.Errorf("got %s, %+v, %v", got, report, err)
	}
}

func FuzzWithoutKey(f *testing.F) {
	f.Add(`{"a":{"b":1,"B":[2]},"c":[{"b":{}}]}`, "a__b")
	f.Fuzz(func(t *testing.T, text, path string) {
		raw := []byte(strings.Trim(text, " \t\r\n"))
		if !jsonscan.Valid(raw) {
			return
		}
		left, _ := withoutKey(nil, raw, path)
		if _, found := valueAtKey(left, path); found || !jsonscan.Valid(left) {
			t.Errorf("%s without %q is %s", raw, path, left)
		}
	})
}

func TestAHiddenValueThatWouldStayIsRefused(t *testing.T) {
	mask, err := NewFormula("email", "md5(email)")
	if err != nil {
		t.Fatal(err)
	}
	schemaOf := func(name string, typ arrow.DataType) *arrow.Schema {
		return arrow.NewSchema([]arrow.Field{{Name: "id", Type: bigintType, Nullable: true}, {Name: name, Type: typ, Nullable: true}}, nil)
	}
	for want, c := range map[string]struct {
		shaping *Shaping
		source  *arrow.Schema
	}{
		"lies in a map":  {&Shaping{Excluded: []Name{NewName("m.ssn")}}, schemaOf("m", arrow.ListOf(arrow.MapOf(textType, textType)))},
		"rename_columns": {&Shaping{Added: []*Formula{mask}, Source: OneOfMany}, schemaOf("email_address", textType)},
	} {
		existing := func(_, _ string) (*arrow.Schema, error) { return schemaOf("email", textType), nil }
		n := New(t.Context(), Options{Table: "t", Shaping: c.shaping, Existing: existing}, func(Chunk) error { return nil })
		err := n.AddSchema(t.Context(), "b", c.source)
		if _, closed := n.Close(); !strings.Contains(fmt.Sprint(err, closed), want) {
			t.Errorf("got %v and %v, want %q", err, closed, want)
		}
	}
}
