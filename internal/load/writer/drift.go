package writer

import (
	"strings"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/taskfile"
)

// columnsKey holds, among a resource's values, a digest of its source's columns and of their shaping.
const columnsKey = "silt.columns"

// columnsChanged reports that the rows from before the cursor would now be loaded otherwise. It follows Flush, and notes
// the columns in Values for the next load.
func (l *Load) columnsChanged() bool {
	drift := l.report.Drift
	if drift.Source == nil {
		return false
	}
	changed := len(drift.Added)+len(drift.Missing) > 0
	now, before := taskfile.Digest([]byte(strings.Join(drift.Source, "\x00"))), ""
	if known, err := l.Values.Get(columnsKey, &before); known && err == nil {
		// The table may have lost a column that the source has kept.
		changed = now != before || len(drift.Added) > 0 && l.Hints.Contract.Columns == normalize.Evolve
	}
	_ = l.Values.Set(columnsKey, now) // A string always marshals.
	return changed
}
