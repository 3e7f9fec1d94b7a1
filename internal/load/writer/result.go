package writer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/base/units"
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
	count(r.Report.DiscardedRows, "row", "discarded by the schema contract")
	count(r.Report.DiscardedValues, "value", "discarded by the schema contract")
	for _, table := range slices.Sorted(maps.Keys(r.Report.Variants)) {
		for _, column := range slices.Sorted(maps.Keys(r.Report.Variants[table])) {
			count(r.Report.Variants[table][column], "value", "of another type went to the variant column "+table+"."+column)
		}
	}
	count(r.Report.CutTimestamps, "timestamp", "cut to the microsecond, which is the finest that Delta holds")
	notes = append(notes, r.Report.Warnings...)
	count(r.EmptyPartitionValues, "empty string", "in a partition column will read back as null, as Delta has it")
	return append(notes, r.Warnings...)
}
