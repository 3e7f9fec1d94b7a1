package columns

import (
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Marked reports that a value is neither null nor a plain no: false, a zero, or a text that spells one of these.
func Marked(a arrow.Array, i int) bool {
	if a.IsNull(i) {
		return false
	}
	switch a := a.(type) {
	case *array.Boolean:
		return a.Value(i)
	case *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		return Int(a, i) != 0
	case *array.Float32:
		// NaN is how data frames spell a null, and is not above zero.
		return math.Abs(float64(a.Value(i))) > 0
	case *array.Float64:
		return math.Abs(a.Value(i)) > 0
	case *array.Decimal128:
		return a.Value(i).Sign() != 0
	case *array.String:
		return !saysNo(a.Value(i))
	case *array.Binary:
		return !saysNo(a.ValueString(i))
	}
	return true
}

func saysNo(text string) bool {
	// A dump of MySQL has a BIT as its bytes.
	text = strings.TrimSpace(strings.Trim(text, "\x00"))
	for _, word := range [...]string{"", "false", "f", "no", "n", "off"} {
		if strings.EqualFold(text, word) {
			return true
		}
	}
	// Zero in any spelling, and MySQL's zero date, which stands for "never".
	return strings.Contains(text, "0") && strings.Trim(text, "0+-.,: ") == ""
}
