package expr

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
)

type conversion = func(*frame, value) value

func unchanged(_ *frame, v value) value { return v }

// cast is CAST, or with lenient set TRY_CAST, which makes null of an overflow too.
func (b *binder) cast(n *node, to arrow.DataType, lenient bool) *node {
	if n = n.asWritten(to); arrow.TypeEqual(n.typ, to) {
		return n
	}
	if classOf(n.typ) == nullClass {
		return constant(to, null)
	}
	convert := conversionFor(n.typ, to)
	if convert == nil {
		return b.fail(fault.Unsupportedf("silt does not support a cast from %s to %s", deltaschema.TypeName(n.typ), deltaschema.TypeName(to)))
	}
	if lenient {
		return b.unary(to, n, func(_ *frame, v value) value { return convert(&frame{}, v) })
	}
	out := b.unary(to, n, convert)
	if classOf(n.typ) == integerClass && classOf(to) == integerClass && bitsOf(n.typ) < bitsOf(to) {
		out.vector = n.vector
	}
	if isNumeric(n.typ) && isNumeric(to) && classOf(n.typ) != floatClass || isTemporal(n.typ) && isTemporal(to) ||
		classOf(n.typ) == floatClass && classOf(to) == floatClass {
		out.estimate = monotonic(n, convert)
	}
	return out
}

// coerce is the cast that SQL makes unasked. A constant that it would turn into null is a mistake.
func (b *binder) coerce(n *node, to arrow.DataType) *node {
	n = n.asWritten(to)
	from, target := classOf(n.typ), classOf(to)
	allowed := from == target && from != otherClass || from == nullClass || arrow.TypeEqual(n.typ, to) ||
		from == textClass && target != boolClass || target == textClass && from != otherClass ||
		isNumeric(n.typ) && isNumeric(to) || isTemporal(n.typ) && isTemporal(to)
	if !allowed {
		return b.fail(fault.Configf("expected a value of type %s, not %s", deltaschema.TypeName(to), deltaschema.TypeName(n.typ)))
	}
	out := b.cast(n, to, false)
	if from == textClass && n.constant != nil && !n.constant.null && out.constant != nil && out.constant.null {
		return b.fail(fault.Configf("'%s' is not of type %s", n.constant.s, deltaschema.TypeName(to)))
	}
	if convert := conversionFor(n.typ, to); b.watchesText && from == textClass && n.constant == nil && out != n && convert != nil {
		return b.unary(to, n, func(f *frame, v value) value {
			converted := convert(f, v)
			f.unconverted = f.unconverted || converted.null && strings.TrimSpace(v.s) != ""
			return converted
		})
	}
	return out
}

// unify converts nodes to the one type that holds them all. For a comparison, text takes the type of the
// other side, and a decimal may have more digits than any column can.
func (b *binder) unify(nodes []*node, comparing bool) ([]*node, arrow.DataType) {
	nodes = asCodes(nodes)
	t := arrow.DataType(arrow.Null)
	for _, n := range nodes {
		next := commonType(t, n.typ, comparing)
		if next == nil {
			b.fail(fault.Configf("the types %s and %s do not go together", deltaschema.TypeName(t), deltaschema.TypeName(n.typ)))
			return nodes, t
		}
		t = next
	}
	out := make([]*node, len(nodes))
	for i, n := range nodes {
		if classOf(t) == boolClass {
			out[i] = b.cast(n, t, false)
		} else {
			out[i] = b.coerce(n, t)
		}
	}
	return out, t
}

func commonType(a, b arrow.DataType, comparing bool) arrow.DataType {
	if classOf(a) > classOf(b) {
		a, b = b, a
	}
	low, high := classOf(a), classOf(b)
	switch {
	case low == nullClass || arrow.TypeEqual(a, b):
		return b
	case high == nullClass:
		return a
	case low == otherClass:
		return nil
	case isNumeric(a) && isNumeric(b):
		return commonNumber(a, b, comparing)
	case isTemporal(a):
		if low == timestampClass {
			return timestampType
		}
		return b
	case low == textClass && (comparing || high == binaryClass):
		return b
	case high == textClass && comparing:
		switch low {
		case boolClass:
			return a
		case integerClass:
			return decimalType(2*maxPrecision, maxPrecision)
		}
		return doubleType
	case low == textClass || high == textClass && low != boolClass:
		return textType
	}
	return nil
}

// commonNumber takes a of a class no higher than b's.
func commonNumber(a, b arrow.DataType, unbounded bool) arrow.DataType {
	switch {
	case classOf(b) == integerClass && bitsOf(a) > bitsOf(b):
		return a
	case classOf(b) == integerClass, classOf(b) == floatClass && classOf(a) == integerClass:
		return b
	case classOf(b) == floatClass:
		return doubleType
	}
	x, y := asDecimal(&node{typ: a}), b.(*arrow.Decimal128Type)
	whole, scale := max(x.Precision-x.Scale, y.Precision-y.Scale), max(x.Scale, y.Scale)
	if unbounded {
		return decimalType(whole+scale, scale)
	}
	return decimalType(min(whole+scale, maxPrecision), min(scale, maxPrecision-whole))
}

