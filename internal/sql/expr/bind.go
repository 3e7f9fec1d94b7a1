package expr

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// maxCost bounds the work for one row, which operands that are used twice could make exponential.
const maxCost = 1 << 20

// node is a typed expression.
type node struct {
	typ  arrow.DataType
	eval func(*frame) value
	// vector, if set, is eval for a whole batch.
	vector vectorFunc
	// inputs index the columns that it reads.
	inputs []int
	cost   int
	// constant is the value, if it is the same for every row.
	constant *value
	// path names a column or a field inside structs.
	path []string
	// written, if set, is the text that an input was read from.
	written *node
	// estimate, if set, bounds the values from those of the operands.
	estimate func(*survey) extent
}

func constant(t arrow.DataType, v value) *node {
	return &node{typ: t, constant: &v, cost: 1, eval: func(*frame) value { return v }}
}

// binder keeps its first error, after which its results are placeholders.
type binder struct {
	schema *arrow.Schema
	inputs []arrow.Field
	now    time.Time
	bound  map[*syntax]*node
	err    error
	// watchesText has implicit casts set frame.unconverted.
	watchesText bool
}

func newBinder(schema *arrow.Schema) *binder {
	return &binder{schema: schema, now: time.Now(), bound: map[*syntax]*node{}}
}

func (b *binder) fail(err error) *node {
	if b.err == nil {
		b.err = err
	}
	return constant(arrow.Null, null)
}

// derive makes a node from operands, and computes it now if they are all constant.
func (b *binder) derive(t arrow.DataType, eval func(*frame) value, operands ...*node) *node {
	n := &node{typ: t, eval: eval, cost: 1}
	for _, operand := range operands {
		n.inputs, n.cost = append(n.inputs, operand.inputs...), n.cost+operand.cost
	}
	slices.Sort(n.inputs)
	n.inputs = slices.Compact(n.inputs)
	if n.cost > maxCost {
		b.fail(fault.Unsupportedf("the expression is too large"))
	}
	if b.err != nil {
		return constant(t, null)
	}
	if len(n.inputs) == 0 {
		// A failure waits for a row that really needs the value.
		var f frame
		if v := eval(&f); f.err == nil {
			return constant(t, v)
		}
	}
	return n
}

// strict makes a function of one to three operands that is null if any of them is.
func (b *binder) strict(t arrow.DataType, apply func(f *frame, x, y, z value) value, operands ...*node) *node {
	return b.derive(t, func(f *frame) value {
		var v [3]value
		for i, operand := range operands {
			if v[i] = operand.eval(f); v[i].null {
				return null
			}
		}
		return apply(f, v[0], v[1], v[2])
	}, operands...)
}

// unary is strict for one operand.
func (b *binder) unary(t arrow.DataType, operand *node, apply func(*frame, value) value) *node {
	return b.derive(t, func(f *frame) value {
		if v := operand.eval(f); !v.null {
			return apply(f, v)
		}
		return null
	}, operand)
}

func (b *binder) bind(s *syntax) *node {
	n, ok := b.bound[s]
	if !ok {
		n = b.bindNew(s)
		b.bound[s] = n
	}
	return n
}

func (b *binder) bindNew(s *syntax) *node {
	switch s.kind {
	case literalSyntax:
		return constant(s.typ, s.value)
	case columnSyntax:
		return b.column(s.name)
	case fieldSyntax:
		return b.field(b.bind(s.args[0]), s.name)
	case castSyntax:
		return b.cast(b.bind(s.args[0]), s.typ, s.name == "try_cast")
	case aggregateSyntax:
		return b.fail(fault.Configf("the aggregate %s cannot be in WHERE, in GROUP BY or inside another aggregate", s.name))
	case intervalSyntax:
		return b.fail(fault.Unsupportedf("silt supports an INTERVAL only added to or taken from a date or a timestamp"))
	}
	if (s.name == "+" || s.name == "-") && s.args[1].kind == intervalSyntax {
		return b.addInterval(b.bind(s.args[0]), s.args[1].interval, s.name == "-")
	}
	if s.name == "+" && s.args[0].kind == intervalSyntax {
		return b.addInterval(b.bind(s.args[1]), s.args[0].interval, false)
	}
	fn, ok := functions[s.name]
	if !ok {
		return b.fail(fault.Unsupportedf("silt does not support the function %s", s.name))
	}
	if len(s.args) < fn.least || len(s.args) > fn.most {
		return b.fail(fault.Unsupportedf("silt does not support the function %s with %d arguments", s.name, len(s.args)))
	}
	args := make([]*node, len(s.args))
	for i, arg := range s.args {
		args[i] = b.bind(arg)
	}
	if b.err != nil {
		return b.fail(nil)
	}
	return fn.bind(b, args)
}

func (b *binder) column(name string) *node {
	found := columns.Index(b.schema, name)
	if found < 0 {
		return b.fail(fault.Configf("there is no column %q", name))
	}
	field := b.schema.Field(found)
	input := slices.IndexFunc(b.inputs, func(f arrow.Field) bool { return f.Name == field.Name })
	if input < 0 {
		input, b.inputs = len(b.inputs), append(b.inputs, field)
	}
	return &node{typ: field.Type, inputs: []int{input}, cost: 1, path: []string{field.Name}, vector: columnVector(field.Type, input),
		eval: func(f *frame) value { return valueAt(f.inputs[input], f.row) }}
}

func (b *binder) field(parent *node, name string) *node {
	t, ok := parent.typ.(*arrow.StructType)
	if !ok || deltaschema.IsVariant(t) {
		return b.fail(fault.Configf("a value of type %s has no field %q", deltaschema.TypeName(parent.typ), name))
	}
	i := slices.IndexFunc(t.Fields(), func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
	if i < 0 {
		return b.fail(fault.Configf("there is no field %q in %s", name, deltaschema.TypeName(t)))
	}
	n := b.unary(t.Field(i).Type, parent, func(_ *frame, v value) value {
		return valueAt(v.nested.(*array.Struct).Field(i), int(v.i))
	})
	if parent.path != nil {
		n.path = append(slices.Clip(parent.path), t.Field(i).Name)
	}
	return n
}

// constantText is for the arguments that shape a function, such as a date pattern.
func (b *binder) constantText(n *node, what string) string {
	if n.constant == nil || n.constant.null || classOf(n.typ) != textClass {
		b.fail(fault.Unsupportedf("silt supports %s only as a constant string", what))
		return ""
	}
	return n.constant.s
}

// function is an operator or a named function.
type function struct {
	least, most int
	bind        func(b *binder, args []*node) *node
}

const many = maxTokens

var functions = func() map[string]function {
	all := map[string]function{}
	for _, group := range []map[string]function{logicFunctions, numberFunctions, textFunctions, patternFunctions, timeFunctions, collectionFunctions} {
		for names := range maps.Keys(group) {
			for name := range strings.FieldsSeq(names) {
				all[name] = group[names]
			}
		}
	}
	return all
}()

// simple declares a strict function by the types of its parameters, of which the last may have defaults.
func simple(result arrow.DataType, params []arrow.DataType, apply func(f *frame, x, y, z value) value, defaults ...value) function {
	least := len(params) - len(defaults)
	return function{least, len(params), func(b *binder, args []*node) *node {
		operands := make([]*node, len(params))
		for i, t := range params {
			if i < len(args) {
				operands[i] = b.coerce(args[i], t)
			} else {
				operands[i] = constant(t, defaults[i-least])
			}
		}
		return b.strict(result, apply, operands...)
	}}
}

func takes(params ...arrow.DataType) []arrow.DataType { return params }
