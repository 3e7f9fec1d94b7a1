package avroread

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

// maxFields counts a named type once for each use, since a short schema can spell an enormous one.
const maxFields = 100_000

// column is one use of a type, and where its values go.
type column struct {
	*avroType
	typ     arrow.DataType
	builder array.Builder
	// children are in the order of the type's members. That of a union's null is nil.
	children []*column
	// asJSON marks a record that a struct cannot hold: one inside itself, or one without fields.
	asJSON bool
	// tagged marks a union that is a struct, with a field for each branch.
	tagged bool
	// width is the number of values that a null takes.
	width int64
}

// layout turns types into columns.
type layout struct {
	above  []*avroType
	fields int
}

func (l *layout) column(t *avroType) (*column, error) {
	if l.fields++; l.fields > maxFields {
		return nil, fault.Dataf("the Avro schema has more than the limit of %d fields", maxFields)
	}
	c := &column{avroType: t, typ: t.scalar, width: 1}
	if t.kind == record && (len(t.members) == 0 || slices.Contains(l.above, t)) {
		c.typ, c.asJSON = arrow.BinaryTypes.String, true
		return c, nil
	}
	if len(l.above) > 2*jsonscan.MaxDepth { // A union around each level is none itself.
		return nil, errTooDeep()
	}
	l.above = append(l.above, t)
	defer func() { l.above = l.above[:len(l.above)-1] }()
	var fields []arrow.Field
	taken := map[string]bool{}
	for i, member := range t.members {
		if t.kind == union && member.kind == null {
			c.children = append(c.children, nil)
			continue
		}
		child, err := l.column(member)
		if err != nil {
			return nil, err
		}
		name := member.name
		if t.kind == record {
			name = t.labels[i]
		} else if taken[name] {
			name += "_" + strconv.Itoa(i+1)
		}
		taken[name], c.children, c.width = true, append(c.children, child), c.width+child.width
		fields = append(fields, arrow.Field{Name: name, Type: child.typ, Nullable: true})
	}
	switch {
	case t.kind == record:
		c.typ = arrow.StructOf(fields...)
	case t.kind == list:
		c.typ, c.width = arrow.ListOf(fields[0].Type), 1
	case t.kind == dictionary:
		c.typ, c.width = arrow.MapOf(arrow.BinaryTypes.String, fields[0].Type), 1
	case t.kind != union:
	case len(fields) == 0:
		c.typ = arrow.Null
	case len(fields) == 1:
		c.typ = fields[0].Type
	case holdsOnly(t, integer, long):
		c.typ = arrow.PrimitiveTypes.Int64
	case holdsOnly(t, float, double):
		c.typ = arrow.PrimitiveTypes.Float64
	case holdsOnly(t, text, enum):
		c.typ = arrow.BinaryTypes.String
	default:
		c.typ, c.tagged = arrow.StructOf(fields...), true
	}
	return c, nil
}

func holdsOnly(t *avroType, a, b kind) bool {
	return !slices.ContainsFunc(t.members, func(m *avroType) bool { return m.kind != null && m.kind != a && m.kind != b })
}

func errTooDeep() error {
	return fault.Dataf("records, arrays and maps nest deeper than the limit of %d levels", jsonscan.MaxDepth)
}

// bind gives c, and the columns inside it, their builders.
func (c *column) bind(b array.Builder) {
	c.builder = b
	field := 0
	for _, child := range c.children {
		switch {
		case child == nil:
		case c.kind == list:
			child.bind(b.(*array.ListBuilder).ValueBuilder())
		case c.kind == dictionary:
			child.bind(b.(*array.MapBuilder).ItemBuilder())
		case c.kind == record || c.tagged:
			child.bind(b.(*array.StructBuilder).FieldBuilder(field))
			field++
		default:
			child.bind(b)
		}
	}
}
