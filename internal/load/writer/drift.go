package writer

import (
	"strings"

	"github.com/silt/silt/internal/load/taskfile"
)

// columnsKey holds, among a resource's values, a digest of its source's columns.
const columnsKey = "silt.columns"

// ColumnsChanged reports that this load is the first to see a typed source gain or lose a column. It follows Flush.
// It notes the columns in Values, so a resource that relies on it must call it once in every load.
func (l *Load) ColumnsChanged() bool {
	drift := l.report.Drift
	if drift.Source == nil {
		return false
	}
	changed := len(drift.Added)+len(drift.Missing) > 0
	now, before := taskfile.Digest([]byte(strings.Join(drift.Source, "\x00"))), ""
	if known, err := l.Values.Get(columnsKey, &before); known && err == nil {
		changed = now != before
	}
	_ = l.Values.Set(columnsKey, now) // A string always marshals.
	return changed
}
