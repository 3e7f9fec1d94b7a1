package sqlread

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

// The types whose binary form is decoded here.
const (
	boolOID        = 16
	byteaOID       = 17
	int8OID        = 20
	int2OID        = 21
	int4OID        = 23
	textOID        = 25
	jsonOID        = 114
	xmlOID         = 142
	float4OID      = 700
	float8OID      = 701
	moneyOID       = 790
	inetOID        = 869
	bpcharOID      = 1042
	varcharOID     = 1043
	dateOID        = 1082
	timeOID        = 1083
	timestampOID   = 1114
	timestamptzOID = 1184
	numericOID     = 1700
	uuidOID        = 2950
	jsonbOID       = 3802
)

// epochDays is 2000-01-01, from which PostgreSQL counts.
const epochDays = 10_957

// postgresDecoder turns rows in the binary format into column values.
type postgresDecoder struct {
	into    *batcher
	oids    []uint32
	scratch []byte
	// ways is worked out at the first row.
	ways []way
}

// way is how a column's usual values go into its builder, with no conversion between.
type way uint8

const (
	converted way = iota
	asWord
	asInt32
	asBool
	asTimestamp
	asText
)

func wayOf(oid uint32, typ arrow.DataType) way {
	switch {
	case oid == int8OID && typ == bigintType, oid == float8OID && typ == doubleType:
		return asWord
	case oid == int4OID && typ == bigintType:
		return asInt32
	case oid == boolOID && typ == booleanType:
		return asBool
	case (oid == timestampOID || oid == timestamptzOID) && typ == cast.TimestampType:
		return asTimestamp
	case (oid == textOID || oid == varcharOID) && typ == textType:
		return asText
	}
	return converted
}

// isUsualTime leaves out the infinities, and the years that Delta lacks.
func isUsualTime(raw []byte) bool {
	micros := int64(binary.BigEndian.Uint64(raw))
	return micros >= (firstDay-epochDays)*microsPerDay && micros < (lastDay+1-epochDays)*microsPerDay
}

func (d *postgresDecoder) row(values [][]byte) error {
	b := d.into
	if len(values) != len(b.columns) || len(values) != len(d.oids) {
		return fmt.Errorf("the server sent %d values for %d columns", len(values), len(b.columns))
	}
	for i := len(d.ways); i < len(values); i++ {
		d.ways = append(d.ways, wayOf(d.oids[i], b.columns[i].typ))
	}
	for i, raw := range values {
		switch builder, way := b.builders[i], d.ways[i]; {
		case raw == nil:
			builder.PadTo(builder.Len() + 1)
		case way == asWord && len(raw) == 8:
			builder.AppendWord(int64(binary.BigEndian.Uint64(raw)))
		case way == asInt32 && len(raw) == 4:
			builder.AppendWord(int64(int32(binary.BigEndian.Uint32(raw))))
		case way == asBool && len(raw) == 1:
			builder.AppendWord(int64(min(raw[0], 1)))
		case way == asTimestamp && len(raw) == 8 && isUsualTime(raw):
			builder.AppendWord(int64(binary.BigEndian.Uint64(raw)) + epochDays*microsPerDay)
		case way == asText:
			// The server has checked the encoding.
			builder.AppendBytes(raw)
			b.bytes += int64(len(raw))
		default:
			v, err := d.value(b.columns[i], d.oids[i], raw)
			if err == nil {
				err = b.add(i, v)
			} else if errors.Is(err, fault.ErrSchema) {
				err = b.refuse(i, v, err)
			}
			if err != nil {
				return err
			}
		}
	}
	return b.endRow()
}

