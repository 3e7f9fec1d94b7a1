package plan

import (
	"encoding/json"
	"strconv"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/txlog"
)

// Names in a commit's operationMetrics, as Spark has them.
const (
	MetricFiles        = "numFiles"
	MetricRemovedFiles = "numRemovedFiles"
	MetricBytes        = "numOutputBytes"
	MetricOutputRows   = "numOutputRows"
	MetricDeletedRows  = "numDeletedRows"
	MetricUpdatedRows  = "numUpdatedRows"
	MetricSourceRows   = "numSourceRows"
	MetricInserted     = "numTargetRowsInserted"
	MetricUpdated      = "numTargetRowsUpdated"
	MetricDeleted      = "numTargetRowsDeleted"
	MetricCopied       = "numTargetRowsCopied"
	MetricVectors      = "numTargetDeletionVectorsAdded"
)

// Result is what a load did.
type Result struct {
	// Tables starts with the root, and lists the children that changed.
	Tables []TableResult
	// Repeated is set when another load with the same key won the race.
	Repeated bool
	// EmptyPartitionValues counts the empty strings that were stored as null.
	EmptyPartitionValues int64
	// Incremental is set if the load moved a cursor, and so left older rows unread.
	Incremental bool
	// Warnings tell of settings that had no effect, and of what failed after the load had happened.
	Warnings []string
}

// TableResult is what a load did to one table.
type TableResult struct {
	Name, URL string
	// Version is the load's commit, or else the table's newest, or -1 if there is no table.
	Version                         int64
	Committed                       bool
	Inserted, Updated, Deleted      int64
	FilesAdded, FilesRemoved, Bytes int64
	// Columns lists those that the commit added to an existing table, or widened.
	Columns []deltaschema.Change
}

// ResultOf describes a version of m by its metrics, which are nil if the load did not commit it.
func ResultOf(m *family.Member, version int64, metrics map[string]int64) TableResult {
	inserted, isMerge := metrics[MetricInserted]
	if !isMerge {
		inserted = metrics[MetricOutputRows]
	}
	return TableResult{
		Name: m.Name, URL: m.Store.URL(), Version: version, Committed: metrics != nil,
		Inserted: inserted, Updated: metrics[MetricUpdated] + metrics[MetricUpdatedRows], Deleted: metrics[MetricDeleted] + metrics[MetricDeletedRows],
		FilesAdded: metrics[MetricFiles], FilesRemoved: metrics[MetricRemovedFiles], Bytes: metrics[MetricBytes],
	}
}

// Unchanged describes a table that the load left alone.
func Unchanged(m *family.Member) TableResult { return ResultOf(m, m.Version(), nil) }

// ResultOfCommit describes a commit that was read from the log.
func ResultOfCommit(m *family.Member, commit *txlog.Commit) TableResult {
	metrics := map[string]int64{}
	for name, text := range commit.Metrics {
		metrics[name], _ = strconv.ParseInt(text, 10, 64)
	}
	return ResultOf(m, commit.Version, metrics)
}

// LiveRows is 0 for a file without statistics.
func LiveRows(f txlog.File) int64 {
	rows, _ := scan.LiveRows(f)
	return rows
}

// TotalSize adds up the sizes of files.
func TotalSize(files []txlog.File) int64 {
	var size int64
	for _, f := range files {
		size += f.Size
	}
	return size
}

// JSONList serialises names for a commit's parameters.
func JSONList(names []string) string {
	text, _ := json.Marshal(append([]string{}, names...)) // Strings always marshal.
	return string(text)
}
