package writer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/rejects"
)

// Result is what a load did.
type Result struct {
	load.Result
	ID     string
	Report normalize.Report
	// Rejected counts what went to RejectsTable.
	Rejected     rejects.Tally
	RejectsTable string
	// Unguarded marks an append that stored nothing by which a repeat could tell its rows.
	Unguarded bool
}

// Notes tells the user of all that was not stored as it arrived, or went wrong after the commit.
func (r Result) Notes() []string {
	var notes []string
	count := func(n int64, thing, what string) {
		if n > 0 {
			notes = append(notes, units.Count(n, thing)+" "+what)
		}
	}
	if r.Rejected.Rejects > 0 && !r.Repeated {
		notes = append(notes, fmt.Sprintf("%s rejected into %s; the first: %s", r.Rejected, r.RejectsTable, r.Rejected.First))
	}
	discarded := "discarded by the schema contract"
	if r.Report.FirstDiscard != "" {
		discarded += "; the first: " + r.Report.FirstDiscard
	}
	count(r.Report.DiscardedRows, "row", discarded)
	count(r.Report.DiscardedValues, "value", discarded)
	for _, table := range slices.Sorted(maps.Keys(r.Report.Variants)) {
		for _, column := range slices.Sorted(maps.Keys(r.Report.Variants[table])) {
			count(r.Report.Variants[table][column], "value", "of another type went to the variant column "+table+"."+column)
		}
	}
	count(r.Report.CutTimestamps, "timestamp", "cut to the microsecond, which is the finest that Delta holds")
	notes = append(notes, r.columnNotes()...)
	notes = append(notes, r.Report.Warnings...)
	count(r.EmptyPartitionValues, "empty string", "in a partition column will read back as null, as Delta has it")
	return append(notes, r.Warnings...)
}

// The kinds of ColumnChange.
const (
	Added   = "added"
	Widened = "widened"
	Missing = "missing"
)

// ColumnChange is a way in which the source's columns differed from a table's. From and To are types, where they apply.
type ColumnChange struct{ Table, Column, Kind, From, To string }

// ColumnChanges leaves out silt's own columns.
func (r Result) ColumnChanges() (changes []ColumnChange) {
	if r.Repeated || len(r.Tables) == 0 {
		return nil
	}
	for _, table := range r.Tables {
		for _, c := range table.Columns {
			if c.From != nil {
				changes = append(changes, ColumnChange{table.Name, c.Name(), Widened, cast.TypeName(c.From), cast.TypeName(c.To)})
			} else if !normalize.IsOwn(c.Path[0]) {
				changes = append(changes, ColumnChange{table.Name, c.Name(), Added, "", cast.TypeName(c.To)})
			}
		}
	}
	for _, name := range r.Report.Drift.Missing {
		changes = append(changes, ColumnChange{Table: r.Tables[0].Name, Column: name, Kind: Missing})
	}
	return changes
}

func (r Result) columnNotes() (notes []string) {
	added, missing := map[string][]string{}, map[string][]string{}
	for _, c := range r.ColumnChanges() {
		switch c.Kind {
		case Added:
			added[c.Table] = append(added[c.Table], c.Column)
		case Missing:
			missing[c.Table] = append(missing[c.Table], c.Column)
		default:
			notes = append(notes, fmt.Sprintf("the column %s.%s was widened from %s to %s", c.Table, c.Column, c.From, c.To))
		}
	}
	list := func(names []string) string {
		return units.Count(int64(len(names)), "column") + " (" + strings.Join(names, ", ") + ")"
	}
	for _, table := range slices.Sorted(maps.Keys(added)) {
		note := fmt.Sprintf("%s added to %s", list(added[table]), table)
		if r.Incremental {
			note += `; older rows were not read again, and are null there: --refresh, or strategy = "mirror", brings the table level`
		}
		notes = append(notes, note)
	}
	for table, names := range missing {
		drop := []string{"alter", table}
		for _, name := range names {
			drop = append(drop, "--drop-column", name)
		}
		notes = append(notes, fmt.Sprintf("%s of %s missing from the source: kept, with no value in new rows, until %s or a load with --refresh", list(names), table, fault.Command(drop...)))
	}
	return notes
}
