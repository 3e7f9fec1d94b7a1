package pipeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/load/writer"
)

// LoadInfo is what a run did. It prints as a short summary.
type LoadInfo struct {
	Pipeline string `json:"pipeline_name"`
	Dataset  string `json:"dataset_name"`
	// Loads has one entry for each resource, in order.
	Loads []Load `json:"loads"`
	// DryRun says that none of it has happened.
	DryRun bool `json:"dry_run,omitempty"`
}

// Load is what happened to one resource.
type Load struct {
	Resource string `json:"resource"`
	LoadID   string `json:"load_id,omitempty"`
	// Tables starts with the root table, and lists the child tables and the table of rejects if they changed.
	// For a stream it adds up all commits.
	Tables []TableInfo `json:"tables"`
	// Repeated is set when a load with the same key had happened already.
	Repeated bool `json:"repeated,omitempty"`
	// Compaction is set for the commit of a planned compaction, which changes files and no row.
	Compaction bool `json:"compaction,omitempty"`
	// DiscardedRows and DiscardedValues count what the schema contract dropped.
	DiscardedRows   int64 `json:"discarded_rows"`
	DiscardedValues int64 `json:"discarded_values"`
	// RejectedRows counts what went to the table of rejects. A file that could not be read is one.
	RejectedRows int64 `json:"rejected_rows"`
	// ColumnChanges lists the columns that were added to an existing table, widened, or missing from a typed source.
	ColumnChanges []ColumnChange `json:"column_changes,omitempty"`
	// Warnings tell of those, of variant columns, details that Delta cannot hold, and files that were skipped.
	Warnings []string `json:"warnings,omitempty"`
	Seconds  float64  `json:"seconds"`
	// RetainedWAL is the bytes of log that a database keeps for this resource's replication slot, or nil if it has none.
	RetainedWAL *int64 `json:"retained_wal_bytes,omitempty"`
	// Error is the text of the error, if this resource failed.
	Error string `json:"error,omitempty"`
	// Interrupted says that the error is only that of being stopped.
	Interrupted bool `json:"interrupted,omitempty"`
}

// ColumnChange is one way in which a source's columns differed from its table's.
type ColumnChange struct {
	Table string `json:"table_name"`
	// Column has dots before the parts of a nested column.
	Column string `json:"column"`
	// Kind is "added", "widened" or "missing".
	Kind string `json:"change"`
	// From is the type that a widened column had, and To the type that it, or an added one, has now.
	From string `json:"from_type,omitempty"`
	To   string `json:"to_type,omitempty"`
}

// TableInfo is what a load did to one table.
type TableInfo struct {
	Name string `json:"table_name"`
	URL  string `json:"url"`
	// Version is the load's commit if Committed is set. Otherwise it is the table's newest, or -1 if there is none.
	Version      int64 `json:"version"`
	Committed    bool  `json:"committed"`
	Inserted     int64 `json:"rows_inserted"`
	Updated      int64 `json:"rows_updated"`
	Deleted      int64 `json:"rows_deleted"`
	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`
	BytesWritten int64 `json:"bytes_written"`
	// Preview is nil unless this is a dry run.
	Preview *Preview `json:"preview,omitempty"`
}

func (info *LoadInfo) String() string {
	var lines []string
	for _, l := range info.Loads {
		lines = append(lines, l.lines()...)
	}
	if info.DryRun {
		lines = append(lines, "This was a dry run: nothing was written.")
	}
	return strings.Join(lines, "\n")
}

func (l Load) lines() []string {
	if l.Interrupted {
		rest := l
		rest.Error, rest.Interrupted, rest.RetainedWAL = "", false, nil
		return append(rest.lines(), l.Resource+": stopped; what was not committed is left to the next run")
	}
	// The tables of a replica fail one by one.
	if l.Error != "" && l.RetainedWAL == nil {
		return []string{l.Resource + ": failed"}
	}
	var lines []string
	for i, t := range l.Tables {
		if t.Preview != nil && !l.Repeated {
			lines = append(lines, t.Preview.lines(t)...)
			continue
		}
		line := fmt.Sprintf("%s: %s inserted, %s updated, %s deleted; %s (%s)", t.Name, units.Count(t.Inserted, "row"),
			units.Number(t.Updated), units.Number(t.Deleted), units.Count(t.FilesAdded, "file"), units.Bytes(t.BytesWritten))
		switch {
		case l.Repeated:
			line = t.Name + ": already loaded with this key"
		case !t.Committed:
			line = t.Name + ": nothing to change"
		case l.Compaction:
			line = fmt.Sprintf("%s: rewrote %s as %s (%s)", t.Name, units.Count(t.FilesRemoved, "file"), units.Count(t.FilesAdded, "file"), units.Bytes(t.BytesWritten))
		}
		if t.Version >= 0 {
			line += fmt.Sprintf("; version %d", t.Version)
		}
		if i == 0 {
			line += fmt.Sprintf("; %s", time.Duration(l.Seconds*float64(time.Second)).Round(time.Millisecond))
		}
		lines = append(lines, line)
	}
	if l.RetainedWAL != nil {
		lines = append(lines, fmt.Sprintf("%s: %s; the slot retains %s of WAL", l.Resource, l.outcome(), units.Bytes(*l.RetainedWAL)))
	}
	for _, warning := range l.Warnings {
		lines = append(lines, "  note: "+warning)
	}
	return lines
}

func (l Load) outcome() string {
	switch {
	case l.Error != "":
		return "failed"
	case len(l.Tables) == 0:
		return "nothing to change"
	}
	return units.Count(int64(len(l.Tables)), "table")
}

func describe(result writer.Result) Load {
	l := Load{
		LoadID: result.ID, Repeated: result.Repeated, Warnings: result.Notes(),
		DiscardedRows: result.Report.DiscardedRows, DiscardedValues: result.Report.DiscardedValues,
	}
	if !result.Repeated {
		l.RejectedRows = result.Rejected.Rejects
	}
	for _, c := range result.ColumnChanges() {
		l.ColumnChanges = append(l.ColumnChanges, ColumnChange(c))
	}
	for _, t := range result.Tables {
		l.Tables = append(l.Tables, TableInfo{
			Name: t.Name, URL: t.URL, Version: t.Version, Committed: t.Committed, Inserted: t.Inserted, Updated: t.Updated,
			Deleted: t.Deleted, FilesAdded: t.FilesAdded, FilesRemoved: t.FilesRemoved, BytesWritten: t.Bytes,
		})
	}
	return l
}
