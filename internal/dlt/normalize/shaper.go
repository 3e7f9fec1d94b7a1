package normalize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/sql/expr"
)

// shaper applies a Shaping to one load. But for its atomics, it belongs to the goroutine that settles.
type shaper struct {
	*Shaping
	opts *Options
	warn func(format string, args ...any)
	now  time.Time

	bound map[boundKey]boundFormula
	// renamed and found have the names of the settings that have met a column, before and after renaming.
	renamed, found map[string]bool
	// stored has the columns that have come through, as the source spells them.
	stored map[string]bool
	// apart has the spellings that are not what a name means, since a row has had both.
	apart map[[2]string]bool
	// sawJSON and sawText say whether there were rows without a header, and rows without types.
	sawJSON, sawText bool
	filtered         int64

	sawColumns, masks atomic.Bool
}

func newShaper(n *Normalizer) *shaper {
	if n.opts.Shaping == nil {
		return nil
	}
	return &shaper{
		Shaping: n.opts.Shaping, opts: &n.opts, warn: n.warn, now: time.Now(), bound: map[boundKey]boundFormula{},
		renamed: map[string]bool{}, found: map[string]bool{}, stored: map[string]bool{}, apart: map[[2]string]bool{},
	}
}

type boundKey struct {
	formula *Formula
	types   string
	written bool
}

type boundFormula struct {
	*expr.Positional
	err error
}

func (s *shaper) bind(f *Formula, types []arrow.DataType, written bool) (*expr.Positional, error) {
	const mostKept = 4096
	key := boundKey{f, fmt.Sprint(types), written}
	b, known := s.bound[key]
	if !known {
		if len(s.bound) == mostKept {
			clear(s.bound)
		}
		b.Positional, b.err = f.expr.BindInputs(expr.Binding{Types: types, Written: written, Condition: f == s.Filter, Now: s.now})
		s.bound[key] = b
	}
	return b.Positional, b.err
}

// formulaError is why a formula has no value for a row.
type formulaError struct {
	formula *Formula
	cause   error
}

func (e formulaError) Error() string { return e.formula.setting() + ": " + e.cause.Error() }
func (e formulaError) Unwrap() error { return fault.ErrData }

// noteFailure makes a row bad. Text that does not convert gives null, as in SQL, unless that would delete a row.
func (s *shaper) noteFailure(failed Problems, row int32, f *Formula, problem error) {
	if errors.Is(problem, expr.ErrUnconverted) && (f != s.Filter || !s.FilterRemoves) {
		s.warn("%s is null for some rows, in which %v", f.setting(), expr.ErrUnconverted)
		return
	}
	failed[row] = formulaError{f, problem}
}

// noteMask records that f replaces a column of the source.
func (s *shaper) noteMask(f *Formula) error {
	s.found[f.Name.Text] = true
	s.masks.Store(true)
	if s.Cursor != "" && f.Name.Covers(s.Cursor) {
		return MaskedCursor(s.Cursor)
	}
	return nil
}

// MaskedCursor is the error for a cursor on a column that is masked or excluded.
func MaskedCursor(column string) error {
	return fault.Configf("incremental_key: %q is masked or excluded, and a cursor stores its value and finds rows by it; choose another column", column)
}

// keeps reports that the column which f makes is not excluded in turn.
func (s *shaper) keeps(f *Formula) bool {
	for _, name := range s.Excluded {
		if name.Covers(f.Name.Text) {
			s.found[name.Text] = true
			return false
		}
	}
	return true
}

func (s *shaper) marksDeletes(column string) bool {
	return s.opts.HardDelete != "" && s.opts.sameColumn(column, s.opts.HardDelete)
}

func (s *shaper) isKey(column string) bool {
	return slices.ContainsFunc(s.opts.Keys, func(key string) bool { return s.opts.sameColumn(column, key) })
}

