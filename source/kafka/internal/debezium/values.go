package debezium

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

const (
	decimalName  = "org.apache.kafka.connect.data.Decimal"
	zonedName    = "io.debezium.time.ZonedTimestamp"
	precisionKey = "connect.decimal.precision"
	// mostDigits bounds the work of spelling one decimal.
	mostDigits = 20_000
)

var (
	textType  arrow.DataType = arrow.BinaryTypes.String
	nanosType arrow.DataType = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}
)

// reader gives JSON that is not null its meaning.
type reader func(raw []byte) (cast.Value, bool)

func asItIs(raw []byte) (cast.Value, bool) { return cast.FromJSON(raw), true }

var plainTypes = map[string]arrow.DataType{
	"int8": arrow.PrimitiveTypes.Int8, "int16": arrow.PrimitiveTypes.Int16, "int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"float": arrow.PrimitiveTypes.Float32, "float32": arrow.PrimitiveTypes.Float32,
	"double": arrow.PrimitiveTypes.Float64, "float64": arrow.PrimitiveTypes.Float64,
	"boolean": arrow.FixedWidthTypes.Boolean, "bytes": arrow.BinaryTypes.Binary,
}

// column returns the type of the field's column. Arrays, maps and structs are JSON, as they are from a database.
func (f field) column() (arrow.DataType, reader) {
	switch f.Name {
	case decimalName:
		return f.decimal()
	case "io.debezium.data.VariableScaleDecimal":
		return &arrow.Decimal128Type{Precision: cast.MaxPrecision, Scale: 9}, func(raw []byte) (cast.Value, bool) {
			scale, ok := cast.ParseInt(Member(raw, "scale"))
			v, decoded := unscaled(Member(raw, "value"), scale)
			return v, ok && decoded
		}
	case "io.debezium.time.Date", "org.apache.kafka.connect.data.Date":
		return arrow.FixedWidthTypes.Date32, counted(date)
	case "io.debezium.time.Timestamp", "org.apache.kafka.connect.data.Timestamp":
		return cast.TimestampType, timestamps(1000)
	case "io.debezium.time.MicroTimestamp":
		return cast.TimestampType, timestamps(1)
	case "io.debezium.time.NanoTimestamp":
		return nanosType, counted(func(n int64) cast.Value {
			if n >= endOfTime || n <= startOfTime {
				return infinite(n > 0)
			}
			rest := (n%1000 + 1000) % 1000
			return cast.Value{Kind: cast.LocalTimestamp, Int: (n - rest) / 1000, Nanos: int16(rest)}
		})
	case zonedName:
		return cast.TimestampType, asItIs
	case "io.debezium.time.IsoTimestamp":
		return cast.TimestampType, withoutZone
	case "io.debezium.time.IsoDate":
		return arrow.FixedWidthTypes.Date32, withoutZone
	case "io.debezium.time.Time", "org.apache.kafka.connect.data.Time":
		return textType, timesOfDay(1e3)
	case "io.debezium.time.MicroTime":
		return textType, timesOfDay(1e6)
	case "io.debezium.time.NanoTime":
		return textType, timesOfDay(1e9)
	}
	if typ := plainTypes[f.Type]; typ != nil {
		return typ, asItIs
	}
	if f.Type == "array" && f.Items != nil {
		_, item := f.Items.column()
		return textType, arrayOf(item)
	}
	return textType, asItIs
}

func (f field) decimal() (arrow.DataType, reader) {
	scale, _ := strconv.Atoi(f.Parameters["scale"])
	precision, err := strconv.Atoi(f.Parameters[precisionKey])
	if err != nil || precision < 1 {
		precision = cast.MaxPrecision + min(scale, 0)
	}
	typ := textType
	if digits := max(precision-min(scale, 0), scale); digits > 0 && digits <= cast.MaxPrecision {
		typ = &arrow.Decimal128Type{Precision: int32(digits), Scale: int32(max(scale, 0))}
	}
	return typ, func(raw []byte) (cast.Value, bool) {
		if f.spelled || raw[0] != '"' {
			return asItIs(raw)
		}
		return unscaled(raw, int64(scale))
	}
}

