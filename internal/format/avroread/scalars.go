package avroread

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
)

const millisPerDay = 86_400_000

// scalar appends to a builder of t's Arrow type or, in a union of numbers, of the wider one.
func (d *Decoder) scalar(t *avroType, b array.Builder) {
	switch t.kind {
	case null:
		b.AppendNull()
	case boolean:
		if v := d.sized(1); d.err == nil && v[0] > 1 {
			d.fail(errDamaged)
		} else if d.err == nil {
			b.(*array.BooleanBuilder).Append(v[0] == 1)
		}
	case integer:
		v := d.within(math.MinInt32, math.MaxInt32)
		if narrow, ok := b.(*array.Int32Builder); ok {
			narrow.Append(int32(v))
		} else {
			b.(*array.Int64Builder).Append(v)
		}
	case long:
		b.(*array.Int64Builder).Append(d.long())
	case float:
		if v := d.sized(4); d.err == nil {
			f := math.Float32frombits(binary.LittleEndian.Uint32(v))
			if narrow, ok := b.(*array.Float32Builder); ok {
				narrow.Append(f)
			} else {
				b.(*array.Float64Builder).Append(float64(f))
			}
		}
	case double:
		if v := d.sized(8); d.err == nil {
			b.(*array.Float64Builder).Append(math.Float64frombits(binary.LittleEndian.Uint64(v)))
		}
	case text:
		d.appendText(b, d.sized(-1))
	case blob:
		v := d.sized(t.size)
		if d.grow(int64(len(v))); d.err == nil {
			b.(*array.BinaryBuilder).Append(v)
		}
	case enum:
		if i, ok := d.index(len(t.labels)); ok {
			d.scratch = append(d.scratch[:0], t.labels[i]...)
			d.appendText(b, d.scratch)
		}
	case date:
		b.(*array.Date32Builder).Append(arrow.Date32(d.within(math.MinInt32, math.MaxInt32)))
	case timeMillis:
		b.(*array.Time32Builder).Append(arrow.Time32(d.within(0, millisPerDay-1)))
	case timeMicros:
		b.(*array.Time64Builder).Append(arrow.Time64(d.within(0, 1000*millisPerDay-1)))
	case timestamp:
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(d.long()))
	case decimal:
		v, ok := toDecimal(d.sized(t.size))
		if !ok || !v.FitsInPrecision(t.precision) {
			d.fail(fault.Dataf("a decimal has more than the %d digits of its type", t.precision))
		}
		b.(*array.Decimal128Builder).Append(v)
	case wideDecimal:
		d.appendDecimal(b, d.sized(t.size), int64(t.scale))
	case bigDecimal:
		inner := input{data: d.sized(-1)}
		digits, scale := inner.sized(-1), inner.within(-maxDigits, maxDigits)
		if inner.err != nil {
			d.fail(inner.err)
		}
		d.appendDecimal(b, digits, scale)
	case uuidBytes:
		if v := d.sized(t.size); d.err == nil {
			d.appendText(b, []byte(uuid.UUID(v).String()))
		}
	case duration:
		if v := d.sized(t.size); d.err == nil {
			part := func(n int) uint32 { return binary.LittleEndian.Uint32(v[4*n:]) }
			d.appendText(b, fmt.Appendf(nil, "P%dM%dDT%sS", part(0), part(1), strconv.FormatFloat(float64(part(2))/1000, 'f', -1, 64)))
		}
	}
}

func (d *Decoder) appendText(b array.Builder, v []byte) {
	if d.grow(int64(len(v))); d.err == nil {
		b.(*array.StringBuilder).BinaryBuilder.Append(v)
	}
}

// toDecimal reads a big-endian integer in two's complement.
func toDecimal(b []byte) (_ decimal128.Num, ok bool) {
	var high int64
	var low uint64
	if len(b) > 0 && b[0] >= 0x80 {
		high, low = -1, math.MaxUint64
	}
	for _, next := range b {
		if high<<8>>8 != high {
			return decimal128.Num{}, false
		}
		high, low = high<<8|int64(low>>56), low<<8|uint64(next)
	}
	return decimal128.New(high, low), high != math.MinInt64
}

func (d *Decoder) appendDecimal(b array.Builder, digits []byte, scale int64) {
	if len(digits) > maxDigits {
		d.fail(fault.Dataf("a decimal has more than the limit of %d digits", maxDigits))
		return
	}
	v := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 {
		v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(max(scale, -scale)), nil)
	if scale < 0 {
		d.appendText(b, v.Mul(v, power).Append(nil, 10))
	} else {
		d.appendText(b, []byte(new(big.Rat).SetFrac(v, power).FloatString(int(scale))))
	}
}