// conversionFor returns nil where there is no such cast.
func conversionFor(from, to arrow.DataType) conversion {
	if deltaschema.IsVariant(from) && classOf(to) == textClass {
		return variantText
	}
	source, target := classOf(from), classOf(to)
	switch {
	case source == otherClass || target == otherClass:
		return nil
	case target == textClass:
		return func(_ *frame, v value) value { return value{s: formatValue(v, from)} }
	case source == textClass:
		return fromText(to)
	case isTemporal(from) && isTemporal(to):
		return betweenTimes(source, target)
	case target == boolClass && isNumeric(from):
		return func(_ *frame, v value) value { return boolean(v.i != 0 || v.f != 0 || v.d != nil && v.d.Sign() != 0) }
	case source == boolClass && isNumeric(to):
		return betweenNumbers(byteType, to)
	case isNumeric(from) && isNumeric(to):
		return betweenNumbers(from, to)
	case source == timestampClass && target == integerClass:
		return func(f *frame, v value) value { return f.integer(floorDiv(v.i, microsPerSecond), to) }
	case source == timestampClass && isNumeric(to):
		convert := betweenNumbers(decimalType(maxPrecision, 6), to)
		return func(f *frame, v value) value { return convert(f, value{d: big.NewInt(v.i)}) }
	case isNumeric(from) && target == timestampClass:
		convert := betweenNumbers(from, decimalType(18, 6))
		return func(f *frame, v value) value {
			if v = convert(f, v); v.null {
				return null
			}
			return value{i: v.d.Int64()}
		}
	}
	return nil
}

// variantText is a string's own text, and the JSON of any other value.
func variantText(_ *frame, v value) value {
	if held := cast.ValueAt(v.nested, int(v.i)); held.Kind != cast.Null {
		return value{s: string(held.AppendText(nil))}
	}
	return null
}

func betweenTimes(source, target class) conversion {
	switch {
	case source == target:
		return unchanged
	case target == dateClass:
		return func(_ *frame, v value) value { return value{i: floorDiv(v.i, microsPerDay)} }
	}
	return func(f *frame, v value) value { return f.multiply(v.i, microsPerDay, timestampType) }
}

func betweenNumbers(from, to arrow.DataType) conversion {
	var scale int32
	if t, ok := from.(*arrow.Decimal128Type); ok {
		scale = t.Scale
	}
	source := classOf(from)
	if t, ok := to.(*arrow.Decimal128Type); ok {
		return func(f *frame, v value) value {
			switch source {
			case integerClass:
				return f.decimal(big.NewInt(v.i), 0, t)
			case floatClass:
				if d, scale, ok := parseDecimal(strconv.FormatFloat(v.f, 'e', -1, 64)); ok {
					return f.decimal(d, scale, t)
				}
				return null
			}
			return f.decimal(v.d, scale, t)
		}
	}
	if classOf(to) == floatClass {
		return func(_ *frame, v value) value {
			switch source {
			case integerClass:
				v.f = float64(v.i)
			case decimalClass:
				v.f = decimalFloat(v.d, scale)
			}
			return floating(v.f, to)
		}
	}
	return func(f *frame, v value) value {
		switch source {
		case floatClass:
			if !(v.f >= math.MinInt64 && v.f < math.MaxInt64) {
				return f.overflow(to)
			}
			v.i = int64(v.f)
		case decimalClass:
			return f.bigInteger(new(big.Int).Quo(v.d, powerOfTen(scale)), to)
		}
		return f.integer(v.i, to)
	}
}

var truthWords = map[string]bool{"t": true, "true": true, "y": true, "yes": true, "1": true,
	"f": false, "false": false, "n": false, "no": false, "0": false}

func fromText(to arrow.DataType) conversion {
	if classOf(to) == binaryClass {
		return unchanged
	}
	target := classOf(to)
	return func(f *frame, v value) value {
		text := strings.TrimFunc(v.s, func(r rune) bool { return r <= ' ' })
		switch target {
		case boolClass:
			if b, ok := truthWords[strings.ToLower(text)]; ok {
				return boolean(b)
			}
		case floatClass:
			x, err := strconv.ParseFloat(text, bitsOf(to))
			if (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(text, "_xX") {
				return value{f: x}
			}
		case integerClass:
			// Text that is out of range is as little an integer as any other.
			whole, fraction, _ := strings.Cut(text, ".")
			if n, err := strconv.ParseInt(whole, 10, bitsOf(to)); err == nil && strings.Trim(fraction, "0123456789") == "" {
				return value{i: n}
			}
		case decimalClass:
			if d, scale, ok := parseDecimal(text); ok {
				return f.decimal(d, scale, to.(*arrow.Decimal128Type))
			}
		default:
			return parseTemporal(text, to)
		}
		return null
	}
}

func formatValue(v value, t arrow.DataType) string {
	switch classOf(t) {
	case boolClass:
		return strconv.FormatBool(v.i != 0)
	case integerClass:
		return strconv.FormatInt(v.i, 10)
	case decimalClass:
		return decimalText(v.d, t.(*arrow.Decimal128Type).Scale)
	case floatClass:
		return formatFloat(v.f, bitsOf(t))
	case dateClass:
		return dayTime(v.i).Format("2006-01-02")
	case timestampClass:
		return microsTime(v.i).Format("2006-01-02 15:04:05.999999")
	}
	return v.s
}

// formatFloat follows Java: always a fraction, and an exponent outside 0.001 to 10,000,000.
func formatFloat(x float64, bits int) string {
	switch {
	case math.IsNaN(x):
		return "NaN"
	case math.IsInf(x, 1):
		return "Infinity"
	case math.IsInf(x, -1):
		return "-Infinity"
	}
	format := byte('E')
	if size := math.Abs(x); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(x, format, -1, bits), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if scientific {
		n, _ := strconv.Atoi(exponent)
		digits += "E" + strconv.Itoa(n)
	}
	return digits
}
