package expr

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Span is what is known of a column's values in some rows. The zero Span knows nothing.
type Span struct {
	// Min and Max have one row of the column's type, at or below and at or above every value. Nil is unknown.
	Min, Max        arrow.Array
	NoNull, AllNull bool
	// Constant says that every row has the value Min.
	Constant bool
}

// MayMatch returns false only if the condition is true for none of the rows that spans describes.
// A path names a column, or a field inside structs.
func (b *Bound) MayMatch(spans func(path []string) Span) bool { return b.estimate(spans).mayBe(true) }

// MustMatch returns true only if the condition is true for all of the rows that spans describes.
func (b *Bound) MustMatch(spans func(path []string) Span) bool {
	e := b.estimate(spans)
	return e.noNull && !e.allNull && !e.mayBe(false)
}

func (b *Bound) estimate(spans func(path []string) Span) extent {
	s := &survey{spans: spans, constants: frame{inputs: make([]arrow.Array, len(b.inputs))}}
	for i, field := range b.inputs {
		span := spans([]string{field.Name})
		s.columns = append(s.columns, span)
		if span.Constant {
			s.constants.inputs[i] = span.Min
		} else if span.AllNull {
			s.constants.inputs[i] = oneNull
		}
	}
	return s.extent(b.root)
}

// survey is one call of MayMatch.
type survey struct {
	spans   func(path []string) Span
	columns []Span
	// constants has the inputs that are the same in every row.
	constants frame
}

// extent bounds the values of a node. A null bound is unknown.
type extent struct {
	lo, hi          value
	noNull, allNull bool
}

var (
	unknown = extent{lo: null, hi: null}
	oneNull = array.NewNull(1)
)

func (s *survey) extent(n *node) extent {
	if !slices.ContainsFunc(n.inputs, func(i int) bool { return s.constants.inputs[i] == nil }) {
		f := s.constants
		if v := n.eval(&f); f.err == nil {
			return extent{v, v, !v.null, v.null}
		}
		return unknown
	}
	switch {
	case len(n.path) == 1:
		return s.columns[n.inputs[0]].extent()
	case n.path != nil:
		return s.spans(n.path).extent()
	case n.estimate != nil:
		return n.estimate(s)
	}
	return unknown
}

func (s Span) extent() extent {
	e := extent{null, null, s.NoNull, s.AllNull}
	if s.Min != nil {
		e.lo = valueAt(s.Min, 0)
	}
	if s.Max != nil {
		e.hi = valueAt(s.Max, 0)
	}
	return e
}

func (e extent) mayBe(truth bool) bool {
	if truth {
		return !e.allNull && (e.hi.null || e.hi.i != 0)
	}
	return !e.allNull && (e.lo.null || e.lo.i == 0)
}

func truthExtent(mayBeTrue, mayBeFalse bool) extent {
	return extent{lo: boolean(!mayBeFalse), hi: boolean(mayBeTrue), allNull: !mayBeTrue && !mayBeFalse}
}

// nullOnlyWith marks an extent as having no null, unless its operands may have one.
func (e extent) nullOnlyWith(operandsHaveNone bool) extent {
	e.noNull = operandsHaveNone && !e.allNull
	return e
}

func compareExtents(r relation, x, y extent, compare func(a, b value) int) extent {
	if x.allNull || y.allNull {
		return truthExtent(false, false)
	}
	lowest, highest := -1, 1
	if !x.lo.null && !y.hi.null {
		lowest = compare(x.lo, y.hi)
	}
	if !x.hi.null && !y.lo.null {
		highest = compare(x.hi, y.lo)
	}
	// Bounds that contradict each other prove nothing.
	if lowest > highest {
		return unknown
	}
	var mayBeTrue, mayBeFalse bool
	for outcome := lowest; outcome <= highest; outcome++ {
		mayBeTrue, mayBeFalse = mayBeTrue || r.holds(outcome), mayBeFalse || !r.holds(outcome)
	}
	return truthExtent(mayBeTrue, mayBeFalse).nullOnlyWith(x.noNull && y.noNull)
}

// monotonic estimates a function that never falls as its operand rises.
func monotonic(operand *node, apply conversion) func(*survey) extent {
	return func(s *survey) extent {
		e := s.extent(operand)
		for _, bound := range []*value{&e.lo, &e.hi} {
			if !bound.null {
				*bound = apply(&frame{}, *bound)
			}
		}
		return e
	}
}
