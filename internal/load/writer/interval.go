package writer

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/base/units"
)

// outsideInterval returns what tells, after the commit, of the rows that a replace of an interval has removed beyond it.
func (l *Load) outsideInterval() func(context.Context, *Result) {
	if l.Cursor == nil || !l.Cursor.Backfill() || !l.Hints.Replaces() || l.Hints.Rules.Where != "" || l.tables.Snapshot() == nil {
		return func(context.Context, *Result) {}
	}
	before, reader := l.tables.Snapshot(), l.tables.Reader()
	return func(ctx context.Context, result *Result) {
		count, err := l.Cursor.CountOutside(ctx, before, reader)
		rows := units.Count(count, "row")
		if err != nil {
			rows = "any rows"
		} else if count == 0 {
			return
		}
		result.Warnings = append(result.Warnings, fmt.Sprintf("the load replaced the whole table, and so removed %s outside the interval; "+
			"to replace only a part, set replace_where, and to get them back, run silt restore %s --version %d", rows, l.target.Table, before.Version()))
	}
}
