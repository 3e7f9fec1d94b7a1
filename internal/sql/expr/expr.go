// Package expr parses SQL expressions and evaluates them on Arrow columns, as Spark does in the time zone UTC.
// Division by zero and text that does not convert give null; overflow is an error and never wraps.
package expr

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Expr is a parsed expression.
type Expr struct {
	text string
	root *syntax
}

// Parse reads an expression. Bad syntax is a fault.ErrConfig, and a construct that silt lacks a fault.ErrUnsupported.
func Parse(text string) (*Expr, error) {
	tokens, err := lex(text)
	if err != nil {
		return nil, err
	}
	if len(tokens) > maxTokens {
		return nil, fault.Unsupportedf("an expression has more than %d words", maxTokens)
	}
	p := &parser{source: text, tokens: tokens}
	root := p.expression()
	if p.peek(0).kind != endToken {
		p.expected("an operator")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Expr{text, root}, nil
}

// String returns the text that was parsed.
func (e *Expr) String() string { return e.text }

// Columns names the top-level columns that the expression reads, once each, as it spells them.
func (e *Expr) Columns() []string {
	var names []string
	seen := map[*syntax]bool{}
	var visit func(*syntax)
	visit = func(s *syntax) {
		if s.kind == columnSyntax && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, s.name) }) {
			names = append(names, s.name)
		}
		for _, arg := range s.args {
			if !seen[arg] {
				seen[arg] = true
				visit(arg)
			}
		}
	}
	visit(e.root)
	return names
}

// Bound is an expression whose names and types are resolved. It is safe for concurrent use.
type Bound struct {
	text   string
	root   *node
	inputs []arrow.Field
}

// Bind resolves the expression against columns of Delta types, whatever the case of their names.
// It also fixes the time that current_timestamp gives.
func (e *Expr) Bind(schema *arrow.Schema) (*Bound, error) { return e.BindAt(schema, time.Now(), false) }

// BindCondition is Bind for an expression that must be true, false or null.
func (e *Expr) BindCondition(schema *arrow.Schema) (*Bound, error) {
	return e.BindAt(schema, time.Now(), true)
}

// BindAt is Bind or BindCondition, with the time that current_timestamp gives.
func (e *Expr) BindAt(schema *arrow.Schema, now time.Time, condition bool) (*Bound, error) {
	return e.bindWith(newBinder(schema), now, condition)
}

// BindStrictly is BindAt for a value whose Eval fails with ErrUnconverted where SQL would make null of text unasked.
func (e *Expr) BindStrictly(schema *arrow.Schema, now time.Time) (*Bound, error) {
	b := newBinder(schema)
	b.watchesText = true
	return e.bindWith(b, now, false)
}

func (e *Expr) bindWith(b *binder, now time.Time, condition bool) (*Bound, error) {
	b.now = now
	root := b.bind(e.root)
	if condition {
		root = b.coerce(root, boolType)
	}
	if b.err != nil {
		return nil, fmt.Errorf("in %q: %w", e.text, b.err)
	}
	return &Bound{e.text, root, b.inputs}, nil
}

// Type is the Delta type of the result, or Arrow's null type for a bare NULL.
func (b *Bound) Type() arrow.DataType { return b.root.typ }

// Eval computes the expression for each row. The batch needs only the columns that the expression reads, in any order.
func (b *Bound) Eval(batch arrow.RecordBatch) (arrow.Array, error) {
	f, err := b.frame(batch)
	if err != nil {
		return nil, err
	}
	if len(b.root.path) == 1 {
		return f.inputs[b.root.inputs[0]], nil
	}
	out, err := build(b.root.typ, int(batch.NumRows()), func(row int) value {
		f.row, f.unconverted = row, false
		v := b.root.eval(f)
		if v.null && f.unconverted && f.err == nil {
			f.err = ErrUnconverted
		}
		return v
	})
	if f.err != nil {
		return nil, fmt.Errorf("in %q: %w", b.text, f.err)
	}
	return out, err
}

// Matches returns, in order, the rows for which a condition is true.
func (b *Bound) Matches(batch arrow.RecordBatch) ([]int32, error) {
	f, err := b.frame(batch)
	if err != nil {
		return nil, err
	}
	var rows []int32
	if b.root.vector != nil && batch.NumRows() > 0 {
		truth := b.root.vector(f.inputs, int(batch.NumRows()))
		for row, x := range truth.values {
			if x != 0 && !truth.isNull(row) {
				rows = append(rows, int32(row))
			}
		}
		return rows, nil
	}
	for count := int(batch.NumRows()); f.row < count; f.row++ {
		if b.root.eval(f).isTrue() {
			rows = append(rows, int32(f.row))
		}
	}
	if f.err != nil {
		return nil, fmt.Errorf("in %q: %w", b.text, f.err)
	}
	return rows, nil
}

func (b *Bound) frame(batch arrow.RecordBatch) (*frame, error) {
	f := &frame{inputs: make([]arrow.Array, len(b.inputs))}
	for i, field := range b.inputs {
		a := columns.Named(batch, field.Name)
		if a == nil || deltaschema.TypeName(a.DataType()) != deltaschema.TypeName(field.Type) {
			return nil, fault.Schemaf("%q needs a column %q of type %s", b.text, field.Name, deltaschema.TypeName(field.Type))
		}
		f.inputs[i] = a
	}
	return f, nil
}

// frame is the row that is being evaluated. Going row by row makes CASE, AND and OR guard what follows them.
type frame struct {
	inputs []arrow.Array
	row    int
	err    error
	// unconverted says that text which had to be of another type has become null.
	unconverted bool
}

func (f *frame) fail(format string, args ...any) value {
	if f.err == nil {
		f.err = fault.Dataf(format, args...)
	}
	return null
}

func (f *frame) overflow(t arrow.DataType) value {
	return f.fail("a result does not fit the type %s", deltaschema.TypeName(t))
}
