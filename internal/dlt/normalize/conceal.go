package normalize

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/naming"
)

// Conceal takes all values out of the rejects that may hold a masked or excluded one. In their place the error has
// a mark by which a later load knows the row: a digest of the values that shaping leaves alone, or else its position.
func (n *Normalizer) Conceal(list []Reject) {
	for i, r := range list {
		if n.shaper == nil || !n.shaper.hides(r) {
			continue
		}
		reason := plainReason(r)
		if r.mark != 0 {
			reason += fmt.Sprintf(" (row %016x)", r.mark)
		} else if r.Position > 0 {
			reason += fmt.Sprintf(" (position %d)", r.Position)
		}
		list[i].Raw, list[i].Problem = nil, fault.Dataf("%s", reason)
	}
}

// hides errs on the safe side: text that could not be parsed may be the only row with the column that a formula replaces.
func (s *shaper) hides(r Reject) bool {
	return len(s.Excluded) > 0 || s.masks.Load() || slices.ContainsFunc(s.Added, func(f *Formula) bool {
		return f.ReadsItself() || r.mark == 0 && (r.Raw == nil || !s.sawColumns.Load() ||
			strings.Contains(letters(string(r.Raw)), letters(f.Name.flat[max(strings.LastIndex(f.Name.flat, naming.Separator), 0):])))
	})
}

func letters(text string) string { return strings.ReplaceAll(naming.Normalize(text), "_", "") }

// plainReasons has, for words that an error may hold, what is said in its place. No part of an error is kept but
// the name of its column, so a new message cannot let a value through.
var plainReasons = [][2]string{
	{"does not fit", "a value does not fit its column"},
	{"cannot hold", "a value does not fit its column"},
	{"is null or missing", "a required value is null or missing"},
	{"incremental_key", "the row has no usable value for the incremental_key"},
	{"schema_contract", "the row breaks the schema_contract"},
	{"both become", "two keys become one column, and their values differ"},
	{"constraint", "the row breaks a constraint of the table"},
	{"UTF-8", "the text is not valid UTF-8"},
	{"cut short", "the text may have been cut short"},
}

// namedColumn cannot match inside a quoted value, whose own quotes are escaped.
var namedColumn = regexp.MustCompile(`\bcolumn "(\w+)"`)

func plainReason(r Reject) string {
	if failure, ok := errors.AsType[formulaError](r.Problem); ok {
		return failure.formula.setting() + ": the expression fails on this row"
	}
	text, reason := r.Problem.Error(), "the table cannot take the row"
	if r.IsFile() {
		reason = "the file cannot be read"
	} else if r.mark == 0 {
		reason = "the row cannot be parsed"
	}
	if i := slices.IndexFunc(plainReasons, func(pair [2]string) bool { return strings.Contains(text, pair[0]) }); i >= 0 {
		reason = plainReasons[i][1]
	}
	if column := namedColumn.FindStringSubmatch(text); column != nil && r.mark != 0 {
		reason = fmt.Sprintf("column %q: %s", column[1], reason)
	}
	return reason
}

// markOf is one value's share of a row's mark. Shares add up, so the order of columns does not count.
func markOf(column string, v cast.Value) uint64 {
	if v.Kind == cast.Null || IsFileMetadata(column) {
		return 0
	}
	return xxh3.Hash(v.AppendJSON(append([]byte(column), 0)))
}

func (t *tape) mark(row int32) uint64 {
	mark, r := uint64(1), cellReader{buf: t.buf}
	for _, n := range t.used {
		if cells := cellsIn(n.cells, row, row+1); n.set == t.sets[0] && len(cells) > 0 && t.shaped.made[n.key] != n {
			mark += markOf(n.String(), r.value(cells[0]))
		}
	}
	return mark
}

func (b *typedBatch) mark(row int32) uint64 {
	mark := uint64(1)
	for i, a := range b.rows.Columns() {
		if name := b.rows.ColumnName(i); !slices.Contains(b.shaped.added, name) {
			mark += markOf(name, cast.ValueAt(a, int(row)))
		}
	}
	return mark
}
