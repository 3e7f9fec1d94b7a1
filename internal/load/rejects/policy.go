package rejects

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/dlt/normalize"
)

// Policy is what a load does with bad rows. With the zero value, the first one fails it.
type Policy struct {
	Table string `json:"table"`
	// A load fails once it has more than Count rejects, and they are more than Percent of its rows.
	Count   int64   `json:"count,omitempty"`
	Percent float64 `json:"percent,omitempty"`
}

// NewPolicy reads max_rejects, which may be empty. It reports false for what is no count or percentage.
func NewPolicy(table, most string) (Policy, bool) {
	if most = strings.TrimSpace(most); most == "" {
		return Policy{Table: table, Count: 100, Percent: 10}, true
	}
	if number, isShare := strings.CutSuffix(most, "%"); isShare {
		percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		return Policy{Table: table, Percent: percent}, err == nil && percent >= 0 && percent <= 100
	}
	count, err := strconv.ParseInt(most, 10, 64)
	return Policy{Table: table, Count: count}, err == nil && count >= 0
}

// On reports that bad rows are rejected.
func (p Policy) On() bool { return p.Table != "" }

// Tally counts a load's rejects. A file that could not be read is one.
type Tally struct {
	Rejects int64 `json:"rejects"`
	Files   int64 `json:"files,omitempty"`
	// First describes the first of them.
	First string `json:"first"`
}

// Add counts later rejects.
func (t *Tally) Add(later Tally) {
	t.Rejects, t.Files, t.First = t.Rejects+later.Rejects, t.Files+later.Files, cmp.Or(t.First, later.First)
}

// Count counts one reject.
func (t *Tally) Count(r normalize.Reject) {
	if t.Rejects++; t.Rejects == 1 {
		t.First = Describe(r)
	}
	if r.IsFile() {
		t.Files++
	}
}

func (t Tally) String() string {
	rows, files := units.Count(t.Rejects-t.Files, "bad row"), units.Count(t.Files, "unreadable file")
	switch t.Files {
	case 0:
		return rows
	case t.Rejects:
		return files
	}
	return rows + " and " + files
}

// CheckSoFar fails as soon as no number of good rows could save the load.
func (p Policy) CheckSoFar(t Tally) error {
	if p.Percent > 0 || t.Rejects <= p.Count {
		return nil
	}
	return fault.Dataf("the load has more bad rows than the %s that max_rejects allows, so nothing was changed; mend them or raise it. The first: %s",
		units.Number(p.Count), t.First)
}

// Check decides on a load that has ended with good rows beside its rejects.
func (p Policy) Check(t Tally, good int64) error {
	if p.Percent == 0 {
		return p.CheckSoFar(t)
	}
	if all := t.Rejects + good; t.Rejects > p.Count && 100*float64(t.Rejects) > p.Percent*float64(all) {
		return fault.Dataf("%s of %s are bad, which is more than the %v%% that max_rejects allows, so nothing was changed; mend them or raise it. The first: %s",
			units.Number(t.Rejects), units.Count(all, "row"), p.Percent, t.First)
	}
	return nil
}