func (d *postgresDecoder) value(c *column, oid uint32, raw []byte) (cast.Value, error) {
	var word int64
	switch len(raw) {
	case 1:
		word = int64(raw[0])
	case 2:
		word = int64(int16(binary.BigEndian.Uint16(raw)))
	case 4:
		word = int64(int32(binary.BigEndian.Uint32(raw)))
	case 8:
		word = int64(binary.BigEndian.Uint64(raw))
	}
	switch oid {
	case boolOID:
		return cast.BoolValue(word != 0), nil
	case int2OID, int4OID, int8OID:
		return cast.Value{Kind: cast.Int, Int: word}, nil
	case float4OID:
		return cast.Value{Kind: cast.Float32, Float: float64(math.Float32frombits(uint32(word)))}, nil
	case float8OID:
		return cast.Value{Kind: cast.Float, Float: math.Float64frombits(uint64(word))}, nil
	case dateOID:
		if word == math.MaxInt32 || word == math.MinInt32 {
			return infinite(c, word)
		}
		return cast.Value{Kind: cast.Date, Int: word + epochDays}, nil
	case timestampOID, timestamptzOID:
		if word == math.MaxInt64 || word == math.MinInt64 {
			return infinite(c, word)
		}
		return cast.Value{Kind: cast.Timestamp, Int: word + epochDays*microsPerDay}, nil
	case byteaOID:
		return cast.Value{Kind: cast.Binary, Bytes: raw}, nil
	case textOID, varcharOID, bpcharOID, jsonOID:
		return cast.Value{Kind: cast.Text, Bytes: raw}, nil
	case uuidOID:
		if len(raw) == 16 {
			d.scratch = appendUUID(d.scratch[:0], raw)
			return cast.Value{Kind: cast.Text, Bytes: d.scratch}, nil
		}
	case numericOID:
		var ok bool
		if d.scratch, ok = appendNumeric(d.scratch[:0], raw); ok {
			return numericValue(c, d.scratch), nil
		}
	}
	return cast.Value{}, fmt.Errorf("the column %q came as %d bytes of the type %d, which cannot be read", c.name, len(raw), oid)
}

func infinite(c *column, sign int64) (cast.Value, error) {
	text := "infinity"
	if sign < 0 {
		text = "-infinity"
	}
	return cast.Value{Kind: cast.Text, Bytes: []byte(text)}, misfit(c, text, "text")
}

func numericValue(c *column, text []byte) cast.Value {
	if last := text[len(text)-1]; last > '9' && arrow.IsFloating(c.typ.ID()) {
		special := math.NaN()
		if last == 'y' {
			special = math.Inf(int(text[0]) - '0')
		}
		return cast.Value{Kind: cast.Float, Float: special}
	}
	return cast.Value{Kind: cast.Number, Bytes: text}
}

func appendUUID(dst, raw []byte) []byte {
	for _, size := range [...]int{4, 2, 2, 2} {
		dst, raw = append(hex.AppendEncode(dst, raw[:size]), '-'), raw[size:]
	}
	return hex.AppendEncode(dst, raw)
}

// appendNumeric spells a numeric as the server would. Its digits are in base 10,000, and weight is the power of the first.
func appendNumeric(dst, raw []byte) ([]byte, bool) {
	if len(raw) < 8 || len(raw) != 8+2*int(binary.BigEndian.Uint16(raw)) {
		return dst, false
	}
	weight, scale, digits := int(int16(binary.BigEndian.Uint16(raw[2:]))), int(binary.BigEndian.Uint16(raw[6:])), raw[8:]
	switch binary.BigEndian.Uint16(raw[4:]) {
	case 0:
	case 0x4000:
		dst = append(dst, '-')
	case 0xC000:
		return append(dst, "NaN"...), true
	case 0xD000:
		return append(dst, "Infinity"...), true
	case 0xF000:
		return append(dst, "-Infinity"...), true
	default:
		return dst, false
	}
	group := func(dst []byte, i int) []byte {
		var n uint16
		if i >= 0 && 2*i < len(digits) {
			n = binary.BigEndian.Uint16(digits[2*i:])
		}
		return append(dst, '0'+byte(n/1000%10), '0'+byte(n/100%10), '0'+byte(n/10%10), '0'+byte(n%10))
	}
	start := len(dst)
	for i := min(weight, 0); i <= weight; i++ {
		dst = group(dst, i)
	}
	zeros := 0
	for start+zeros < len(dst)-1 && dst[start+zeros] == '0' {
		zeros++
	}
	if dst = append(dst[:start], dst[start+zeros:]...); scale == 0 {
		return dst, true
	}
	dst = append(dst, '.')
	end := len(dst) + scale
	for i := weight + 1; len(dst) < end; i++ {
		dst = group(dst, i)
	}
	return dst[:end], true
}
