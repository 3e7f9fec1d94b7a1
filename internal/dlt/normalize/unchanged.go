package normalize

import (
	"slices"
	"strings"

	"github.com/silt/silt/internal/batch/cast"
)

// ColumnUnchanged marks the updates that leave some columns as they are, which are null in their rows. It is never stored.
const ColumnUnchanged = "_silt_unchanged"

const (
	markPrefix = "_silt_"
	// A mark starts with one of the first two, which also stands between its names.
	sameKey, movedKey = "\x1e", "\x1f"
)

// Unchanged returns the mark for an update that leaves some of all the source's columns. moved says that its key is new,
// and that the row before it deletes the old one. The mark is empty if shaping drops them all, and ok is false if
// shaping needs their values.
func (s *Shaping) Unchanged(names, all []string, moved bool) (mark string, ok bool) {
	var left, shaped []string
	for _, name := range names {
		left = append(left, s.Renamed(name, all))
	}
	for _, name := range left {
		if !s.Computes(name) {
			shaped = append(shaped, name)
		}
	}
	isLeft := func(input Name) bool {
		return slices.ContainsFunc(left, func(name string) bool {
			_, inside := input.below(spotOf(name))
			return inside || input.Is(name)
		})
	}
	for i := 0; s != nil && i < len(s.formulas()); i++ {
		switch f := s.formulas()[i]; {
		case !slices.ContainsFunc(f.inputs, isLeft):
		case f == s.Filter || slices.ContainsFunc(f.inputs, func(input Name) bool { return !isLeft(input) }):
			return "", false
		default:
			shaped = append(shaped, f.column())
		}
	}
	if shaped = slices.DeleteFunc(shaped, s.Excludes); len(shaped) == 0 {
		return "", true
	}
	separator := sameKey
	if moved {
		separator = movedKey
	}
	return separator + strings.Join(shaped, separator), true
}

// ParseUnchanged reads a mark.
func ParseUnchanged(mark string) (names []string, moved bool) {
	return strings.Split(mark[1:], mark[:1]), mark[:1] == movedKey
}

// The columns of a log of changes that say what kind a row is, and which of its values the source has not sent.
const (
	ColumnChangeType = "_change_type"
	ColumnNotSent    = "_unchanged_columns"
)

// lacksValues reports a row of a log that a filter cannot judge.
func lacksValues(all []typedColumn, row int) bool {
	return slices.ContainsFunc(all, func(c typedColumn) bool {
		if c.Name == ColumnChangeType {
			kind := cast.ValueAt(c.values, row).Bytes
			return string(kind) == "delete" || string(kind) == "truncate"
		}
		return c.Name == ColumnNotSent && c.values.IsValid(row)
	})
}
