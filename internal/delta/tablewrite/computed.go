package tablewrite

import (
	"bytes"
	"fmt"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// Keys of field metadata.
const (
	transformKey     = deltaschema.Transform
	defaultKey       = deltaschema.Default
	generationKey    = deltaschema.Generation
	highWaterMarkKey = "delta.identity.highWaterMark"
)

// computed is a column whose values follow from the rest of the row.
type computed struct {
	field arrow.Field
	text  string
	eval  func(arrow.RecordBatch) (arrow.Array, error)
}

func (r *rules) addComputed(f arrow.Field) error {
	if text, ok := deltaschema.Meta(f, defaultKey); ok {
		_, bound, err := r.bind(fmt.Sprintf("default of column %q", f.Name), text)
		if err != nil {
			return err
		}
		r.defaults = append(r.defaults, computed{f, text, bound.Eval})
	}
	if text, ok := deltaschema.Meta(f, generationKey); ok {
		_, bound, err := r.bind(fmt.Sprintf("generated column %q", f.Name), text)
		if err != nil {
			return err
		}
		r.generated = append(r.generated, computed{f, text, bound.Eval})
	}
	if text, ok := deltaschema.Meta(f, transformKey); ok {
		spec, err := partition.ParseSpec(text)
		if err != nil || columns.Index(r.schema, spec.Source()) < 0 {
			return fault.Unsupportedf("silt cannot compute the partition column %q as %s; choose the partitions anew with silt alter --partition", f.Name, text)
		}
		r.generated = append(r.generated, computed{f, text, func(b arrow.RecordBatch) (arrow.Array, error) {
			return spec.Apply(columns.Named(b, spec.Source()))
		}})
	}
	return nil
}

// TransformField describes the column that spec derives from a source of the given type.
func TransformField(spec partition.Spec, source arrow.DataType) (arrow.Field, error) {
	derived, err := spec.Apply(columns.Nulls(source, 0))
	if err != nil {
		return arrow.Field{}, err
	}
	metadata := arrow.NewMetadata([]string{transformKey}, []string{strconv.Quote(spec.String())})
	return arrow.Field{Name: spec.Column(), Type: derived.DataType(), Nullable: true, Metadata: metadata}, nil
}

// Transform returns the partition transform that a column holds, if any.
func Transform(f arrow.Field) (string, bool) { return deltaschema.Meta(f, transformKey) }

func (c computed) values(b arrow.RecordBatch) (arrow.Array, error) {
	values, err := c.eval(b)
	if err == nil {
		values, err = cast.Array(values, c.field.Type)
	}
	if err != nil {
		return nil, fault.Schemaf("column %q (%s): %v", c.field.Name, c.text, err)
	}
	return values, nil
}

// complete gives b exactly the table's columns, with defaults and generated values.
func (r *rules) complete(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	whole := columns.Align(b, r.schema)
	for _, c := range r.defaults {
		if columns.Named(b, c.field.Name) == nil {
			values, err := c.values(whole)
			if err != nil {
				return nil, err
			}
			whole = columns.With(whole, c.field, values)
		}
	}
	for _, c := range r.generated {
		values, err := c.values(whole)
		if err != nil {
			return nil, err
		}
		if given := columns.Named(b, c.field.Name); given != nil {
			var want, have []byte
			for row := range given.Len() {
				want, have = columns.AppendKey(want[:0], values, row), columns.AppendKey(have[:0], given, row)
				if given.IsValid(row) && !bytes.Equal(want, have) {
					return nil, fault.Schemaf("column %q is generated as %s, which gives %s where a row has %s; leave the column out",
						c.field.Name, c.text, values.ValueStr(row), given.ValueStr(row))
				}
			}
		}
		whole = columns.With(whole, c.field, values)
	}
	return whole, nil
}

func isIdentity(f arrow.Field) bool { return deltaschema.Has(f, deltaschema.Identity) }

// IdentityColumns names the columns whose values the table hands out.
func IdentityColumns(schema *arrow.Schema) []string {
	var names []string
	for _, f := range schema.Fields() {
		if isIdentity(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// identity hands out the values of one identity column.
type identity struct {
	name       string
	step, next *big.Int
	explicit   bool
	last       *int64
}

func newIdentity(f arrow.Field) (*identity, error) {
	number := func(key string) *big.Int {
		text, _ := deltaschema.Meta(f, key)
		n, _ := new(big.Int).SetString(text, 10)
		return n
	}
	explicit, _ := deltaschema.Meta(f, "delta.identity.allowExplicitInsert")
	id := &identity{name: f.Name, step: number("delta.identity.step"), next: number("delta.identity.start"), explicit: explicit == "true"}
	if id.step == nil || id.next == nil || id.step.Sign() == 0 || f.Type.ID() != arrow.INT64 {
		return nil, fault.Unsupportedf("silt cannot honour the identity column %q: it needs a start, a step and the type long", f.Name)
	}
	if mark := number(highWaterMarkKey); mark != nil {
		// The mark need not lie on the sequence, so take the first member beyond it.
		steps := new(big.Int).Sub(mark, id.next)
		if steps.Sign()*id.step.Sign() >= 0 {
			steps.Quo(steps, id.step).Add(steps, big.NewInt(1))
			id.next.Add(id.next, steps.Mul(steps, id.step))
		}
	}
	return id, nil
}

// fill keeps the values that kept gives, which updated rows had before, and numbers the other rows.
func (id *identity) fill(given, kept arrow.Array, rows int) (arrow.Array, error) {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	for row := range rows {
		hasGiven, hasKept := given != nil && given.IsValid(row), kept != nil && kept.IsValid(row)
		switch {
		case hasKept && (!hasGiven || columns.Int(given, row) == columns.Int(kept, row)):
			b.Append(columns.Int(kept, row))
		case hasGiven && !id.explicit:
			return nil, fault.Schemaf("column %q is GENERATED ALWAYS AS IDENTITY, and a row has the value %s; leave the column out",
				id.name, given.ValueStr(row))
		case hasGiven:
			b.Append(columns.Int(given, row))
		case !id.next.IsInt64():
			return nil, fault.Schemaf("the identity column %q has run out of values", id.name)
		default:
			id.last = new(id.next.Int64())
			b.Append(*id.last)
			id.next.Add(id.next, id.step)
		}
	}
	return b.NewArray(), nil
}

// mark returns schema with the high-water mark of the values handed out.
func (id *identity) mark(schema *arrow.Schema) *arrow.Schema {
	if id.last == nil {
		return schema
	}
	fields := schema.Fields()
	f := &fields[columns.Index(schema, id.name)]
	*f = deltaschema.WithMeta(*f, highWaterMarkKey, strconv.FormatInt(*id.last, 10))
	return arrow.NewSchema(fields, nil)
}

// Defaults returns the default of each column that has one, as an array of one value.
func Defaults(m txlog.Metadata) (map[string]arrow.Array, error) {
	r, err := compile(m)
	if err != nil {
		return nil, err
	}
	defaults := map[string]arrow.Array{}
	for _, c := range r.defaults {
		blank := columns.Align(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 1), m.Schema)
		if defaults[c.field.Name], err = c.values(blank); err != nil {
			return nil, err
		}
	}
	return defaults, nil
}
