// Package journal keeps a family's load records under <root table>/_silt/.
//
// N.json is the record of load N, claimed with create-if-absent. N.done is written once the root
// table has committed it, and holds the family's state as of that load. Older files and keys of
// the state lie in index/, and older records are folded into history/.
package journal

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/merge"
)

// Format is the version of the records and states that this code writes.
const Format = 2

// RecordFormat is that of a record with an Edit, a FileList or a Spread. A silt that knows only Format would take
// the first two for an empty append, and its vacuum would not keep the files of the third.
const RecordFormat = 3

// Disposition is what a record does to its tables.
type Disposition string

// The dispositions.
const (
	Append  Disposition = "append"
	Replace Disposition = "replace"
	Merge   Disposition = "merge"
	Restore Disposition = "restore"
	InPlace Disposition = "in-place"
)

// Record holds all that any machine needs to finish a load.
type Record struct {
	Format int   `json:"format"`
	Number int64 `json:"-"`
	// Token tells this record from any other that races for its number.
	Token string `json:"token"`
	// Family names the series of records, and lasts as long as the root table does.
	Family string `json:"family"`
	// RootID is the root table's id, or empty if there was no such table yet.
	RootID string `json:"root_id,omitempty"`
	LoadID string `json:"load_id,omitempty"`
	// Pipeline is set if the load is to be listed in _dlt_loads.
	Pipeline    string      `json:"pipeline,omitempty"`
	Started     time.Time   `json:"started"`
	Disposition Disposition `json:"disposition"`
	Refresh     bool        `json:"refresh,omitempty"`
	// Truncate has a merge start from empty tables, which keep their columns.
	Truncate bool `json:"truncate,omitempty"`
	// Txn is the writer's own txn action, which the root commits unless it has that version already.
	Txn   *Txn        `json:"txn,omitempty"`
	Merge *merge.Spec `json:"merge,omitempty"`
	Rules MergeRules  `json:"rules,omitzero"`
	// Export is set for a merge that marks its changes in the rows.
	Export *Export `json:"export,omitempty"`
	// Edit is set if the disposition is InPlace.
	Edit *Edit `json:"edit,omitempty"`
	// Spread is set for a merge that tasks have worked on.
	Spread *Spread `json:"spread,omitempty"`
	// Variants lets a value that does not fit its column go to a variant column.
	Variants  bool     `json:"variants,omitempty"`
	ClusterBy []string `json:"cluster_by,omitempty"`
	// Tables starts with the root.
	Tables []Table `json:"tables,omitempty"`
	Change Change  `json:"change"`
}

// MergeRules are what a merge does beyond its merge.Spec.
type MergeRules struct {
	// Where, if set, takes the place of the keys: the rows that match it go, and all of the load's come.
	Where string `json:"where,omitempty"`
	// Since is the version of the root that a load with Where or Sieved began at, or -1.
	Since int64 `json:"since,omitempty"`
	// FromCursor says that a mirror has only the rows that have changed, and the root's Present has all keys.
	FromCursor bool `json:"from_cursor,omitempty"`
	// Sieved says that a mirror has only the rows that differ from version Since, and that Present has the keys that are gone instead.
	Sieved bool `json:"sieved,omitempty"`
	// Retracts says that the rows are changes to a table without a key, where one that is marked as deleted takes away an equal one.
	Retracts bool `json:"retracts,omitempty"`
	// Declares has the table take new columns even from a load without rows, as a mirror's does.
	Declares bool `json:"declares,omitempty"`
	// ValidFrom and ValidTo rename the columns of scd2. Active stands for null in ValidTo, and Boundary for the load's time.
	ValidFrom string    `json:"valid_from,omitempty"`
	ValidTo   string    `json:"valid_to,omitempty"`
	Active    time.Time `json:"active,omitzero"`
	Boundary  time.Time `json:"boundary,omitzero"`
}

// Txn is a version of an application, as in Delta's txn action.
type Txn struct {
	AppID   string `json:"app_id"`
	Version int64  `json:"version"`
}

