package normalize

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/sql/expr"
)

// Shaping renames columns, filters rows, adds columns and excludes columns, in that order. It comes before
// anything has a column, a type or an id, so no later step sees a value that it takes out.
type Shaping struct {
	Renames []Rename
	// Filter is nil if all rows pass.
	Filter *Formula
	Added  []*Formula
	// Excluded is sorted, so a field follows its object.
	Excluded []Name
	// Cursor is the column that no formula may replace.
	Cursor string
	// FilterDeletes has a row that fails the filter delete its key. It is for a source of changes.
	FilterDeletes bool
	// FilterRemoves says that a row which fails it takes its stored version along.
	FilterRemoves bool
	// Log says that the rows are a log of changes, some of which lack values and so always pass.
	Log    bool
	Source SourceKind
}

// SourceKind says what it means that some input lacks a column which the settings name.
type SourceKind int

// The kinds of source.
const (
	// Pieces may differ from each other, so only the whole load tells.
	Pieces SourceKind = iota
	// OneTable has all its columns in each batch.
	OneTable
	// OneOfMany is a table that shares its settings with others.
	OneOfMany
	// Partial is a few rows of a source, which prove nothing.
	Partial
)

// Rename is an entry of rename_columns.
type Rename struct {
	From Name
	To   string
	// Implied marks one that no setting has, and that need not find a column.
	Implied bool
}

// Formula is the row_filter, or an entry of add_columns.
type Formula struct {
	// Name is empty for the filter.
	Name   Name
	expr   *expr.Expr
	inputs []Name
}

// NewFormula parses the SQL for a column, or for the filter if name is empty.
func NewFormula(name, sql string) (*Formula, error) {
	e, err := expr.Parse(sql)
	if err != nil {
		return nil, err
	}
	f := &Formula{Name: NewName(name), expr: e}
	for _, input := range e.Inputs() {
		f.inputs = append(f.inputs, NewName(input))
	}
	return f, nil
}

// Inputs names the columns that it reads.
func (f *Formula) Inputs() []Name { return f.inputs }

// ReadsItself reports a formula that is plainly a mask. Whether another is one, only the source shows.
func (f *Formula) ReadsItself() bool {
	return slices.ContainsFunc(f.inputs, func(input Name) bool { return f.Name.Covers(input.Text) })
}

func (f *Formula) setting() string {
	if f.Name.Text == "" {
		return "row_filter"
	}
	return "add_columns." + f.Name.Text
}

func (f *Formula) column() string { return strings.ReplaceAll(f.Name.Text, ".", naming.Separator) }

// Name is a column as a setting spells it. A dot in it may be part of a key, or lead into an object.
type Name struct {
	Text         string
	normal, flat string
}

// NewName returns the Name for text.
func NewName(text string) Name {
	return Name{text, naming.Normalize(text), naming.Normalize(strings.ReplaceAll(text, ".", naming.Separator))}
}

// Is reports that column is a spelling of n. Keys of one letter often differ by case alone, so such a name has no other.
func (n Name) Is(column string) bool {
	other := NewName(column)
	return n.Text == column || !n.isLetter() && (n.normal == other.normal || n.flat == other.flat)
}

// Covers reports that column is n, or a part of it.
func (n Name) Covers(column string) bool {
	return n.Is(column) || !n.isLetter() && strings.HasPrefix(NewName(column).flat, n.flat+naming.Separator)
}

func (n Name) isLetter() bool { return utf8.RuneCountInString(n.Text) == 1 }

// spot is where a value lies in a row.
type spot struct{ dotted, joined, normal string }

func spotOf(keys ...string) spot {
	normal := make([]string, len(keys))
	for i, key := range keys {
		normal[i] = naming.Normalize(key)
	}
	return spot{strings.Join(keys, "."), strings.Join(keys, naming.Separator), strings.Join(normal, naming.Separator)}
}

func (n Name) exactly(s spot) bool { return n.Text == s.dotted || n.Text == s.joined }
func (n Name) loosely(s spot) bool { return n.exactly(s) || n.normal == s.normal || n.flat == s.normal }

// above reports a column that was flattened out of n before it came here.
func (n Name) above(s spot) bool { return strings.HasPrefix(s.normal, n.flat+naming.Separator) }

// below returns the rest of n, if it leads into the value at s.
func (n Name) below(s spot) (string, bool) {
	return strings.CutPrefix(n.flat, s.normal+naming.Separator)
}

// Renamed returns the name that a column of the source has after rename_columns. all has the source's columns, if they are known.
func (s *Shaping) Renamed(column string, all []string) string {
	if s == nil {
		return column
	}
	at := spotOf(column)
	if i := slices.IndexFunc(s.Renames, func(r Rename) bool { return r.From.exactly(at) }); i >= 0 {
		return s.Renames[i].To
	}
	for _, r := range s.Renames {
		if r.From.loosely(at) && !slices.Contains(all, r.From.Text) {
			return r.To
		}
	}
	return column
}

// Original returns the source's name for a column.
func (s *Shaping) Original(column string) string {
	if s != nil {
		for _, r := range s.Renames {
			if !r.Implied && naming.Normalize(r.To) == naming.Normalize(column) {
				return r.From.Text
			}
		}
	}
	return column
}

// FollowRenames has a hidden column stay so under each name that leads to it, since the table has renamed it.
func (s *Shaping) FollowRenames(table *arrow.Schema) {
	hidden := s.hidden()
	for _, f := range table.Fields() {
		names := []string{f.Name}
		for _, was := range deltaschema.Formers(f) {
			names = append(names, was.Name)
		}
		isHidden := func(name string) bool { return slices.ContainsFunc(hidden, func(n Name) bool { return n.Is(name) }) }
		at := slices.IndexFunc(names, isHidden)
		for _, name := range names {
			if at >= 0 && name != "" && !isHidden(name) && s.Renamed(name, nil) == name {
				s.Renames = append(s.Renames, Rename{From: NewName(name), To: names[at], Implied: true})
			}
		}
	}
}

// Computes reports that add_columns makes or replaces a column.
func (s *Shaping) Computes(column string) bool {
	return s != nil && slices.ContainsFunc(s.Added, func(f *Formula) bool { return f.Name.Covers(column) })
}

// Excludes reports that exclude_columns names a column.
func (s *Shaping) Excludes(column string) bool {
	return s != nil && slices.ContainsFunc(s.Excluded, func(n Name) bool { return n.Covers(column) })
}

// String has all that the user has set, for a digest. It is empty for nil.
func (s *Shaping) String() string {
	if s == nil {
		return ""
	}
	var text []byte
	for _, r := range s.Renames {
		if !r.Implied {
			text = fmt.Appendf(text, "rename %q %q\n", r.From.Text, r.To)
		}
	}
	for _, f := range s.formulas() {
		text = fmt.Appendf(text, "%q %q\n", f.setting(), f.expr)
	}
	for _, n := range s.Excluded {
		text = fmt.Appendf(text, "exclude %q\n", n.Text)
	}
	return string(text)
}

// formulas returns Added, and then the filter.
func (s *Shaping) formulas() []*Formula {
	if s.Filter == nil {
		return s.Added
	}
	return append(slices.Clip(s.Added), s.Filter)
}

// rewrites reports that a shaped row may hold other values than its text does.
func (s *Shaping) rewrites() bool { return s != nil && len(s.Added)+len(s.Excluded) > 0 }
