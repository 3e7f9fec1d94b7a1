package cast

import (
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// ValueAt reads one value of an array of any type. Nested values come as JSON.
func ValueAt(a arrow.Array, i int) Value {
	if a.DataType().ID() == arrow.NULL || a.IsNull(i) {
		return Value{}
	}
	switch a := a.(type) {
	case *array.Boolean:
		return BoolValue(a.Value(i))
	case *array.Int8:
		return intValue(a.Value(i))
	case *array.Int16:
		return intValue(a.Value(i))
	case *array.Int32:
		return intValue(a.Value(i))
	case *array.Int64:
		return intValue(a.Value(i))
	case *array.Uint8:
		return intValue(a.Value(i))
	case *array.Uint16:
		return intValue(a.Value(i))
	case *array.Uint32:
		return intValue(a.Value(i))
	case *array.Uint64:
		if a.Value(i) > math.MaxInt64 {
			return Value{Kind: Number, Bytes: strconv.AppendUint(nil, a.Value(i), 10)}
		}
		return intValue(int64(a.Value(i)))
	case *array.Duration:
		return intValue(a.Value(i))
	case *array.Float16:
		return Value{Kind: Float32, Float: float64(a.Value(i).Float32())}
	case *array.Float32:
		return Value{Kind: Float32, Float: float64(a.Value(i))}
	case *array.Float64:
		return Value{Kind: Float, Float: a.Value(i)}
	case *array.Decimal32:
		return decimalValue(big.NewInt(int64(a.Value(i))), a.DataType())
	case *array.Decimal64:
		return decimalValue(big.NewInt(int64(a.Value(i))), a.DataType())
	case *array.Decimal128:
		return decimalValue(a.Value(i).BigInt(), a.DataType())
	case *array.Decimal256:
		return decimalValue(a.Value(i).BigInt(), a.DataType())
	case interface{ Value(int) string }:
		s := a.Value(i)
		return Value{Kind: Text, Bytes: unsafe.Slice(unsafe.StringData(s), len(s))}
	case array.ExtensionArray:
		return extensionValue(a, i)
	case interface{ Value(int) []byte }:
		return Value{Kind: Binary, Bytes: a.Value(i)}
	case *array.Date32:
		return Value{Kind: Date, Int: int64(a.Value(i))}
	case *array.Date64:
		if ms := int64(a.Value(i)); ms%86_400_000 == 0 {
			return Value{Kind: Date, Int: ms / 86_400_000}
		}
		return timestampValue(int64(a.Value(i)), &arrow.TimestampType{Unit: arrow.Millisecond})
	case *array.Timestamp:
		return timestampValue(int64(a.Value(i)), a.DataType().(*arrow.TimestampType))
	case *array.Time32:
		return clockValue(int64(a.Value(i)), a.DataType().(*arrow.Time32Type).Unit)
	case *array.Time64:
		return clockValue(int64(a.Value(i)), a.DataType().(*arrow.Time64Type).Unit)
	case *array.Dictionary:
		return ValueAt(a.Dictionary(), a.GetValueIndex(i))
	case *array.RunEndEncoded:
		return ValueAt(a.Values(), a.GetPhysicalIndex(i))
	case *array.Struct:
		if columns.IsVariant(a.DataType()) {
			if v, err := columns.VariantAt(a, i); err == nil {
				return FromVariant(v)
			}
		}
		return Value{Kind: JSON, Bytes: appendNestedJSON(nil, a, i)}
	case array.ListLike:
		return Value{Kind: JSON, Bytes: appendNestedJSON(nil, a, i)}
	}
	return Value{Kind: Text, Bytes: []byte(a.ValueStr(i))}
}

func intValue[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](n T) Value {
	return Value{Kind: Int, Int: int64(n)}
}

func decimalValue(n *big.Int, t arrow.DataType) Value {
	scale := int(t.(arrow.DecimalType).GetScale())
	text := new(big.Int).Abs(n).String()
	if scale > 0 {
		text = strings.Repeat("0", max(scale+1-len(text), 0)) + text
		text = text[:len(text)-scale] + "." + text[len(text)-scale:]
	} else if n.Sign() != 0 {
		text += strings.Repeat("0", -scale)
	}
	if n.Sign() < 0 {
		text = "-" + text
	}
	return Value{Kind: Number, Bytes: []byte(text)}
}

func extensionValue(a array.ExtensionArray, i int) Value {
	if extensions.IsVariantExtensionName(a.ExtensionType().ExtensionName()) {
		if whole, err := Array(array.NewSlice(a, int64(i), int64(i+1)), deltaschema.Variant); err == nil {
			return ValueAt(whole, 0)
		}
	}
	v := ValueAt(a.Storage(), i)
	switch name := a.ExtensionType().ExtensionName(); {
	case name == "arrow.bool8":
		return BoolValue(v.Int != 0)
	case name == "arrow.uuid" && len(v.Bytes) == 16:
		h := hex.EncodeToString(v.Bytes)
		return Value{Kind: Text, Bytes: []byte(h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:])}
	}
	return v
}

func timestampValue(n int64, t *arrow.TimestampType) Value {
	v := Value{Kind: Timestamp}
	if t.TimeZone == "" {
		v.Kind = LocalTimestamp
	}
	if t.Unit == arrow.Nanosecond {
		if v.Int, v.Nanos = n/1000, int16(n%1000); v.Nanos < 0 {
			v.Int, v.Nanos = v.Int-1, v.Nanos+1000
		}
		return v
	}
	factor := int64(t.Unit.Multiplier() / time.Microsecond)
	if v.Int = n * factor; v.Int/factor != n {
		// No Delta timestamp reaches that far, so only a text column takes it.
		return Value{Kind: Text, Bytes: []byte(strconv.FormatInt(n, 10) + t.Unit.String() + " since 1970")}
	}
	return v
}

func clockValue(n int64, unit arrow.TimeUnit) Value {
	since := time.Duration(n) * unit.Multiplier()
	if since == 24*time.Hour {
		return Value{Kind: Text, Bytes: []byte("24:00:00")}
	}
	return Value{Kind: Text, Bytes: appendTime(nil, time.Unix(0, int64(since)), time.TimeOnly)}
}

func appendNestedJSON(dst []byte, a arrow.Array, i int) []byte {
	opener := len(dst)
	switch a := a.(type) {
	case *array.Struct:
		dst = append(dst, '{')
		for j := range a.NumField() {
			dst = append(jsonscan.Quote(dst, a.DataType().(*arrow.StructType).Field(j).Name), ':')
			dst = append(ValueAt(a.Field(j), i).AppendJSON(dst), ',')
		}
	case *array.Map:
		dst = append(dst, '{')
		for j, end := a.ValueOffsets(i); j < end; j++ {
			dst = append(jsonscan.Quote(dst, ValueAt(a.Keys(), int(j)).AppendText(nil)), ':')
			dst = append(ValueAt(a.Items(), int(j)).AppendJSON(dst), ',')
		}
	case array.ListLike:
		dst = append(dst, '[')
		for j, end := a.ValueOffsets(i); j < end; j++ {
			dst = append(ValueAt(a.ListValues(), int(j)).AppendJSON(dst), ',')
		}
	}
	return append(dst[:max(len(dst)-1, opener+1)], dst[opener]+2)
}
