package merging

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// mayMatch rules files of the root out by the bounds of the staged files, and so without a look at any key.
func (m *Merge) mayMatch(t *Table, meta txlog.Metadata) func(txlog.File) bool {
	spec := m.Record.Merge
	var keys [][]string
	if spec.Strategy != merge.Mirror && !m.scd2() && len(spec.PrimaryKey) > 0 {
		keys = append(keys, spec.PrimaryKey)
	}
	if len(spec.MergeKey) > 0 && (keys == nil || spec.Strategy == merge.DeleteInsert) {
		keys = append(keys, spec.MergeKey)
	}
	staged, spans := t.Staged.Bounds(), map[string][]keySpan{}
	for _, name := range slices.Concat(keys...) {
		spans[name] = []keySpan{spanOf(nil, nil)}
		if i, at := columns.Index(t.Staged.Columns, name), columns.Index(meta.Schema, name); i >= 0 && at >= 0 {
			have, want := t.Staged.Columns.Field(i), meta.Schema.Field(at)
			alike := arrow.TypeEqual(have.Type, want.Type) || arrow.IsInteger(have.Type.ID()) && arrow.IsInteger(want.Type.ID())
			if alike && duration.Agree(duration.Recorded(have), duration.Recorded(want)) {
				spans[name] = spansOf(staged, name)
			}
		}
	}
	reader := m.ReaderOf(t.Member, meta)
	return func(f txlog.File) bool {
		bounds := reader.Bounds(f)
		return keys == nil || slices.ContainsFunc(keys, func(key []string) bool {
			return !slices.ContainsFunc(key, func(name string) bool {
				own, all := spanOf(bounds.Range(name)), spans[name]
				i, _ := slices.BinarySearchFunc(all, own.lo, func(s keySpan, lo string) int { return cmp.Compare(s.hi, lo) })
				return i == len(all) || all[i].lo > own.hi
			})
		})
	}
}

// keySpan is the keys from lo to hi.
type keySpan struct{ lo, hi string }

func spanOf(lo, hi arrow.Array) keySpan {
	// Every key starts with 0 or 1.
	s := keySpan{"", "\x02"}
	if lo != nil {
		s.lo = string(columns.AppendKey(nil, lo, 0))
	}
	if hi != nil {
		s.hi = string(columns.AppendKey(nil, hi, 0))
	}
	return s
}

// spansOf covers a column of some files with spans that rise, and do not overlap.
func spansOf(files []scan.Bounds, name string) (apart []keySpan) {
	spans := make([]keySpan, len(files))
	for i, b := range files {
		spans[i] = spanOf(b.Range(name))
	}
	slices.SortFunc(spans, func(a, b keySpan) int { return cmp.Compare(a.lo, b.lo) })
	for _, s := range spans {
		if last := len(apart) - 1; last >= 0 && s.lo <= apart[last].hi {
			apart[last].hi = max(apart[last].hi, s.hi)
		} else {
			apart = append(apart, s)
		}
	}
	return apart
}
