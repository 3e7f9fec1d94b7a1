package expr

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
)

// vector is a value for each row of a batch. The commonest conditions are computed so, many times faster than row by row.
// Only what cannot fail has a vector, so AND and OR need not guard their operands.
type vector struct {
	// values are as value.i. They may be an input's own, and mean nothing where the row is null.
	values []int64
	// nulls is nil if there are none.
	nulls []bool
}

// vectorFunc computes a node for the first rows of the inputs.
type vectorFunc func(inputs []arrow.Array, rows int) vector

func (v vector) isNull(row int) bool { return v.nulls != nil && v.nulls[row] }

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func nullsOf(a arrow.Array) (nulls []bool) {
	if a.NullN() > 0 {
		nulls = make([]bool, a.Len())
		for row := range nulls {
			nulls[row] = a.IsNull(row)
		}
	}
	return nulls
}

func columnVector(t arrow.DataType, input int) vectorFunc {
	if class := classOf(t); class != integerClass && class != dateClass && class != timestampClass {
		return nil
	}
	return func(inputs []arrow.Array, rows int) vector {
		a := inputs[input]
		if bitsOf(t) == 64 {
			return vector{columns.Values[int64](a), nullsOf(a)}
		}
		values := make([]int64, rows)
		for row := range values {
			values[row] = columns.Int(a, row)
		}
		return vector{values, nullsOf(a)}
	}
}

// mapVector applies a function to each value of n. It returns nil if n has no vector.
func mapVector(n *node, apply func(int64) int64) vectorFunc {
	if n.vector == nil {
		return nil
	}
	return func(inputs []arrow.Array, rows int) vector {
		in, out := n.vector(inputs, rows), make([]int64, rows)
		for row, x := range in.values {
			out[row] = apply(x)
		}
		return vector{out, in.nulls}
	}
}

// testVector has test decide on each value of n, which may also be a column of text.
func testVector(n *node, number func(int64) bool, text func(string) bool) vectorFunc {
	if classOf(n.typ) != textClass || len(n.path) != 1 {
		return mapVector(n, func(x int64) int64 { return bit(number(x)) })
	}
	return func(inputs []arrow.Array, rows int) vector {
		a, out := inputs[n.inputs[0]].(*array.String), make([]int64, rows)
		for row := range out {
			out[row] = bit(text(a.Value(row)))
		}
		return vector{out, nullsOf(a)}
	}
}

// compareVector serves a comparison with a constant.
func compareVector(r relation, left, right *node) vectorFunc {
	if left.constant != nil {
		r, left, right = relation{less: r.greater, equal: r.equal, greater: r.less}, right, left
	}
	if right.constant == nil || right.constant.null {
		return nil
	}
	number, text := right.constant.i, right.constant.s
	return testVector(left, func(x int64) bool { return r.holds(cmp.Compare(x, number)) }, func(s string) bool { return r.holds(strings.Compare(s, text)) })
}

func inVector(subject *node, list []value) vectorFunc {
	numbers, texts := map[int64]bool{}, map[string]bool{}
	for _, v := range list {
		numbers[v.i], texts[v.s] = true, true
	}
	return testVector(subject, func(x int64) bool { return numbers[x] }, func(s string) bool { return texts[s] })
}

func remainderVector(x, divisor *node) vectorFunc {
	if divisor.constant == nil || divisor.constant.null || divisor.constant.i == 0 {
		return nil
	}
	by := divisor.constant.i
	return mapVector(x, func(x int64) int64 { return x % by })
}

// connectVector is as connect.
func connectVector(decisive bool, operands []*node) vectorFunc {
	if slices.ContainsFunc(operands, func(n *node) bool { return n.vector == nil }) {
		return nil
	}
	decides := bit(decisive)
	return func(inputs []arrow.Array, rows int) vector {
		out := vector{slices.Repeat([]int64{1 - decides}, rows), make([]bool, rows)}
		for _, operand := range operands {
			in := operand.vector(inputs, rows)
			for row, x := range in.values {
				if in.isNull(row) {
					out.nulls[row] = out.values[row] != decides
				} else if x == decides {
					out.values[row], out.nulls[row] = decides, false
				}
			}
		}
		return out
	}
}