// Export describes a managed export.
type Export struct {
	// Whole says that the load has all of the source, so that a key which it lacks was deleted.
	Whole bool `json:"whole,omitempty"`
}

// Replaces reports that the record removes all rows that the family had. A refresh does so even if it is a merge.
func (r *Record) Replaces() bool { return r.Refresh || r.Truncate || r.Disposition == Replace }

// AppID is the appId of the txn action that makes each commit of a record happen once.
func (r *Record) AppID() string { return AppIDPrefix + r.Family }

// AbandonID is the appId under which a table notes that a record was abandoned.
func (r *Record) AbandonID() string { return AbandonIDPrefix + r.Family }

// The starts of every family's AppID and AbandonID.
const (
	AppIDPrefix     = "silt:"
	AbandonIDPrefix = "silt-abandoned:"
)

// Table is one table's part of a load.
type Table struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// Rejects marks the table of bad rows, which is appended to whatever the record does to the others.
	Rejects bool `json:"rejects,omitempty"`
	// Schema, in Delta's JSON, describes the staged files. It is empty if the load has no rows for the table.
	Schema      string   `json:"schema,omitempty"`
	PartitionBy []string `json:"partition_by,omitempty"`
	// Transforms lists the partition transforms, such as "day(created_at)".
	Transforms []string          `json:"transforms,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	// SetProperties are set on the table even if it exists.
	SetProperties map[string]string `json:"set_properties,omitempty"`
	// Final files lie in the table's folder, partitioned and checked, and can be committed as they are.
	// Others lie under StagedFolder in the order of the load, and are rewritten when it is applied.
	Final bool   `json:"final,omitempty"`
	Files []File `json:"files,omitempty"`
	// PackedFiles stands for a long list of Files in a stored record: JSON Lines, compressed with zstd.
	PackedFiles []byte `json:"packed_files,omitempty"`
	// List takes the place of Files for final ones that are very many.
	List *FileList `json:"list,omitempty"`
	Rows int64     `json:"rows"`
	// Absent names the columns in Schema that only the table had, and none of the rows.
	Absent []string `json:"absent,omitempty"`
	// Present has keys that the source has and the load's rows lack. A merge leaves their rows in the root table alone.
	Present *Table `json:"present,omitempty"`
	// Version is the version that a restore goes back to. It is -1 for a table that did not exist then.
	Version int64 `json:"version,omitempty"`
}

// Passing lists the staged files that are only read, and deleted once the record is finished.
func (t Table) Passing() []File {
	var files []File
	if !t.Final {
		files = t.Files
	}
	if t.Present != nil {
		files = slices.Concat(files, t.Present.Files)
	}
	return files
}

// File is a staged file.
type File struct {
	Path            string             `json:"path"`
	Size            int64              `json:"size"`
	PartitionValues map[string]*string `json:"partition_values,omitempty"`
	Stats           string             `json:"stats,omitempty"`
	// RootOffset is added to the root row numbers in a child table's file.
	RootOffset int64 `json:"root_offset,omitempty"`
	// Modified is the file's time in the store, once it has been looked for.
	Modified time.Time `json:"-"`
}

// Folder holds the records, and StagedFolder the files that are not final. NewFolder has an empty file for each
// table that tasks have written to and that does not exist yet.
const (
	Folder       = tablepath.JournalFolder
	StagedFolder = tablepath.StagedFolder
	NewFolder    = tablepath.NewFolder

	indexFolder   = Folder + "index/"
	historyFolder = Folder + "history/"
)

func decode[T any](url string, data []byte, into *T) error {
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return damaged(url, err)
	}
	newest := Format
	if _, isRecord := any(into).(*Record); isRecord {
		newest = RecordFormat
	}
	if header.Format > newest {
		return fault.Unsupportedf("%s has format %d, and this silt reads up to %d; upgrade silt", url, header.Format, newest)
	}
	if err := json.Unmarshal(data, into); err != nil || header.Format < 1 {
		return damaged(url, err)
	}
	return nil
}
