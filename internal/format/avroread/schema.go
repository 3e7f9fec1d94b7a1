// Package avroread decodes Avro values and container files into Arrow batches.
package avroread

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/avro"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

type kind uint8

const (
	null kind = iota
	boolean
	integer
	long
	float
	double
	text
	blob
	enum
	date
	timeMillis
	timeMicros
	timestamp
	decimal
	wideDecimal // has more digits than Delta holds
	bigDecimal  // has a scale in each value
	uuidBytes
	duration
	record
	list
	dictionary
	union
)

// avroType is one type of a schema. A named type is shared by its uses, so types may form a cycle.
type avroType struct {
	kind kind
	// name is what a union calls this branch.
	name string
	// scalar is the Arrow type of a kind that has no members.
	scalar arrow.DataType
	// size is that of a fixed, and -1 where each value has a length.
	size             int
	precision, scale int32
	// labels are a record's field names, or an enum's symbols.
	labels []string
	// members are a record's fields, a union's branches, or the item of an array or a map.
	members []*avroType
}

// maxDigits bounds the work of turning one decimal into text.
const maxDigits = 1000

// parseSchema is as lenient as writers are about what decoding does not need: names and defaults.
func parseSchema(schema []byte) (*avroType, error) {
	var tree any
	if err := json.Unmarshal(schema, &tree); err != nil {
		return nil, fault.Dataf("the Avro schema is not JSON: %v", err)
	}
	dropDefaults(tree)
	schema, _ = json.Marshal(tree) // It came from JSON.
	parsed, err := avro.Parse(string(schema), avro.WithLaxNames(func(string) error { return nil }))
	if err != nil {
		return nil, fault.Dataf("the Avro schema is not valid: %v", err)
	}
	root := parsed.Root()
	return namedTypes{}.convert(root, "")
}

// parseWith parses the references and the schema as the fields of one record, in which the later ones see the earlier.
func parseWith(schema []byte, references [][]byte) (*avroType, error) {
	if len(references) == 0 {
		return parseSchema(schema)
	}
	all := []byte(`{"type":"record","name":"_references","fields":[`)
	for i, reference := range references {
		all = fmt.Appendf(all, `{"name":"r%d","type":%s},`, i, reference)
	}
	t, err := parseSchema(fmt.Appendf(all, `{"name":"value","type":%s}]}`, schema))
	if err != nil {
		return nil, err
	}
	return t.members[len(t.members)-1], nil
}

func dropDefaults(tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		delete(tree, "default")
		for _, member := range tree {
			dropDefaults(member)
		}
	case []any:
		for _, item := range tree {
			dropDefaults(item)
		}
	}
}

type scalarType struct {
	kind kind
	typ  arrow.DataType
}

// scalarOf ignores a logical type that it does not know, as the specification asks.
func scalarOf(n *avro.SchemaNode) (scalarType, bool) {
	asText := func(k kind) (scalarType, bool) { return scalarType{k, arrow.BinaryTypes.String}, true }
	stamp, local := strings.CutPrefix(n.LogicalType, "local-")
	unit, isStamp := map[string]arrow.TimeUnit{
		"timestamp-millis": arrow.Millisecond, "timestamp-micros": arrow.Microsecond, "timestamp-nanos": arrow.Nanosecond,
	}[stamp]
	switch logical := n.Type + " " + n.LogicalType; {
	case n.Type == "long" && isStamp && local:
		return scalarType{timestamp, &arrow.TimestampType{Unit: unit}}, true
	case n.Type == "long" && isStamp:
		return scalarType{timestamp, &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}}, true
	case logical == "int date":
		return scalarType{date, arrow.FixedWidthTypes.Date32}, true
	case logical == "int time-millis":
		return scalarType{timeMillis, arrow.FixedWidthTypes.Time32ms}, true
	case logical == "long time-micros":
		return scalarType{timeMicros, arrow.FixedWidthTypes.Time64us}, true
	case (logical == "bytes decimal" || logical == "fixed decimal") && n.Precision > 0:
		if n.Precision > cast.MaxPrecision {
			return asText(wideDecimal)
		}
		return scalarType{decimal, &arrow.Decimal128Type{Precision: int32(n.Precision), Scale: int32(n.Scale)}}, true
	case logical == "bytes big-decimal":
		return asText(bigDecimal)
	case logical == "fixed uuid" && n.Size == 16:
		return asText(uuidBytes)
	case logical == "fixed duration" && n.Size == 12:
		return asText(duration)
	}
	plain, ok := map[string]scalarType{
		"null": {null, arrow.Null}, "boolean": {boolean, arrow.FixedWidthTypes.Boolean},
		"int": {integer, arrow.PrimitiveTypes.Int32}, "long": {long, arrow.PrimitiveTypes.Int64},
		"float": {float, arrow.PrimitiveTypes.Float32}, "double": {double, arrow.PrimitiveTypes.Float64},
		"string": {text, arrow.BinaryTypes.String}, "enum": {enum, arrow.BinaryTypes.String},
		"bytes": {blob, arrow.BinaryTypes.Binary}, "fixed": {blob, arrow.BinaryTypes.Binary},
	}[n.Type]
	return plain, ok
}

// namedTypes holds the types that have been defined so far, by their full names.
type namedTypes map[string]*avroType

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (named namedTypes) convert(n *avro.SchemaNode, namespace string) (*avroType, error) {
	t := &avroType{name: n.Type, size: -1, labels: n.Symbols, precision: int32(n.Precision), scale: int32(n.Scale)}
	if n.Type == "record" || n.Type == "error" || n.Type == "enum" || n.Type == "fixed" {
		full := fullName(n.Namespace, n.Name)
		dot := strings.LastIndexByte(full, '.')
		named[full], t.name, namespace = t, full[dot+1:], full[:max(dot, 0)]
	}
	var members []*avro.SchemaNode
	switch n.Type {
	case "record", "error":
		t.kind, t.labels = record, nil
		for i, f := range n.Fields {
			t.labels, members = append(t.labels, f.Name), append(members, &n.Fields[i].Type)
		}
	case "array":
		t.kind, members = list, append(members, n.Items)
	case "map":
		t.kind, members = dictionary, append(members, n.Values)
	case "union":
		t.kind = union
		for i := range n.Branches {
			members = append(members, &n.Branches[i])
		}
	default:
		scalar, ok := scalarOf(n)
		if !ok {
			if t = cmp.Or(named[fullName(namespace, n.Type)], named[n.Type]); t == nil {
				return nil, fault.Dataf("the Avro schema does not define the type %q", n.Type)
			}
			return t, nil
		}
		if n.Precision > maxDigits {
			return nil, fault.Dataf("a decimal has more than the limit of %d digits", maxDigits)
		}
		if t.kind, t.scalar = scalar.kind, scalar.typ; n.Type == "fixed" {
			t.size = n.Size
		}
	}
	for _, m := range members {
		member, err := named.convert(m, namespace)
		if err != nil {
			return nil, err
		}
		t.members = append(t.members, member)
	}
	return t, nil
}
