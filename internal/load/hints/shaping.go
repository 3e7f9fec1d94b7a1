package hints

import (
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
)

// ReadShaping reads rename_columns, row_filter, add_columns and exclude_columns. It returns nil if none is set.
func ReadShaping(s config.Section) *normalize.Shaping {
	shaping := &normalize.Shaping{}
	renames := s.Assignments("rename_columns")
	for _, from := range slices.Sorted(maps.Keys(renames)) {
		if from == "" || strings.TrimSpace(renames[from]) == "" {
			s.Fail("rename_columns", "each entry needs the old name and the new one")
		}
		shaping.Renames = append(shaping.Renames, normalize.Rename{From: normalize.NewName(from), To: renames[from]})
	}
	// An old name matches nothing, and so would hide nothing.
	checkCurrent := func(key, name string) {
		isNew := slices.ContainsFunc(shaping.Renames, func(r normalize.Rename) bool { return normalize.NewName(r.To).Is(name) })
		if to, renamed := renames[name]; renamed && !isNew {
			s.Fail(key, "rename_columns comes first, so %q is %q here", name, to)
		}
	}
	formula := func(key, name, sql string) *normalize.Formula {
		f, err := normalize.NewFormula(name, sql)
		if err != nil {
			s.Fail(key, "%s", strings.TrimPrefix(name+": "+err.Error(), ": "))
			return nil
		}
		for _, input := range f.Inputs() {
			checkCurrent(key, input.Text)
		}
		return f
	}
	if sql := s.String("row_filter"); strings.TrimSpace(sql) != "" {
		shaping.Filter = formula("row_filter", "", sql)
	}
	added := s.Assignments("add_columns")
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if name == "" {
			s.Fail("add_columns", "each entry needs a name")
		} else if shaping.Computes(name) {
			s.Fail("add_columns", "two entries make the column %q", name)
		} else if f := formula("add_columns", name, added[name]); f != nil {
			shaping.Added = append(shaping.Added, f)
		}
	}
	for _, name := range slices.Sorted(slices.Values(s.Names("exclude_columns"))) {
		checkCurrent("exclude_columns", name)
		shaping.Excluded = append(shaping.Excluded, normalize.NewName(name))
	}
	if shaping.String() == "" {
		return nil
	}
	return shaping
}

// readShaping follows the keys and the cursor, which it must leave whole.
func (p *parser) readShaping() error {
	if p.Shaping = ReadShaping(p.Section); p.Shaping == nil {
		return nil
	}
	if p.table != nil {
		p.Shaping.FollowRenames(p.table)
	}
	p.Shaping.FilterRemoves = p.AbsenceRemoves()
	for _, name := range slices.Concat(p.Merge.Keys(), p.Merge.Version, p.ClusterBy, []string{p.Merge.HardDelete, p.Merge.DedupSort}) {
		if name != "" && p.Shaping.Excludes(name) {
			p.Fail("exclude_columns", "%q is needed to match or order the rows; keep it, or mask it with add_columns", name)
		}
	}
	cursor := p.Cursor.Column
	if cursor == "" {
		return nil
	}
	if p.Shaping.Filter != nil && p.Has("sql_limit") {
		p.Fail("row_filter", "the cursor could never pass as many filtered rows as sql_limit lets through; put the condition in a query:SELECT")
	}
	p.Shaping.Cursor = cursor
	if p.Shaping.Excludes(cursor) || slices.ContainsFunc(p.Shaping.Added, func(f *normalize.Formula) bool { return f.Name.Covers(cursor) && f.ReadsItself() }) {
		return normalize.MaskedCursor(cursor)
	}
	return nil
}

// KeysTellRows reports that a list of the source's keys says which rows the table should have.
func (h Hints) KeysTellRows() bool {
	return h.Shaping == nil || h.Shaping.Filter == nil && !slices.ContainsFunc(h.Merge.PrimaryKey, h.Shaping.Computes)
}
