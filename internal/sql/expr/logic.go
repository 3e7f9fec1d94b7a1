package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// relation says which outcomes of a comparison make it true.
type relation struct{ less, equal, greater bool }

var (
	equals  = relation{equal: true}
	atLeast = relation{equal: true, greater: true}
	atMost  = relation{equal: true, less: true}
)

func (r relation) holds(order int) bool {
	return order < 0 && r.less || order == 0 && r.equal || order > 0 && r.greater
}

func comparison(r relation) function {
	return function{2, 2, func(b *binder, args []*node) *node { return b.compare(r, args[0], args[1]) }}
}

var logicFunctions = map[string]function{
	"= ==":  comparison(equals),
	"<> !=": comparison(relation{less: true, greater: true}),
	"<":     comparison(relation{less: true}),
	">":     comparison(relation{greater: true}),
	"<=":    comparison(atMost),
	">=":    comparison(atLeast),
	"<=> equal_null": {2, 2, func(b *binder, args []*node) *node {
		x, y := b.isNull(args[0]), b.isNull(args[1])
		return b.connect(true, b.connect(false, x, y), b.connect(false, b.not(x), b.not(y), b.compare(equals, args[0], args[1])))
	}},
	"between": {3, 3, func(b *binder, args []*node) *node {
		return b.connect(false, b.compare(atLeast, args[0], args[1]), b.compare(atMost, args[0], args[2]))
	}},
	"in":        {2, many, (*binder).in},
	"and":       {2, many, func(b *binder, args []*node) *node { return b.connect(false, args...) }},
	"or":        {2, many, func(b *binder, args []*node) *node { return b.connect(true, args...) }},
	"not":       {1, 1, func(b *binder, args []*node) *node { return b.not(args[0]) }},
	"isnull":    {1, 1, func(b *binder, args []*node) *node { return b.isNull(args[0]) }},
	"isnotnull": {1, 1, func(b *binder, args []*node) *node { return b.not(b.isNull(args[0])) }},
	"case":      {3, many, (*binder).cases},
	"if iff":    {3, 3, (*binder).cases},
	"nvl2":      {3, 3, func(b *binder, args []*node) *node { return b.cases([]*node{b.isNull(args[0]), args[2], args[1]}) }},
	"nullif": {2, 2, func(b *binder, args []*node) *node {
		return b.cases([]*node{b.compare(equals, args[0], args[1]), constant(arrow.Null, null), args[0]})
	}},
	"coalesce":   {1, many, (*binder).coalesce},
	"nvl ifnull": {2, 2, (*binder).coalesce},
	"greatest":   {2, many, func(b *binder, args []*node) *node { return b.extreme(args, 1) }},
	"least":      {2, many, func(b *binder, args []*node) *node { return b.extreme(args, -1) }},
}

func (b *binder) ordered(nodes []*node, comparing bool) ([]*node, func(x, y value) int) {
	nodes, t := b.unify(nodes, comparing)
	if order(t) == nil {
		b.fail(fault.Unsupportedf("silt does not support comparing values of type %s", deltaschema.TypeName(t)))
	}
	return nodes, order(t)
}

func (b *binder) compare(r relation, left, right *node) *node {
	sides, compare := b.ordered([]*node{left, right}, true)
	left, right = sides[0], sides[1]
	n := b.derive(boolType, func(f *frame) value {
		x, y := left.eval(f), right.eval(f)
		if x.null || y.null {
			return null
		}
		return boolean(r.holds(compare(x, y)))
	}, left, right)
	n.vector = compareVector(r, left, right)
	n.estimate = func(s *survey) extent { return compareExtents(r, s.extent(left), s.extent(right), compare) }
	return n
}

