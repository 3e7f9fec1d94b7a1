// Package merge decides which rows of a load are inserted, and which rows of a table they replace
// or delete. It reads and writes no table. Keys that outgrow its memory go to the local disk.
package merge

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
)

// Strategy says what a merge does with the rows that match.
type Strategy string

// The strategies, with dlt's names.
const (
	// Upsert puts the load's rows in place of those with the same primary key or, without one, merge key.
	Upsert Strategy = "upsert"
	// InsertOnly adds the keys that are new.
	InsertOnly Strategy = "insert-only"
	// DeleteInsert deletes the rows that share the primary key or the merge key, and inserts the load's.
	DeleteInsert Strategy = "delete-insert"
	// SCD2 retires the rows that the load no longer has, and inserts the versions that are new.
	SCD2 Strategy = "scd2"
	// Mirror makes the table equal to the load: it inserts, updates what has changed, and deletes the keys that the load lacks.
	// Without a primary key, whole rows are compared, and each counts as often as it occurs.
	Mirror Strategy = "mirror"
)

// Spec describes a merge.
type Spec struct {
	Strategy   Strategy `json:"strategy"`
	PrimaryKey []string `json:"primary_key,omitempty"`
	MergeKey   []string `json:"merge_key,omitempty"`
	// HardDelete names a column that marks a row as deleted, by any value but a null or one that plainly says no.
	HardDelete string `json:"hard_delete,omitempty"`
	// DedupSort names the column whose highest value wins among the load's rows of one primary key,
	// or whose lowest does with DedupAscending.
	DedupSort      string `json:"dedup_sort,omitempty"`
	DedupAscending bool   `json:"dedup_ascending,omitempty"`
	// Version names the columns that tell one version of a row from another, under SCD2, Mirror and SkipUnchanged.
	Version []string `json:"version,omitempty"`
	// SkipUnchanged has an Upsert leave a row alone if the table has its key in the same version.
	SkipUnchanged bool `json:"skip_unchanged,omitempty"`
}

// Validate reports a strategy that is unknown or lacks its key.
func (s Spec) Validate() error {
	if s.SkipUnchanged && s.Strategy != Mirror && (s.Strategy != Upsert || len(s.PrimaryKey) == 0) {
		return fault.Configf("skip_unchanged is for an upsert with a primary_key; set that, or leave it out")
	}
	switch s.Strategy {
	case SCD2:
		return nil
	case Mirror:
		if len(s.MergeKey) > 0 || s.DedupSort != "" && len(s.PrimaryKey) == 0 {
			return fault.Configf("a mirror compares rows by their primary_key, or else whole; leave out merge_key, and dedup_sort if there is no key")
		}
		return nil
	case Upsert, InsertOnly, DeleteInsert:
		if len(s.PrimaryKey)+len(s.MergeKey) == 0 {
			return fault.Configf("a merge needs a key: set primary_key (-k) or merge_key")
		}
		return nil
	}
	return fault.Configf("strategy %q: use upsert, insert-only, delete-insert, scd2 or mirror", s.Strategy)
}

// Keys names the columns that must have a value in every row of the load.
func (s Spec) Keys() []string {
	return distinct(s.PrimaryKey, s.groupKey())
}

// compares reports that a row which matches by its key may be unchanged.
func (s Spec) compares() bool { return len(s.Version) > 0 && (s.Strategy == Mirror || s.SkipUnchanged) }

// groupKey is the merge key, where the strategy uses it.
func (s Spec) groupKey() []string {
	if len(s.PrimaryKey) > 0 && (s.Strategy == Upsert || s.Strategy == InsertOnly) {
		return nil
	}
	return s.MergeKey
}

func distinct(lists ...[]string) []string {
	var names []string
	for _, name := range slices.Concat(lists...) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Source yields the load's rows in order, with those of the named columns that it has.
// Their types are the table's. It may be called more than once.
type Source func(columns []string) iter.Seq2[arrow.RecordBatch, error]

// Target shows the table's rows to a search. It may be called more than once.
type Target func(Search) error

// Search is what a merge needs to see of the table.
type Search struct {
	// Columns names the columns to read.
	Columns []string
	// MayMatch reports whether a file or row group with these bounds needs reading. A bound is
	// an array of one value, or nil if unknown. It stays usable after the merge.
	MayMatch func(bounds func(column string) (lo, hi arrow.Array)) bool
	// Visit takes rows that count, as indices into b, whose first row has the position first
	// in the numbered file. It is safe for concurrent use.
	Visit func(file int, first int64, b arrow.RecordBatch, rows []int32) error
}

// Match compares a load with a table by the values of their keys, within about memory bytes.
func Match(ctx context.Context, spec Spec, source Source, target Target, memory int64) (*Decision, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if spec.Strategy == Mirror && len(spec.PrimaryKey) == 0 {
		return matchMultiset(ctx, spec, source, target, memory)
	}
	m := newMatcher(spec, memory)
	if err := m.run(ctx, source, target); err != nil {
		return nil, err
	}
	// Whether one copy of a key stays would depend on which was seen first, so all of them make way for the load's row.
	if twice := m.twice; twice != nil {
		m = newMatcher(spec, memory)
		m.neverSame = twice
		if err := m.run(ctx, source, target); err != nil {
			return nil, err
		}
	}
	return m.decision, nil
}