// checkNames tells of each name that has met no column. That is an error where the source has said what columns it has.
func (s *shaper) checkNames() (err error) {
	if !s.sawColumns.Load() {
		return nil
	}
	stored := slices.Sorted(maps.Keys(s.stored))
	whole := s.Source <= OneTable && !s.sawJSON && (s.opts.Pins == nil || s.Source == OneTable)
	missing := func(setting string, name Name, found map[string]bool, refuse bool) {
		if found[name.Text] {
			return
		}
		problem := fmt.Sprintf("%s: the source has no column %q%s", setting, name.Text, config.Suggest(name.Text, stored))
		if !refuse {
			s.warn("%s", problem)
		} else if err == nil {
			err = fault.Configf("%s", problem)
		}
	}
	for _, r := range s.Renames {
		if !r.Implied {
			missing("rename_columns", r.From, s.renamed, whole && !s.sawText)
		}
	}
	for _, f := range s.formulas() {
		for _, input := range f.inputs {
			missing(f.setting(), input, s.found, whole && (!s.sawText || f.Name.Is(input.Text)) || f == s.Filter && s.Source == OneOfMany)
		}
		if f != s.Filter && !s.found[f.Name.Text] {
			s.warnOfNearMask(f, stored)
		}
	}
	for _, name := range s.Excluded {
		missing("exclude_columns", name, s.found, whole)
	}
	return err
}

// hidden names the columns that are excluded, or plainly masked.
func (s *Shaping) hidden() []Name {
	names := slices.Clone(s.Excluded)
	for _, f := range s.Added {
		if f.ReadsItself() {
			names = append(names, f.Name)
		}
	}
	return names
}

// checkPiece tells of a file that lacks a hidden column. Other files may have it, so the load as a whole would not show that.
func (s *shaper) checkPiece(piece string, columns []string) {
	for _, name := range s.hidden() {
		has := slices.ContainsFunc(columns, func(column string) bool {
			column = s.Renamed(column, columns)
			_, inside := name.below(spotOf(column))
			return inside || name.Covers(column)
		})
		if !has {
			s.warn("%s has no column %q to mask or exclude; if it has those values under another name, they were loaded", piece, name.Text)
		}
	}
}

// checkRenamedMask refuses one of many tables that has lost a masked column and gained another, which may be the same.
func (s *shaper) checkRenamedMask(b *typedBatch) error {
	added := slices.IndexFunc(b.columns, func(c *column) bool { return c != nil && !c.exists })
	if s.Source != OneOfMany || added < 0 {
		return nil
	}
	for _, f := range s.Added {
		if name := b.rows.ColumnName(added); f.ReadsItself() && !s.found[f.Name.Text] && b.table.find(s.opts.namesOf(f.column())).isStored() {
			return fault.Schemaf("the masked column %q is gone, and the new column %q may hold its values; if so, give it the old name "+
				"in rename_columns, and if not, drop the old one with silt alter --drop-column", f.Name.Text, name)
		}
	}
	return nil
}

func (s *shaper) filterLacks() string {
	if s.Filter == nil {
		return ""
	}
	if i := slices.IndexFunc(s.Filter.inputs, func(input Name) bool { return !s.found[input.Text] }); i >= 0 {
		return s.Filter.inputs[i].Text
	}
	return ""
}

// warnOfNearMask looks for a column that f was perhaps meant to replace.
func (s *shaper) warnOfNearMask(f *Formula, stored []string) {
	for _, column := range stored {
		meant := len(f.inputs) == 0 || slices.ContainsFunc(f.inputs, func(input Name) bool { return input.Is(column) })
		have, want := NewName(column).flat, f.Name.flat
		if meant && levenshtein.ComputeDistance(have, want) <= min(2, len(have)-1, len(want)-1) && strings.TrimRight(want, "0123456789") != have && !strings.HasPrefix(want, have+"_") {
			s.warn("%s adds a column, and %q is stored as it is; to mask that, give the entry its name", f.setting(), column)
		}
	}
}

// ownKeys returns a key for each header that is renamed or taken out, and which so has no claim to the column of its name.
func (s *Shaping) ownKeys(headers []string) []string {
	keys := make([]string, len(headers))
	for i, header := range headers {
		if s == nil || header == "" {
			continue
		}
		takes := func(n Name) bool { return n.Text == header || n.Is(header) && !slices.Contains(headers, n.Text) }
		renamed := slices.ContainsFunc(s.Renames, func(r Rename) bool { return takes(r.From) })
		if renamed && !slices.Contains(keys, header) || !renamed && (s.Computes(header) || slices.ContainsFunc(s.Excluded, takes)) {
			keys[i] = header
		}
	}
	return keys
}
