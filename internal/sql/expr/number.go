package expr

import (
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
)

func operator(op byte) function {
	return function{2, 2, func(b *binder, args []*node) *node { return b.arithmetic(op, args[0], args[1]) }}
}

func ofDouble(apply func(float64) float64) function {
	return simple(doubleType, takes(doubleType), func(_ *frame, x, _, _ value) value { return value{f: apply(x.f)} })
}

func logarithm(apply func(float64) float64) function {
	return simple(doubleType, takes(doubleType), func(_ *frame, x, _, _ value) value {
		return value{null: x.f <= 0, f: apply(x.f)}
	})
}

func bitwise(apply func(x, y int64) int64) function {
	return function{2, 2, func(b *binder, args []*node) *node {
		args, t := b.unify(args, false)
		if classOf(t) != integerClass && classOf(t) != nullClass {
			return b.fail(fault.Configf("a bitwise operator needs integers, not %s", deltaschema.TypeName(t)))
		}
		return b.strict(t, func(_ *frame, x, y, _ value) value { return value{i: apply(x.i, y.i)} }, args...)
	}}
}

var exclusiveOr = bitwise(func(x, y int64) int64 { return x ^ y })

var numberFunctions = map[string]function{
	"+": operator('+'), "-": operator('-'), "*": operator('*'), "/": operator('/'), "% mod": operator('%'),
	"div": {2, 2, (*binder).wholeQuotient},
	"pmod": {2, 2, func(b *binder, args []*node) *node {
		rest := b.arithmetic('%', args[0], args[1])
		shifted := b.arithmetic('%', b.arithmetic('+', rest, args[1]), args[1])
		return b.cast(b.cases([]*node{b.compare(atLeast, rest, constant(byteType, value{})), rest, shifted}), rest.typ, false)
	}},
	"&": bitwise(func(x, y int64) int64 { return x & y }),
	"|": bitwise(func(x, y int64) int64 { return x | y }),
	"^": exclusiveOr,
	"~": {1, 1, func(b *binder, args []*node) *node {
		return exclusiveOr.bind(b, []*node{args[0], constant(byteType, value{i: -1})})
	}},
	"positive":     {1, 1, func(b *binder, args []*node) *node { return b.number(args[0]) }},
	"negative":     {1, 1, func(b *binder, args []*node) *node { return b.negate(args[0], false) }},
	"abs":          {1, 1, func(b *binder, args []*node) *node { return b.negate(args[0], true) }},
	"ceil ceiling": {1, 1, func(b *binder, args []*node) *node { return b.whole(args[0], true) }},
	"floor":        {1, 1, func(b *binder, args []*node) *node { return b.whole(args[0], false) }},
	"round":        {1, 2, (*binder).round},
	"sign signum": ofDouble(func(x float64) float64 {
		if x == 0 || math.IsNaN(x) {
			return x
		}
		return math.Copysign(1, x)
	}),
	"sqrt": ofDouble(math.Sqrt), "cbrt": ofDouble(math.Cbrt), "exp": ofDouble(math.Exp),
	"ln log": logarithm(math.Log), "log10": logarithm(math.Log10), "log2": logarithm(math.Log2),
	"pow power": simple(doubleType, takes(doubleType, doubleType), func(_ *frame, x, y, _ value) value { return value{f: math.Pow(x.f, y.f)} }),
	"isnan": {1, 1, func(b *binder, args []*node) *node {
		x := b.coerce(args[0], doubleType)
		return b.derive(boolType, func(f *frame) value {
			v := x.eval(f)
			return boolean(!v.null && math.IsNaN(v.f))
		}, x)
	}},
}

func (f *frame) integer(v int64, t arrow.DataType) value {
	if !fitsInteger(v, t) {
		return f.overflow(t)
	}
	return value{i: v}
}

func (f *frame) bigInteger(v *big.Int, t arrow.DataType) value {
	if !v.IsInt64() {
		return f.overflow(t)
	}
	return f.integer(v.Int64(), t)
}

func (f *frame) add(x, y int64, t arrow.DataType) value {
	if sum := x + y; (sum > x) == (y > 0) {
		return f.integer(sum, t)
	}
	return f.overflow(t)
}

