// Package load writes one load to a root table and its child tables, once, through any crash.
//
// It stages the rows itself, and leaves the rest to the packages below it:
//
//	commit    plans, claims a record, commits, and finishes what others left half done
//	merging   matches keys and rewrites files; export and restore are the other kinds of plan
//	plan      the commits that are about to be made
//	staging   the load's files
//	rejects   the table of bad rows, and their limit
//	family    the tables
//	journal   the load records, and the state after each
package load

import (
	"github.com/silt/silt/internal/load/export"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
)

type (
	// Target is the family that a load goes to.
	Target = family.Target
	// Result is what a load did.
	Result = plan.Result
	// TableResult is what a load did to one table.
	TableResult = plan.TableResult
	// GoneError is a staged file that is not in the store.
	GoneError = family.GoneError
)

// ErrLacksRows ends a mirror from a cursor, whose source has keys that neither the table nor the load has.
var ErrLacksRows = merging.ErrLacksRows

// The columns that mean something to a load.
const (
	DeletedColumn = staging.DeletedColumn
	ValidFrom     = merging.ValidFrom
	ValidTo       = merging.ValidTo
	ValidToKey    = merging.ValidToKey
	ChangeType    = export.ChangeType
	ExtractedAt   = export.ExtractedAt
	ExportedAt    = export.ExportedAt
)
