package altering

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

// ParseType reads a type as type_hints spells it, or a nested one as silt show does: array<T>, map<K,V> or struct<name:T,...>.
func ParseType(text string) (arrow.DataType, error) {
	const deepest = 64
	kind, inside, nested := strings.Cut(strings.TrimSpace(text), "<")
	if !nested {
		hint, err := normalize.ParseType(text)
		return hint.Type, err
	}
	malformed := fault.Configf("the type %q is not array<T>, map<K,V> or struct<name:T,...>", text)
	inside, closed := strings.CutSuffix(inside, ">")
	parts, depth := splitTypes(inside)
	if kind = strings.ToLower(strings.TrimSpace(kind)); !closed || depth > deepest {
		return nil, malformed
	}
	fields := make([]arrow.Field, len(parts))
	for i, part := range parts {
		name := "element"
		if kind == "struct" {
			name, part, _ = strings.Cut(part, ":")
		}
		t, err := ParseType(part)
		if err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: strings.TrimSpace(name), Type: t, Nullable: true}
	}
	switch {
	case kind == "array" && len(fields) == 1:
		return arrow.ListOfField(fields[0]), nil
	case kind == "map" && len(fields) == 2:
		return arrow.MapOf(fields[0].Type, fields[1].Type), nil
	case kind == "struct":
		return arrow.StructOf(fields...), nil
	}
	return nil, malformed
}

// splitTypes cuts text at the commas outside brackets, and tells how deep those nest.
func splitTypes(text string) (parts []string, deepest int) {
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '<' || c == '(':
			depth++
			deepest = max(deepest, depth)
		case c == '>' || c == ')':
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:]), deepest
}
