package columns

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestAPlainNoIsNoMark(t *testing.T) {
	for _, c := range []struct {
		typ     arrow.DataType
		no, yes string
	}{
		{arrow.FixedWidthTypes.Boolean, `null, false`, `true`},
		{arrow.PrimitiveTypes.Int8, `0`, `1, -1`},
		{arrow.PrimitiveTypes.Int64, `null, 0`, `1, 2`},
		{arrow.PrimitiveTypes.Float32, `0`, `1`},
		{arrow.PrimitiveTypes.Float64, `0, -0.0, "NaN"`, `0.5, -1`},
		{&arrow.Decimal128Type{Precision: 5, Scale: 2}, `"0.00"`, `"0.01", "-1"`},
		{arrow.BinaryTypes.String, `"", " ", "0", "0.0", "False", "F", "NO", "n ", "off", "0000-00-00 00:00:00"`, `"1", "10", "t", "D", "-", "2024-01-01"`},
		{arrow.BinaryTypes.Binary, `"", "AA==", "MA=="`, `"AQ==", "AAE="`},
		{arrow.FixedWidthTypes.Date32, `null`, `"1970-01-01"`},
	} {
		for want, values := range map[bool]string{false: c.no, true: c.yes} {
			a, _, err := array.FromJSON(memory.DefaultAllocator, c.typ, strings.NewReader("["+values+"]"))
			if err != nil {
				t.Fatal(err)
			}
			for i := range a.Len() {
				if Marked(a, i) != want {
					t.Errorf("%s %q: marked is %v", c.typ, a.ValueStr(i), !want)
				}
			}
		}
	}
}
