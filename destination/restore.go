package destination

import (
	"context"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load"
)

// RestoreResult is what a restore did, or would do, to the table and its child tables.
type RestoreResult struct {
	// To is the version that the table went back to.
	To     int64           `json:"restored_version"`
	DryRun bool            `json:"dry_run"`
	Tables []RestoredTable `json:"tables"`
}

// RestoredTable is one table's share of a restore.
type RestoredTable struct {
	Name string `json:"table_name"`
	// Version is the restore's commit, or the newest one if nothing was committed.
	Version       int64 `json:"version"`
	FilesRestored int64 `json:"files_restored"`
	FilesRemoved  int64 `json:"files_removed"`
	BytesRestored int64 `json:"bytes_restored"`
}

// Restore makes a new commit that brings back an earlier version, once it has found all of that version's files.
// Child tables and cursors go back with their root, so that the next run loads the undone rows again.
// It needs AtVersion or AtTime, and takes DryRun.
func (t *Table) Restore(ctx context.Context, opts ...Option) (RestoreResult, error) {
	set, err := t.settings("Restore", opts, "AtVersion", "AtTime", "DryRun")
	if err != nil {
		return RestoreResult{}, err
	}
	if set.version == nil && set.time == nil {
		return RestoreResult{}, fault.Configf("a restore needs a version or a time to go back to")
	}
	s, err := t.snapshotAt(ctx, set)
	if err != nil {
		return RestoreResult{}, err
	}
	result, err := load.Restore(ctx, set.target, s.Version(), set.dryRun)
	out := RestoreResult{To: s.Version(), DryRun: set.dryRun}
	var names []string
	for _, table := range result.Tables {
		names = append(names, table.Name)
		out.Tables = append(out.Tables, RestoredTable{table.Name, table.Version, table.FilesAdded, table.FilesRemoved, table.Bytes})
	}
	if err == nil && !set.dryRun && t.afterAlter != nil {
		t.afterAlter(ctx, names)
	}
	return out, err
}