func (f *frame) subtract(x, y int64, t arrow.DataType) value {
	if difference := x - y; (difference < x) == (y > 0) {
		return f.integer(difference, t)
	}
	return f.overflow(t)
}

func (f *frame) multiply(x, y int64, t arrow.DataType) value {
	if product := x * y; x == 0 || product/x == y && (x != -1 || y != math.MinInt64) {
		return f.integer(product, t)
	}
	return f.overflow(t)
}

func floating(x float64, t arrow.DataType) value {
	if t.ID() == arrow.FLOAT32 {
		x = float64(float32(x))
	}
	return value{f: x}
}

func floorDiv(x, y int64) int64 {
	if x%y < 0 {
		return x/y - 1
	}
	return x / y
}

// number makes a number of an operand that is text or a bare null.
func (b *binder) number(n *node) *node {
	switch {
	case isNumeric(n.typ):
		return n
	case classOf(n.typ) == nullClass:
		return constant(byteType, null)
	}
	return b.coerce(n, doubleType)
}

func (b *binder) arithmetic(op byte, x, y *node) *node {
	if op == '+' && classOf(y.typ) == dateClass {
		x, y = y, x
	}
	if (op == '+' || op == '-') && classOf(x.typ) == dateClass && classOf(y.typ) == integerClass {
		return b.strict(dateType, integerOperation(op, dateType), x, y)
	}
	if isTemporal(x.typ) && isTemporal(y.typ) {
		return b.fail(fault.Unsupportedf("silt does not support %c between two times; use datediff or unix_seconds", op))
	}
	x, y = b.number(x), b.number(y)
	if b.err != nil {
		return x
	}
	t := commonType(x.typ, y.typ, false)
	switch {
	case classOf(t) == decimalClass:
		return b.decimalArithmetic(op, x, y)
	case op == '/':
		t = doubleType
	case classOf(t) == integerClass:
		n := b.strict(t, integerOperation(op, t), x, y)
		if op == '%' {
			n.vector = remainderVector(x, y)
		}
		return n
	}
	return b.strict(t, func(_ *frame, x, y, _ value) value {
		switch {
		case op == '+':
			return floating(x.f+y.f, t)
		case op == '-':
			return floating(x.f-y.f, t)
		case op == '*':
			return floating(x.f*y.f, t)
		case y.f == 0:
			return null
		case op == '/':
			return floating(x.f/y.f, t)
		}
		return floating(math.Mod(x.f, y.f), t)
	}, b.coerce(x, t), b.coerce(y, t))
}

func integerOperation(op byte, t arrow.DataType) func(f *frame, x, y, _ value) value {
	return func(f *frame, x, y, _ value) value {
		switch {
		case op == '+':
			return f.add(x.i, y.i, t)
		case op == '-':
			return f.subtract(x.i, y.i, t)
		case op == '*':
			return f.multiply(x.i, y.i, t)
		case y.i == 0:
			return null
		}
		return value{i: x.i % y.i}
	}
}

// decimalArithmetic types its result by Spark's rules.
func (b *binder) decimalArithmetic(op byte, x, y *node) *node {
	l, r := asDecimal(x), asDecimal(y)
	scale := max(l.Scale, r.Scale)
	t := boundedDecimal(max(l.Precision-l.Scale, r.Precision-r.Scale)+scale+1, scale)
	switch op {
	case '*':
		t = boundedDecimal(l.Precision+r.Precision+1, l.Scale+r.Scale)
	case '/':
		digits := max(leastScale, l.Scale+r.Precision+1)
		t = boundedDecimal(l.Precision-l.Scale+r.Scale+digits, digits)
	case '%':
		t = boundedDecimal(min(l.Precision-l.Scale, r.Precision-r.Scale)+scale, scale)
	}
	return b.strict(t, func(f *frame, x, y, _ value) value {
		if op == '*' {
			return f.decimal(new(big.Int).Mul(x.d, y.d), l.Scale+r.Scale, t)
		}
		left, right := rescale(x.d, l.Scale, scale), rescale(y.d, r.Scale, scale)
		switch {
		case op == '+':
			return f.decimal(new(big.Int).Add(left, right), scale, t)
		case op == '-':
			return f.decimal(new(big.Int).Sub(left, right), scale, t)
		case right.Sign() == 0:
			return null
		case op == '/':
			return f.decimal(divideRounding(rescale(left, 0, t.Scale), right), t.Scale, t)
		}
		return f.decimal(new(big.Int).Rem(left, right), scale, t)
	}, b.coerce(x, l), b.coerce(y, r))
}

