package deltaschema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Change is a column, or a part of one, that is new or has another type.
type Change struct {
	// Path starts with the column's name.
	Path []string
	// From is nil for what is new.
	From, To arrow.DataType
}

// Name joins the path with dots.
func (c Change) Name() string { return strings.Join(c.Path, ".") }

// Changes lists what after has that before has not, at any depth.
func Changes(before, after []arrow.Field) []Change { return changesBelow(nil, before, after) }

func changesBelow(parent []string, before, after []arrow.Field) (changes []Change) {
	types := make(map[string]arrow.DataType, len(before))
	for _, f := range before {
		types[strings.ToLower(f.Name)] = f.Type
	}
	for _, f := range after {
		path, old := append(slices.Clip(parent), f.Name), types[strings.ToLower(f.Name)]
		if inner := Children(f.Type); old != nil && old.ID() == f.Type.ID() && inner != nil {
			changes = append(changes, changesBelow(path, Children(old), inner)...)
		} else if old == nil || !arrow.TypeEqual(old, f.Type) {
			changes = append(changes, Change{path, old, f.Type})
		}
	}
	return changes
}

// WithChildren returns a type like t that has other Children.
func WithChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
	switch t.ID() {
	case arrow.LIST:
		return arrow.ListOfField(children[0])
	case arrow.MAP:
		m := arrow.MapOf(children[0].Type, children[1].Type)
		m.SetItemNullable(children[1].Nullable)
		return m
	}
	return arrow.StructOf(children...)
}

type typeChange struct {
	From      string `json:"fromType"`
	To        string `json:"toType"`
	FieldPath string `json:"fieldPath,omitempty"`
}

// WithTypeChanges records in f how it differs from the type that it had, as type widening demands: each change
// in the nearest struct field. New fields of a struct follow its old ones.
func WithTypeChanges(f arrow.Field, old arrow.DataType) arrow.Field {
	var found []typeChange
	var visit func(path []string, old, t arrow.DataType) arrow.DataType
	visit = func(path []string, old, t arrow.DataType) arrow.DataType {
		children := Children(t)
		if children == nil {
			if !arrow.TypeEqual(old, t) {
				found = append(found, typeChange{TypeName(old), TypeName(t), strings.Join(path, ".")})
			}
			return t
		}
		for i, was := range Children(old) {
			if t.ID() == arrow.STRUCT {
				children[i] = WithTypeChanges(children[i], was.Type)
			} else {
				children[i].Type = visit(append(slices.Clip(path), was.Name), was.Type, children[i].Type)
			}
		}
		return WithChildren(t, children)
	}
	if f.Type = visit(nil, old, f.Type); found == nil {
		return f
	}
	var history []json.RawMessage
	text, _ := Meta(f, TypeChanges)
	_ = json.Unmarshal([]byte(text), &history) // There may be none yet.
	for _, change := range found {
		entry, _ := Marshal(change) // Strings always marshal.
		history = append(history, entry)
	}
	all, _ := Marshal(history)
	return WithMeta(f, TypeChanges, string(all))
}

// WithoutTypeChanges returns the schema of a table whose files all have its present types.
func WithoutTypeChanges(s *arrow.Schema) *arrow.Schema {
	return Rewrite(s, func(f arrow.Field) arrow.Field { return WithoutMeta(f, TypeChanges) })
}
