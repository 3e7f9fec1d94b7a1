package writer

import (
	"context"
	"fmt"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/merge"
)

// Difference is how a table differs from its source.
type Difference struct {
	load.Difference
	// Rows counts the source's, and Bad those that a load would reject. Version is the table's, or -1.
	Rows, Bad, Version int64
	Warnings           []string
}

// BeginDiff opens a load that takes the whole source, and writes nothing. Diff or Abort must end it.
func (w *Writer) BeginDiff(ctx context.Context) (*Load, error) {
	l, err := w.newLoad(ctx, Options{compares: true})
	if err != nil {
		return nil, err
	}
	tables, done, err := load.OpenDiff(ctx, l.target)
	if leave := l.leave; done != nil {
		l.leave = func() { done(); leave() }
	}
	if err == nil && l.Hints.Native {
		err = fault.Configf("only a Delta table can be compared, and this resource writes native files")
	}
	if err == nil {
		err = l.start(ctx, tables)
	}
	if err != nil {
		l.Abort(ctx)
		return nil, err
	}
	return l, nil
}

// compareWhole turns any load's hints into those of a mirror without a cursor. Only a merge keeps one row for each key.
func compareWhole(h hints.Hints) hints.Hints {
	spec := merge.Spec{Strategy: merge.Mirror, PrimaryKey: h.Merge.PrimaryKey}
	if h.Disposition == journal.Merge {
		spec.HardDelete = h.Merge.HardDelete
		if len(spec.PrimaryKey) > 0 {
			spec.DedupSort, spec.DedupAscending = h.Merge.DedupSort, h.Merge.DedupAscending
		}
	}
	h.Rules = journal.MergeRules{ValidFrom: h.Rules.ValidFrom, ValidTo: h.Rules.ValidTo, Active: h.Rules.Active}
	h.Disposition, h.Merge, h.Refresh, h.LoadKey, h.AllowEmpty = journal.Merge, spec, false, "", true
	h.Cursor, h.PartitionBy, h.ClusterBy = cursor.Options{}, nil, nil
	return h
}

// Diff ends a load that BeginDiff began. keepsLost says that a column which the source has lost keeps its values, and is not compared.
func (l *Load) Diff(ctx context.Context, keepsLost bool) (Difference, error) {
	defer l.Abort(ctx)
	if err := l.Flush(ctx); err != nil {
		return Difference{}, err
	}
	d := Difference{Rows: l.rows.Load(), Bad: l.bad.Rejects, Version: l.tables.Root.Version(), Warnings: l.report.Warnings}
	c := load.Comparison{Spec: l.Hints.Merge, Where: l.where}
	if lost := l.report.Drift.Missing; keepsLost && len(lost) > 0 {
		c.Ignore = lost
		d.Warnings = append(d.Warnings, "not compared, since the source has lost them: "+strings.Join(lost, ", "))
	}
	var err error
	d.Difference, err = l.tables.Diff(ctx, c, l.Export != nil)
	if d.Repeats > 0 && len(l.Hints.Merge.PrimaryKey) > 0 {
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s of the source left out, since another has the same key", units.Count(d.Repeats, "row")))
	}
	if r := l.report; r.DiscardedRows+r.DiscardedValues > 0 {
		d.Bad += r.DiscardedRows
		d.Warnings = append(d.Warnings, fmt.Sprintf("schema_contract discards %s and %s of the source",
			units.Count(r.DiscardedRows, "row"), units.Count(r.DiscardedValues, "value")))
	}
	return d, err
}
