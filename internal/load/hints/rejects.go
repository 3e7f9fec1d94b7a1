package hints

import (
	"slices"
	"strings"

	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/merge"
)

func (p *parser) readRejects() {
	mode := p.Choice("on_bad_row", "fail", "reject")
	for _, dependent := range []string{"rejects_table", "max_rejects"} {
		if mode == "" && p.Has(dependent) {
			p.Fail(dependent, `it needs on_bad_row = "reject"`)
		}
	}
	if mode != "reject" {
		return
	}
	table := p.Table + rejects.Suffix
	if p.Has("rejects_table") {
		table = Spell(p.Section, p.String("rejects_table"))
	}
	var ok bool
	if p.Rejects, ok = rejects.NewPolicy(naming.Shorten(table), p.String("max_rejects")); !ok {
		p.Fail("max_rejects", "%q is neither a count, such as 100, nor a percentage, such as 5%%", p.String("max_rejects"))
	}
	switch lower, root := strings.ToLower(table), strings.ToLower(p.Table); {
	case p.Native:
		p.Fail("on_bad_row", `rejects are committed with the rows, which needs a Delta table; leave out table_format = "native"`)
	case p.Table == "":
		p.Fail("on_bad_row", "a table at the top of a bucket has no room beside it for its rejects; put it in a folder")
	case lower == root || strings.HasPrefix(lower, root+naming.Separator) && p.Has("rejects_table"):
		p.Fail("rejects_table", "%s is the name of the table itself, or of a child table; choose another", table)
	case !isFolderName(table) || slices.Contains(reservedTables, lower):
		p.Fail("rejects_table", "%q cannot be the name of a table; choose another", table)
	}
}

// AbsenceRemoves reports that a stored row can go because the load lacks it.
func (h Hints) AbsenceRemoves() bool {
	grouped := len(h.Merge.MergeKey) > 0 && h.Merge.Strategy != merge.InsertOnly
	return h.Replaces() || h.Disposition == journal.Merge && (h.Merge.Strategy == merge.SCD2 || h.Mirrors() || grouped)
}