func (b *binder) wholeQuotient(args []*node) *node {
	args, t := b.unify([]*node{b.number(args[0]), b.number(args[1])}, true)
	if classOf(t) == floatClass {
		return b.fail(fault.Configf("DIV needs integers or decimals"))
	}
	return b.strict(longType, func(f *frame, x, y, _ value) value {
		switch {
		case y.d != nil && y.d.Sign() != 0:
			return f.bigInteger(new(big.Int).Quo(x.d, y.d), longType)
		case y.i == 0:
			return null
		case y.i == -1:
			return f.subtract(0, x.i, longType)
		}
		return value{i: x.i / y.i}
	}, args...)
}

func (b *binder) negate(n *node, onlyNegative bool) *node {
	n = b.number(n)
	kind := classOf(n.typ)
	return b.unary(n.typ, n, func(f *frame, v value) value {
		switch {
		case kind == floatClass && (!onlyNegative || math.Signbit(v.f)):
			return value{f: -v.f}
		case kind == decimalClass && (!onlyNegative || v.d.Sign() < 0):
			return value{d: new(big.Int).Neg(v.d)}
		case kind == integerClass && (!onlyNegative || v.i < 0):
			return f.subtract(0, v.i, n.typ)
		}
		return v
	})
}

// whole is ceil or floor.
func (b *binder) whole(n *node, up bool) *node {
	n = b.number(n)
	if from, ok := n.typ.(*arrow.Decimal128Type); ok {
		t := decimalType(min(from.Precision-from.Scale+min(from.Scale, 1), maxPrecision), 0)
		return b.unary(t, n, func(f *frame, v value) value {
			q, rest := new(big.Int).DivMod(v.d, powerOfTen(from.Scale), new(big.Int))
			if up && rest.Sign() != 0 {
				q.Add(q, big.NewInt(1))
			}
			return f.decimal(q, 0, t)
		})
	}
	if classOf(n.typ) == floatClass {
		n = b.unary(doubleType, n, func(_ *frame, v value) value {
			if up {
				return value{f: math.Ceil(v.f)}
			}
			return value{f: math.Floor(v.f)}
		})
	}
	return b.cast(n, longType, false)
}

// round takes a half away from zero. A float is rounded as its shortest digits read, as in Spark.
func (b *binder) round(args []*node) *node {
	n, places := b.number(args[0]), int32(0)
	if len(args) == 2 {
		given := args[1].constant
		if given == nil || given.null || classOf(args[1].typ) != integerClass || given.i < -maxExponent || given.i > maxExponent {
			return b.fail(fault.Unsupportedf("silt supports round only with a small constant number of places"))
		}
		places = int32(given.i)
	}
	if from, ok := n.typ.(*arrow.Decimal128Type); ok {
		scale := max(0, min(from.Scale, places))
		t := decimalType(min(max(from.Precision-from.Scale+1, 1-places)+scale, maxPrecision), scale)
		return b.unary(t, n, func(f *frame, v value) value { return f.decimal(rescale(v.d, from.Scale, places), places, t) })
	}
	kind := classOf(n.typ)
	return b.unary(n.typ, n, func(f *frame, v value) value {
		if kind == integerClass {
			return f.bigInteger(rescale(rescale(big.NewInt(v.i), 0, places), places, 0), n.typ)
		}
		d, scale, ok := parseDecimal(strconv.FormatFloat(v.f, 'e', -1, 64))
		if !ok {
			return v
		}
		return floating(decimalFloat(rescale(rescale(d, scale, places), places, max(places, 0)), max(places, 0)), n.typ)
	})
}
