package deltaschema

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// Keys of field metadata.
const (
	MappingID   = "delta.columnMapping.id"
	MappingName = "delta.columnMapping.physicalName"
	Invariants  = "delta.invariants"
	Generation  = "delta.generationExpression"
	Identity    = "delta.identity.start"
	Default     = "CURRENT_DEFAULT"
	TypeChanges = "delta.typeChanges"
	// Transform is silt's own key, on a partition column that is derived from another.
	Transform = "silt.partitionTransform"
	// Header and Dates are silt's too: the header that a column belongs to, and how it spells the dates of CSV.
	Header = "silt.header"
	Dates  = "silt.dates"
	// DecimalMark is set on a column whose first CSV numbers had a comma.
	DecimalMark = "silt.decimalMark"
	// DurationUnit is what the durations in a column count.
	DurationUnit = "silt.durationUnit"
	// FieldID is Arrow's key for a Parquet field id. It is never logged.
	FieldID = "PARQUET:field_id"
)

// NeedsMapping has the characters that Spark allows in a name only under column mapping.
const NeedsMapping = " ,;{}()\n\t="

// Variant is Delta's variant type: a struct of the two binary parts, marked so that IsVariant knows it.
// Being a plain struct, it passes through code that has never heard of it.
var Variant = arrow.StructOf(
	arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary, Nullable: true,
		Metadata: arrow.NewMetadata([]string{columns.VariantMark}, []string{"true"})},
	arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary, Nullable: true},
)

// IsComputed reports that the table fills a column itself when a load leaves it out.
func IsComputed(f arrow.Field) bool {
	return Has(f, Identity) || Has(f, Generation) || Has(f, Transform)
}

// IsVariant tells Variant from other structs.
func IsVariant(t arrow.DataType) bool { return columns.IsVariant(t) }

// TypeName formats a type for people, in Delta's words: long, decimal(9,2), array<string>.
func TypeName(t arrow.DataType) string {
	if name := primitiveName(t); name != "" {
		return name
	}
	switch t := t.(type) {
	case *arrow.ListType:
		return "array<" + TypeName(t.Elem()) + ">"
	case *arrow.MapType:
		return "map<" + TypeName(t.KeyType()) + "," + TypeName(t.ItemType()) + ">"
	case *arrow.StructType:
		parts := make([]string, t.NumFields())
		for i, f := range t.Fields() {
			parts[i] = f.Name + ":" + TypeName(f.Type)
		}
		return "struct<" + strings.Join(parts, ",") + ">"
	}
	return t.String()
}

// Has reports whether a field's metadata has the key.
func Has(f arrow.Field, key string) bool { return f.Metadata.FindKey(key) >= 0 }

// Meta returns a value of a field's metadata: a string without its quotes, anything else as JSON text.
func Meta(f arrow.Field, key string) (string, bool) {
	raw, ok := f.Metadata.GetValue(key)
	var text string
	if ok && strings.HasPrefix(raw, `"`) && json.Unmarshal([]byte(raw), &text) == nil {
		return text, true
	}
	return raw, ok
}

// WithMeta returns f with a key of its metadata set to JSON text.
func WithMeta(f arrow.Field, key, raw string) arrow.Field {
	keys, values := slices.Clone(f.Metadata.Keys()), slices.Clone(f.Metadata.Values())
	if i := slices.Index(keys, key); i >= 0 {
		values[i] = raw
	} else {
		keys, values = append(keys, key), append(values, raw)
	}
	f.Metadata = arrow.NewMetadata(keys, values)
	return f
}

// PhysicalName is the name of a field in data files, statistics and partition values.
func PhysicalName(f arrow.Field, mapped bool) string {
	if mapped {
		if name, ok := Meta(f, MappingName); ok {
			return name
		}
	}
	return f.Name
}

// Walk yields every field at every depth, array elements and map keys and values included, with its dotted path.
func Walk(s *arrow.Schema) iter.Seq2[string, arrow.Field] {
	return func(yield func(string, arrow.Field) bool) { walk("", s.Fields(), yield) }
}

func walk(prefix string, fields []arrow.Field, yield func(string, arrow.Field) bool) bool {
	for _, f := range fields {
		if !yield(prefix+f.Name, f) || !walk(prefix+f.Name+".", Children(f.Type), yield) {
			return false
		}
	}
	return true
}

// Children lists a struct's fields, an array's element, or a map's key and value.
func Children(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.MapType:
		return []arrow.Field{t.KeyField(), t.ItemField()}
	case arrow.NestedType:
		if !IsVariant(t) {
			return t.Fields()
		}
	}
	return nil
}

// Rewrite passes each column and each struct field at any depth through edit, parents first.
func Rewrite(s *arrow.Schema, edit func(arrow.Field) arrow.Field) *arrow.Schema {
	return arrow.NewSchema(rewriteFields(s.Fields(), edit), nil)
}

func rewriteFields(fields []arrow.Field, edit func(arrow.Field) arrow.Field) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		out[i] = rewriteInside(edit(f), edit)
	}
	return out
}

func rewriteInside(f arrow.Field, edit func(arrow.Field) arrow.Field) arrow.Field {
	switch t := f.Type.(type) {
	case *arrow.StructType:
		if !IsVariant(t) {
			f.Type = arrow.StructOf(rewriteFields(t.Fields(), edit)...)
		}
	case *arrow.ListType:
		f.Type = arrow.ListOfField(rewriteInside(t.ElemField(), edit))
	case *arrow.MapType:
		m := arrow.MapOf(rewriteInside(t.KeyField(), edit).Type, rewriteInside(t.ItemField(), edit).Type)
		m.SetItemNullable(t.ItemField().Nullable)
		f.Type = m
	}
	return f
}

// HowRead returns only the part of a field's metadata that says how files are read into it.
func HowRead(f arrow.Field) arrow.Metadata {
	var kept arrow.Field
	for _, key := range []string{Dates, Header, DecimalMark, DurationUnit} {
		if raw, ok := f.Metadata.GetValue(key); ok {
			kept = WithMeta(kept, key, raw)
		}
	}
	return kept.Metadata
}
