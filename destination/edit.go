package destination

import (
	"context"
	"maps"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/writer"
)

// EditResult is what a delete or an update did, or would do.
type EditResult struct {
	DryRun bool `json:"dry_run"`
	// Version, Updated and Deleted are those of the table itself.
	Version int64 `json:"version"`
	Updated int64 `json:"rows_updated"`
	Deleted int64 `json:"rows_deleted"`
	// Tables starts with the table, and lists the child tables that lose rows.
	Tables   []EditedTable `json:"tables"`
	Warnings []string      `json:"warnings,omitempty"`
}

// EditedTable is one table's share of a delete or an update.
type EditedTable struct {
	Name string `json:"table_name"`
	// Version is the commit's if Committed is set, and otherwise the table's newest.
	Version      int64 `json:"version"`
	Committed    bool  `json:"committed"`
	Updated      int64 `json:"rows_updated"`
	Deleted      int64 `json:"rows_deleted"`
	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`
	BytesWritten int64 `json:"bytes_written"`
}

// All has a delete or an update take every row.
func All() Option { return Option{"All", func(s *settings) { s.all = true }} }

// Delete removes the rows for which a condition is true, together with their rows in child tables. Cursors and loaded files
// stay as they are. Old versions keep the rows until Purge. It needs Where or All, and takes DryRun.
func (t *Table) Delete(ctx context.Context, opts ...Option) (EditResult, error) {
	return t.edit(ctx, "Delete", nil, opts)
}

// Update gives new values to the rows for which a condition is true. set has, by column, a SQL expression on the old row.
// If a value does not fit its column or a constraint, nothing changes. It needs Where or All, and takes DryRun.
func (t *Table) Update(ctx context.Context, set map[string]string, opts ...Option) (EditResult, error) {
	if len(set) == 0 {
		return EditResult{}, fault.Configf("an update needs at least one column to set")
	}
	return t.edit(ctx, "Update", maps.Clone(set), opts)
}

func (t *Table) edit(ctx context.Context, method string, set map[string]string, opts []Option) (EditResult, error) {
	s, err := t.settings(method, opts, "Where", "All", "DryRun")
	switch narrowed := strings.TrimSpace(s.where) != ""; {
	case err != nil:
		return EditResult{}, err
	case narrowed && s.all:
		return EditResult{}, fault.Configf("--where and --all exclude each other")
	case !narrowed && !s.all:
		return EditResult{}, fault.Configf("choose the rows with --where, or take every row with --all")
	case s.all:
		s.where = "true"
	}
	r, err := load.EditRows(ctx, s.target, s.where, set, s.dryRun)
	if err != nil {
		return EditResult{}, err
	}
	own := r.Tables[0]
	result := EditResult{DryRun: s.dryRun, Version: own.Version, Updated: own.Updated, Deleted: own.Deleted, Warnings: writer.Result{Result: r}.Notes()}
	for _, t := range r.Tables {
		result.Tables = append(result.Tables, EditedTable{t.Name, t.Version, t.Committed, t.Updated, t.Deleted, t.FilesAdded, t.FilesRemoved, t.Bytes})
	}
	return result, nil
}
