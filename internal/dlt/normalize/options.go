// Package normalize turns JSON, CSV, Go values and Arrow batches into Arrow batches for a
// root table and its child tables, with dlt's names, types and ids.
package normalize

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
)

// The columns that dlt adds.
const (
	ColumnID       = "_dlt_id"
	ColumnLoadID   = "_dlt_load_id"
	ColumnParentID = "_dlt_parent_id"
	ColumnRootID   = "_dlt_root_id"
	ColumnListIdx  = "_dlt_list_idx"
)

// Options say how one load is normalised. Column and table names in them are normalised already.
type Options struct {
	Table  string
	LoadID string
	// Existing returns a table's present schema, or nil if it has none. parent is "" for the root.
	// It is called once per table, when the load first meets it.
	Existing func(table, parent string) (*arrow.Schema, error)
	// Pins is nil unless this is one part of a load.
	Pins Pins
	// Columns holds the hints for the root table's columns.
	Columns map[string]Hint
	// Defaults holds, as one value each, what the root table's columns take in a row that does not mention them.
	Defaults map[string]arrow.Array
	// PrimaryKey columns are never null, and are not nullable in a new table.
	PrimaryKey []string
	// Keys are the columns that a merge matches on. A value that does not fit one is an error,
	// never a variant, and so is a null.
	Keys []string
	IDs  IDScheme
	// RootIDs adds _dlt_root_id to child tables.
	RootIDs bool
	// Direct keeps names as the source has them.
	Direct bool
	// MaxNesting is dlt's max_table_nesting. Negative means no limit.
	MaxNesting int
	Contract   Contract
	// Shaping is nil if the rows are loaded as they come.
	Shaping *Shaping
	// HardDelete names the column that marks a row as a delete, which needs only its keys.
	HardDelete string
	// Reject sets bad rows aside, in Chunk.Rejects. Without it, the first one ends the load.
	Reject bool
	// RejectedKey names the columns of Chunk.RejectedKeys, which are among Keys.
	RejectedKey []string
	// Sample is nil unless only the first rows are wanted.
	Sample *Sample
	// Memory is what the Normalizer may hold at once.
	Memory budget.Allowance
}

// Hint is what the user has said about a column.
type Hint struct {
	// Type is nil when the data decides.
	Type arrow.DataType
	// JSON keeps the value whole, as JSON text.
	JSON bool
	// Time marks a time of day, which is stored as text.
	Time    bool
	NotNull bool
}

// IDScheme says where a root row's _dlt_id comes from.
type IDScheme int

// The id schemes.
const (
	RandomIDs IDScheme = iota
	// KeyIDs hashes the primary key.
	KeyIDs
	// RowIDs hashes the whole row, lists included, as dlt does for scd2.
	RowIDs
)

// Contract is dlt's schema_contract: what to do with a new table, a new column, and a value of another type.
type Contract struct {
	Tables, Columns, DataType Mode
}

// Mode is one answer of a Contract.
type Mode int

// The modes of a contract.
const (
	Evolve Mode = iota
	Freeze
	DiscardRow
	DiscardValue
)

// Report counts what a load could not store as it arrived.
type Report struct {
	DiscardedRows, DiscardedValues int64
	// FirstDiscard says where the first of those was, and why.
	FirstDiscard string
	// Variants counts the values that went to each variant column, by table and then by column.
	Variants map[string]map[string]int64
	// Filtered counts the root rows that row_filter has left out.
	Filtered int64
	// FilterLacks names a column of row_filter that no row has had.
	FilterLacks string
	// CutTimestamps counts values that had digits past the microsecond.
	CutTimestamps int64
	// Drift is of the root table.
	Drift Drift
	// Warnings are further remarks for the load's summary.
	Warnings []string
}
