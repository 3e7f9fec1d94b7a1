package render

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

func isNull(a arrow.Array, i int) bool { return a.DataType().ID() == arrow.NULL || a.IsNull(i) }

// appendText formats a value that is not null, without quotes. A nested value is JSON.
func appendText(dst []byte, a arrow.Array, i int) ([]byte, error) {
	switch a := a.(type) {
	case *array.String:
		return append(dst, a.Value(i)...), nil
	case *array.Boolean:
		return strconv.AppendBool(dst, a.Value(i)), nil
	case *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		return strconv.AppendInt(dst, columns.Int(a, i), 10), nil
	case *array.Float32:
		return appendFloat(dst, float64(a.Value(i)), 32), nil
	case *array.Float64:
		return appendFloat(dst, a.Value(i), 64), nil
	case *array.Decimal128:
		return append(dst, columns.DecimalText(a.Value(i), a.DataType().(*arrow.Decimal128Type).Scale)...), nil
	case *array.Binary:
		return base64.StdEncoding.AppendEncode(dst, a.Value(i)), nil
	case *array.Date32:
		return a.Value(i).ToTime().AppendFormat(dst, time.DateOnly), nil
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		return appendTimestamp(dst, a.Value(i).ToTime(t.Unit), t.TimeZone != ""), nil
	case *array.Struct, *array.List, *array.Map:
		return appendJSON(dst, a, i)
	}
	return append(dst, a.ValueStr(i)...), nil
}

func appendTimestamp(dst []byte, t time.Time, zoned bool) []byte {
	dst = t.UTC().AppendFormat(dst, "2006-01-02T15:04:05.000000")
	if zoned {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendFloat(dst []byte, v float64, bits int) []byte {
	switch {
	case math.IsNaN(v):
		return append(dst, "NaN"...)
	case math.IsInf(v, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(v, -1):
		return append(dst, "-Infinity"...)
	}
	return cast.AppendFloat(dst, v, bits)
}

// isBare reports whether JSON has the value without quotes.
func isBare(a arrow.Array, i int) bool {
	switch a := a.(type) {
	case *array.Float32:
		return finite(float64(a.Value(i)))
	case *array.Float64:
		return finite(a.Value(i))
	}
	return a.DataType().ID() == arrow.BOOL || arrow.IsInteger(a.DataType().ID())
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func appendJSON(dst []byte, a arrow.Array, i int) (_ []byte, err error) {
	if isNull(a, i) {
		return append(dst, "null"...), nil
	}
	switch a := a.(type) {
	case *array.String:
		return appendQuoted(dst, a.Value(i)), nil
	case *array.Struct:
		t := a.DataType().(*arrow.StructType)
		if deltaschema.IsVariant(t) {
			return appendVariant(dst, a, i)
		}
		dst = append(dst, '{')
		for f := range a.NumField() {
			dst = append(appendQuoted(separate(dst), t.Field(f).Name), ':')
			if dst, err = appendJSON(dst, a.Field(f), i); err != nil {
				return dst, err
			}
		}
		return append(dst, '}'), nil
	case *array.Map:
		dst = append(dst, '[')
		for j, to := a.ValueOffsets(i); j < to; j++ {
			if dst, err = appendJSON(append(separate(dst), '['), a.Keys(), int(j)); err != nil {
				return dst, err
			}
			if dst, err = appendJSON(append(dst, ','), a.Items(), int(j)); err != nil {
				return dst, err
			}
			dst = append(dst, ']')
		}
		return append(dst, ']'), nil
	case *array.List:
		dst = append(dst, '[')
		for j, to := a.ValueOffsets(i); j < to; j++ {
			if dst, err = appendJSON(separate(dst), a.ListValues(), int(j)); err != nil {
				return dst, err
			}
		}
		return append(dst, ']'), nil
	}
	if isBare(a, i) {
		return appendText(dst, a, i)
	}
	dst, err = appendText(append(dst, '"'), a, i)
	return append(dst, '"'), err
}

func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last != '{' && last != '[' {
		return append(dst, ',')
	}
	return dst
}

// appendQuoted also escapes the control characters that JSON allows, since they can drive a terminal.
func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r >= ' ' && r < 0x7f:
			dst = append(dst, byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r < 0xa0:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}
