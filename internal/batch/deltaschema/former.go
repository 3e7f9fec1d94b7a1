package deltaschema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// FormerNamesKey holds, in the metadata of a field that was renamed, a list of the names that it had.
const FormerNamesKey = "silt.formerNames"

// FormerNames lists the names that f had before, oldest first.
func FormerNames(f arrow.Field) (names []string) {
	if text, ok := f.Metadata.GetValue(FormerNamesKey); ok {
		_ = json.Unmarshal([]byte(text), &names) // What is no list names nothing.
	}
	return names
}

// HadName reports that f was once called name.
func HadName(f arrow.Field, name string) bool {
	return slices.ContainsFunc(FormerNames(f), func(former string) bool { return strings.EqualFold(former, name) })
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
