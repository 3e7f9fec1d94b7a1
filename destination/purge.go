package destination

import (
	"context"

	"github.com/silt/silt/internal/load"
)

// PurgeResult is what a purge did, or would do.
type PurgeResult struct {
	DryRun bool `json:"dry_run"`
	// Tables starts with the family's root.
	Tables []PurgedTable `json:"tables"`
	// LoadRecordsDeleted counts objects under _silt/.
	LoadRecordsDeleted int64 `json:"load_records_deleted"`
	// Warnings tell of what the purge ends, and of what it has not reached.
	Warnings []string `json:"warnings"`
}

// PurgedTable is one table's share of a purge.
type PurgedTable struct {
	Name string `json:"table_name"`
	// Version is now the table's oldest. In a dry run it is the newest.
	Version int64 `json:"version"`
	// FilesRewritten had a deletion vector or a dropped column. In a dry run, the deleted files do not include them.
	FilesRewritten  int64 `json:"files_rewritten"`
	RejectsDeleted  int64 `json:"rejects_deleted"`
	FilesDeleted    int64 `json:"files_deleted"`
	LogFilesDeleted int64 `json:"log_files_deleted"`
	BytesDeleted    int64 `json:"bytes_deleted"`
}

// Rejects has a purge also remove the rows of the family's table of rejects.
func Rejects() Option { return Option{"Rejects", func(s *settings) { s.rejects = true }} }

// Purge leaves no trace of deleted rows, old values or dropped columns in the table's family: its root, its child tables and its
// rejects. It ends time travel, Restore and the change feed before now. Other engines must be stopped meanwhile. silt's own loads
// may go on, though one can fail with a conflict. Without Force it is a dry run. It also takes Rejects and DryRun.
// After an error, call it again.
func (t *Table) Purge(ctx context.Context, opts ...Option) (PurgeResult, error) {
	s, err := t.settings("Purge", opts, "Force", "Rejects", "DryRun")
	if err != nil {
		return PurgeResult{}, err
	}
	dryRun := s.dryRun || !s.force
	r, err := load.Purge(ctx, s.target, s.rejects, dryRun)
	if err != nil {
		return PurgeResult{}, err
	}
	result := PurgeResult{DryRun: dryRun, LoadRecordsDeleted: r.Records, Warnings: append([]string{
		"other engines must be stopped during a purge: one that is reading fails, and one that is writing can lose its commit",
		"a purge ends time travel, restores and the change feed before it; a reader of the feed must start again from a snapshot",
	}, r.Warnings...)}
	for _, t := range r.Tables {
		result.Tables = append(result.Tables, PurgedTable{t.Name, t.Version, t.FilesRewritten, t.RowsRejected, t.Files.Files, t.Log.Files, t.Files.Bytes + t.Log.Bytes})
	}
	return result, nil
}
