package writer

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/merge"
)

func (l *Load) validityColumns() (from, to string) {
	return cmp.Or(l.Hints.Rules.ValidFrom, load.ValidFrom), cmp.Or(l.Hints.Rules.ValidTo, load.ValidTo)
}

// checkValidity refuses other names than the table's history has, under which its retired rows would seem current.
func (l *Load) checkValidity() error {
	snap := l.tables.Snapshot()
	if l.Hints.Merge.Strategy != merge.SCD2 || snap == nil || l.Hints.Refresh {
		return nil
	}
	_, to := l.validityColumns()
	for _, f := range snap.Metadata().Schema.Fields() {
		if (f.Name == load.ValidTo || deltaschema.Has(f, load.ValidToKey)) && columns.Index(snap.Metadata().Schema, to) < 0 {
			return fault.Configf("validity_column_names: the table retires its rows in %q, not in %q; give the table's names, or start over with --refresh", f.Name, to)
		}
	}
	return nil
}

// checkOwnValidity refuses rows whose own values scd2 would overwrite.
func (l *Load) checkOwnValidity(b arrow.RecordBatch) error {
	for _, name := range []string{l.Hints.Rules.ValidFrom, l.Hints.Rules.ValidTo} {
		if values := columns.Named(b, name); name != "" && values != nil && values.NullN() < values.Len() {
			return fault.Schemaf("the rows have a column %q, which validity_column_names gives to scd2; choose other names, or set rename_columns", name)
		}
	}
	return nil
}

// checkWhole tells of an scd2 that has taken a part of its source for all of it.
func (l *Load) checkWhole(result *Result) {
	spec := l.Hints.Merge
	if spec.Strategy != merge.SCD2 || len(spec.MergeKey) > 0 || l.Cursor == nil || l.Hints.ReadsAll() || len(result.Tables) == 0 {
		return
	}
	if root := result.Tables[0]; root.Committed && (l.stored.Last != nil || l.Cursor.Backfill()) {
		result.Warnings = append(result.Warnings, "scd2 took the rows from the cursor on for the whole table, and retired all others; "+
			"unless they are a whole snapshot, set merge_key to the rows' key, and undo this load with silt restore")
	}
}
