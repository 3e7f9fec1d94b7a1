package render

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
)

func TestFormats(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "x", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
		{Name: "=s", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "m", Type: arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.Binary), Nullable: true},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(
		`[{"x":-1.5,"=s":"=1+1","m":[{"key":1,"value":"AA=="}]},{"x":"NaN","=s":"\u001b\"界"},{"=s":""}]`))
	if err != nil {
		t.Fatal(err)
	}
	for format, want := range map[string]string{
		"jsonl": `{"x":-1.5,"=s":"=1+1","m":[[1,"AA=="]]}` + "\n" + `{"x":"NaN","=s":"\u001b\"界","m":null}` + "\n" + `{"x":null,"=s":"","m":null}` + "\n",
		"csv":   "x,'=s,m\n-1.5,'=1+1,\"[[1,\"\"AA==\"\"]]\"\nNaN,\"\x1b\"\"界\",\n,\"\",\n",
		"table": "   x  =s       m\n----  -------  ------------\n-1.5  =1+1     [[1,\"AA==\"]]\n NaN  \\x1b\"界  NULL\nNULL           NULL\n",
	} {
		var out strings.Builder
		w, err := New(&out, format, schema)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(w.Write(batch), w.Close()); err != nil || out.String() != want {
			t.Errorf("%s: %v, got\n%s\nwant\n%s", format, err, out.String(), want)
		}
	}
	if _, err := New(nil, "xml", schema); !errors.Is(err, fault.ErrConfig) {
		t.Error(err)
	}
}

func TestVariant(t *testing.T) {
	const want = `{"a":[1,"x",null,{"b":true}],"c":{}}`
	v, err := variant.ParseJSON(want, false)
	if err != nil {
		t.Fatal(err)
	}
	stored := func(value []byte) *array.Struct {
		b := array.NewStructBuilder(memory.DefaultAllocator, deltaschema.Variant)
		b.Append(true)
		b.FieldBuilder(0).(*array.BinaryBuilder).Append(v.Metadata().Bytes())
		b.FieldBuilder(1).(*array.BinaryBuilder).Append(value)
		return b.NewStructArray()
	}
	if got, err := appendVariant(nil, stored(v.Bytes()), 0); string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := appendVariant(nil, stored(v.Bytes()[:3]), 0); !errors.Is(err, fault.ErrData) {
		t.Errorf("a cut value gave %v", err)
	}
}

func TestCSVCannotSteerATerminal(t *testing.T) {
	if got := newCSV(arrow.NewSchema(nil, nil), true).appendCell(nil, []byte("a\x1b[2J\u009b"), true); string(got) != `a\x1b[2J\u009b` {
		t.Errorf("got %q", got)
	}
}
