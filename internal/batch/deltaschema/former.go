package deltaschema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// formerKey holds, in the metadata of a field that was renamed, a list of Former.
const formerKey = "silt.formerNames"

// Former is what a field was called before a version of its table.
type Former struct {
	Until int64 `json:"until"`
	// Name leads a source's column to the field. It is empty once another field has taken it.
	Name string `json:"name,omitempty"`
	// Stored is the name in the data files, if that has changed too.
	Stored string `json:"stored,omitempty"`
}

// Formers lists the names that f had before, oldest first.
func Formers(f arrow.Field) (formers []Former) {
	if text, ok := f.Metadata.GetValue(formerKey); ok {
		_ = json.Unmarshal([]byte(text), &formers) // What is no list names nothing.
	}
	return formers
}

// WithFormers returns f with other Formers.
func WithFormers(f arrow.Field, formers []Former) arrow.Field {
	if formers = slices.DeleteFunc(formers, func(was Former) bool { return was.Name+was.Stored == "" }); len(formers) == 0 {
		return WithoutMeta(f, formerKey)
	}
	text, _ := Marshal(formers) // Strings and numbers always marshal.
	return WithMeta(f, formerKey, string(text))
}

// HadName reports that f was once called name.
func HadName(f arrow.Field, name string) bool {
	return name != "" && slices.ContainsFunc(Formers(f), func(was Former) bool { return strings.EqualFold(was.Name, name) })
}

// Locate returns the index of the column that has a name, or else of the one that had it, or -1.
func Locate(s *arrow.Schema, name string) int {
	if at := columns.Index(s, name); at >= 0 {
		return at
	}
	for i := range s.NumFields() {
		if HadName(s.Field(i), name) {
			return i
		}
	}
	return -1
}

// Current returns the present name of a column that was renamed. Any other name comes back as it is.
func Current(s *arrow.Schema, name string) string {
	if at := Locate(s, name); at >= 0 && columns.Index(s, name) < 0 {
		return s.Field(at).Name
	}
	return name
}

// WithoutMeta returns f without some keys of its metadata.
func WithoutMeta(f arrow.Field, keys ...string) arrow.Field {
	for _, key := range keys {
		if i := f.Metadata.FindKey(key); i >= 0 {
			f.Metadata = arrow.NewMetadata(slices.Delete(slices.Clone(f.Metadata.Keys()), i, i+1), slices.Delete(slices.Clone(f.Metadata.Values()), i, i+1))
		}
	}
	return f
}

// WithText is WithMeta for a string.
func WithText(f arrow.Field, key, text string) arrow.Field {
	raw, _ := Marshal(text) // A string always marshals.
	return WithMeta(f, key, string(raw))
}