// connect is OR if one true operand decides it, and AND if one false operand does.
func (b *binder) connect(decisive bool, args ...*node) *node {
	operands := make([]*node, len(args))
	for i, arg := range args {
		operands[i] = b.coerce(arg, boolType)
	}
	n := b.derive(boolType, func(f *frame) value {
		result := boolean(!decisive)
		for _, operand := range operands {
			if v := operand.eval(f); v.null {
				result = null
			} else if v.isTrue() == decisive {
				return v
			}
		}
		return result
	}, operands...)
	n.vector = connectVector(decisive, operands)
	n.estimate = func(s *survey) extent {
		anyDecides, allYield, noNull := false, true, true
		for _, operand := range operands {
			e := s.extent(operand)
			anyDecides, allYield = anyDecides || e.mayBe(decisive), allYield && e.mayBe(!decisive)
			if noNull = noNull && e.noNull; e.noNull && !e.mayBe(!decisive) {
				return truthExtent(decisive, !decisive).nullOnlyWith(true)
			}
		}
		if decisive {
			return truthExtent(anyDecides, allYield).nullOnlyWith(noNull)
		}
		return truthExtent(allYield, anyDecides).nullOnlyWith(noNull)
	}
	return n
}

func (b *binder) not(operand *node) *node {
	operand = b.coerce(operand, boolType)
	n := b.unary(boolType, operand, func(_ *frame, v value) value { return boolean(v.i == 0) })
	n.vector = mapVector(operand, func(x int64) int64 { return 1 - x })
	n.estimate = func(s *survey) extent {
		e := s.extent(operand)
		return truthExtent(e.mayBe(false), e.mayBe(true)).nullOnlyWith(e.noNull)
	}
	return n
}

func (b *binder) isNull(operand *node) *node {
	n := b.derive(boolType, func(f *frame) value { return boolean(operand.eval(f).null) }, operand)
	n.estimate = func(s *survey) extent {
		e := s.extent(operand)
		return truthExtent(!e.noNull, !e.allNull).nullOnlyWith(true)
	}
	return n
}

// in searches the constants of its list, and compares with the rest one by one.
func (b *binder) in(args []*node) *node {
	args, compare := b.ordered(args, true)
	if b.err != nil {
		return b.fail(nil)
	}
	subject := args[0]
	var sorted []value
	var others []*node
	for _, item := range args[1:] {
		if item.constant != nil && !item.constant.null {
			sorted = append(sorted, *item.constant)
		} else {
			others = append(others, b.compare(equals, subject, item))
		}
	}
	slices.SortFunc(sorted, compare)
	n := b.unary(boolType, subject, func(_ *frame, v value) value {
		_, found := slices.BinarySearchFunc(sorted, v, compare)
		return boolean(found)
	})
	n.vector = inVector(subject, sorted)
	n.estimate = func(s *survey) extent {
		e, first := s.extent(subject), 0
		if !e.lo.null {
			first, _ = slices.BinarySearchFunc(sorted, e.lo, compare)
		}
		within := first < len(sorted) && (e.hi.null || compare(sorted[first], e.hi) <= 0)
		single := within && !e.lo.null && !e.hi.null && compare(e.lo, e.hi) == 0
		return truthExtent(within && !e.allNull, !e.allNull && !single).nullOnlyWith(e.noNull)
	}
	return b.connect(true, append([]*node{n}, others...)...)
}

// cases takes conditions and results in turn, and then the result for when none holds.
func (b *binder) cases(args []*node) *node {
	if len(args)%2 == 0 {
		return b.fail(fault.Configf("CASE needs a result for each condition"))
	}
	var conditions, results []*node
	for pair := range slices.Chunk(args, 2) {
		results = append(results, pair[len(pair)-1])
		if len(pair) == 2 {
			conditions = append(conditions, b.coerce(pair[0], boolType))
		}
	}
	results, t := b.unify(results, false)
	return b.derive(t, func(f *frame) value {
		for i, condition := range conditions {
			if condition.eval(f).isTrue() {
				return results[i].eval(f)
			}
		}
		return results[len(conditions)].eval(f)
	}, slices.Concat(conditions, results)...)
}

func (b *binder) coalesce(args []*node) *node {
	args, t := b.unify(args, false)
	return b.derive(t, func(f *frame) value {
		for _, arg := range args {
			if v := arg.eval(f); !v.null {
				return v
			}
		}
		return null
	}, args...)
}

func (b *binder) extreme(args []*node, direction int) *node {
	args, compare := b.ordered(args, false)
	return b.derive(args[0].typ, func(f *frame) value {
		best := null
		for _, arg := range args {
			if v := arg.eval(f); !v.null && (best.null || compare(v, best)*direction > 0) {
				best = v
			}
		}
		return best
	}, args...)
}
