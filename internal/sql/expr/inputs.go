package expr

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/silt/silt/internal/base/fault"
)

// Inputs names what the expression reads, once for each spelling: a column, or a field as in a.b.
// It is for a caller that finds the values itself, and then calls BindInputs.
func (e *Expr) Inputs() []string {
	names, _ := e.inputs()
	return names
}

func (e *Expr) inputs() (names []string, at map[*syntax]int) {
	at = map[*syntax]int{}
	seen := map[*syntax]bool{}
	var visit func(*syntax)
	visit = func(s *syntax) {
		if seen[s] {
			return
		}
		seen[s] = true
		if name, isPath := s.dotted(); isPath {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
			at[s] = slices.Index(names, name)
			return
		}
		for _, arg := range s.args {
			visit(arg)
		}
	}
	visit(e.root)
	return names, at
}

func (s *syntax) dotted() (string, bool) {
	if s.kind != fieldSyntax {
		return s.name, s.kind == columnSyntax
	}
	parent, isPath := s.args[0].dotted()
	return parent + "." + s.name, isPath
}

// Positional is an expression that is bound to its Inputs by position.
type Positional struct {
	text  string
	root  *node
	slots []int
}

// Binding says how BindInputs binds.
type Binding struct {
	Types []arrow.DataType
	// Written says that the values were read from text. Wherever the expression wants text or bytes it gets that text,
	// so that 1.10 does not become 1.1.
	Written   bool
	Condition bool
	// Now is what current_timestamp gives.
	Now time.Time
}

// BindInputs resolves the expression for Inputs of the given Delta types.
func (e *Expr) BindInputs(o Binding) (*Positional, error) {
	var fields []arrow.Field
	for slot := range 2 * len(o.Types) {
		fields = append(fields, arrow.Field{Name: strconv.Itoa(slot), Type: textType})
		if slot < len(o.Types) {
			fields[slot].Type = o.Types[slot]
		}
	}
	b := newBinder(arrow.NewSchema(fields, nil))
	b.now, b.watchesText = o.Now, true
	_, at := e.inputs()
	for s, i := range at {
		if b.bound[s] = b.column(strconv.Itoa(i)); o.Written {
			b.bound[s].written = b.column(strconv.Itoa(len(o.Types) + i))
		}
	}
	root := b.bind(e.root)
	if o.Condition {
		root = b.coerce(root, boolType)
	}
	if b.err != nil {
		return nil, fmt.Errorf("in %q: %w", e.text, b.err)
	}
	p := &Positional{text: e.text, root: root}
	for _, f := range b.inputs {
		slot, _ := strconv.Atoi(f.Name)
		p.slots = append(p.slots, slot)
	}
	return p, nil
}

// Type is as that of a Bound.
func (p *Positional) Type() arrow.DataType { return p.root.typ }

// ErrUnconverted is how Eval fails on a row that SQL would make null.
var ErrUnconverted = fault.Dataf("text stands where a number or a time must; use try_cast to take it for null")

// Eval takes an array for each input and then, if they are Written, one for the text of each.
// A row on which the expression fails is null, and is given to failed.
func (p *Positional) Eval(rows int, inputs []arrow.Array, failed func(row int, problem error)) (arrow.Array, error) {
	f := &frame{}
	for _, slot := range p.slots {
		f.inputs = append(f.inputs, inputs[slot])
	}
	return build(p.root.typ, rows, func(row int) value {
		f.row, f.err, f.unconverted = row, nil, false
		v := p.root.eval(f)
		if f.err == nil && v.null && f.unconverted {
			f.err = ErrUnconverted
		}
		if f.err == nil {
			return v
		}
		failed(row, fmt.Errorf("in %q: %w", p.text, f.err))
		return null
	})
}

// asWritten returns what stands for n where a value of the type to is wanted.
func (n *node) asWritten(to arrow.DataType) *node {
	if class := classOf(to); n.written != nil && (class == textClass || class == binaryClass) {
		return n.written
	}
	return n
}

// asCodes has numbers that were read from text meet a constant such as '01234' as that text, so that 1234 is not equal to it.
func asCodes(nodes []*node) []*node {
	isCode := func(n *node) bool {
		return n.constant != nil && classOf(n.typ) == textClass && len(n.constant.s) > 1 && n.constant.s[0] == '0' && n.constant.s[1] != '.'
	}
	if !slices.ContainsFunc(nodes, isCode) {
		return nodes
	}
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		if isNumeric(n.typ) {
			nodes[i] = n.asWritten(textType)
		}
	}
	return nodes
}