// unscaled reads a big-endian integer in two's complement, in base64.
func unscaled(raw []byte, scale int64) (cast.Value, bool) {
	if jsonscan.At(raw, 0) != '"' {
		return cast.Value{}, false
	}
	data, err := base64.StdEncoding.AppendDecode(nil, jsonscan.Unquote(raw))
	if err != nil || len(data) == 0 || len(data) > mostDigits || scale > mostDigits || scale < -mostDigits {
		return cast.Value{}, false
	}
	n, sign := new(big.Int).SetBytes(data), ""
	if data[0] >= 0x80 {
		n, sign = n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))), n), "-"
	}
	digits := n.String()
	if scale > 0 {
		digits = strings.Repeat("0", max(int(scale)+1-len(digits), 0)) + digits
		digits = digits[:len(digits)-int(scale)] + "." + digits[len(digits)-int(scale):]
	} else if n.Sign() != 0 {
		digits += strings.Repeat("0", int(-scale))
	}
	return cast.Value{Kind: cast.Number, Bytes: []byte(sign + digits)}, true
}

// counted reads a count of some unit. Avro's decoder has spelled those that have a logical type of Avro's too.
func counted(meaning func(int64) cast.Value) reader {
	return func(raw []byte) (cast.Value, bool) {
		if raw[0] == '"' {
			return withoutZone(raw)
		}
		n, ok := cast.ParseInt(raw)
		return meaning(n), ok
	}
}

// withoutZone takes off the UTC that stands for no zone.
func withoutZone(raw []byte) (cast.Value, bool) {
	v := cast.FromJSON(raw)
	v.Bytes = bytes.TrimSuffix(bytes.TrimSuffix(v.Bytes, []byte("Z")), []byte("+00:00"))
	return v, true
}

// PostgreSQL's driver has these for infinite timestamps, in any unit.
const startOfTime, endOfTime = -9223372036832400000, 9223372036825200000

func infinite(positive bool) cast.Value {
	if positive {
		return cast.Value{Kind: cast.Text, Bytes: []byte("infinity")}
	}
	return cast.Value{Kind: cast.Text, Bytes: []byte("-infinity")}
}

// date makes text of a count that is no date. An infinite one has overflowed on its way here, so its sign says nothing.
func date(days int64) cast.Value {
	const last, infinity = cast.LastYear * 365, -2147472692
	switch {
	case days == infinity:
		return infinite(true)
	case days > last || days < -last:
		return cast.Value{Kind: cast.Text, Bytes: fmt.Appendf(nil, "%d days", days)}
	}
	return cast.Value{Kind: cast.Date, Int: days}
}

func timestamps(micros int64) reader {
	const last = cast.LastYear * 365 * 86_400 * 1_000_000
	return counted(func(n int64) cast.Value {
		if n > last/micros || n < -last/micros {
			return infinite(n > 0)
		}
		return cast.Value{Kind: cast.LocalTimestamp, Int: n * micros}
	})
}

// timesOfDay also reads MySQL's, which may be negative or longer than a day.
func timesOfDay(perSecond uint64) reader {
	return counted(func(count int64) cast.Value {
		var text []byte
		n := uint64(count)
		if count < 0 {
			text, n = append(text, '-'), -n
		}
		seconds, nanos := n/perSecond, n%perSecond*(1e9/perSecond)
		text = fmt.Appendf(text, "%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
		if nanos%1000 != 0 {
			text = fmt.Appendf(text, ".%09d", nanos)
		} else if nanos != 0 {
			text = fmt.Appendf(text, ".%06d", nanos/1000)
		}
		return cast.Value{Kind: cast.Text, Bytes: text}
	})
}

func arrayOf(item reader) reader {
	return func(raw []byte) (cast.Value, bool) {
		if raw[0] != '[' {
			return cast.Value{}, false
		}
		text := []byte{'['}
		for _, raw := range jsonscan.Members(raw) {
			v, ok := cast.Value{}, true
			if orNil(raw) != nil {
				v, ok = item(raw)
			}
			if !ok {
				return v, false
			}
			text = append(v.AppendJSON(text), ',')
		}
		return cast.Value{Kind: cast.JSON, Bytes: append(bytes.TrimSuffix(text, []byte(",")), ']')}, true
	}
}
