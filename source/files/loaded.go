package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/merge"
)

// unloaded drops the files of earlier loads, and notes the others as loaded by this one.
func unloaded(ctx context.Context, run *extract.Request, found []file) ([]file, error) {
	const mostWarnings = 10
	all := len(found)
	found, err := afterDlt(ctx, run, found)
	if err != nil {
		return nil, err
	}
	wanted := journal.FileSet{}
	for _, f := range found {
		path, version := journal.FileDigests(f.url, f.version)
		wanted[path] = version
		if run.Hints.Rejects.On() {
			path, version = f.rejectedDigests(run)
			wanted[path] = version
		}
	}
	earlier, err := run.LoadedFiles(ctx, wanted)
	if err != nil {
		return nil, err
	}
	changed := 0
	found = slices.DeleteFunc(found, func(f file) bool {
		if f.version == "" {
			return false
		}
		if run.Hints.Rejects.On() {
			if path, version := f.rejectedDigests(run); earlier[path] == version {
				return true
			}
		}
		path, version := journal.FileDigests(f.url, f.version)
		loaded, seen := earlier[path]
		if seen && loaded != version && !run.Merges() {
			if changed++; changed <= mostWarnings {
				run.Warn(f.Name + " has changed or grown since it was loaded, and was skipped; put only its new rows in a new file, " +
					"or load all files again with --refresh, and set min_file_age to wait for files that are still being written")
			}
		}
		if seen && (loaded == version || !run.Merges()) {
			return true
		}
		if f.Size > 0 {
			run.Files[path] = version
		}
		return f.Size == 0 && !run.Replaces()
	})
	if spec := run.Hints.Merge; spec.Strategy == merge.SCD2 && len(spec.MergeKey) == 0 && len(found) > 0 && len(found) < all {
		run.Warn("scd2 took the new files for the whole table, and retired the rows that are only in earlier ones; " +
			"if each file is only a part, set merge_key, or use silt load, which reads them all")
	}
	if run.Hints.Merge.Strategy == merge.SCD2 && len(found) > 1 {
		run.Warn(fmt.Sprintf("scd2 took %d files for parts of one snapshot, so a key that is in several has a current row from each; "+
			"if each is a snapshot of its own, load them one at a time with silt load", len(found)))
	}
	if changed > mostWarnings {
		run.Warn(fmt.Sprintf("%d more files have changed, and were skipped", changed-mostWarnings))
	}
	return found, nil
}

// rejectedDigests is how a file is remembered of which all was rejected. It is tried again once it changes,
// or a setting for its format does.
func (f file) rejectedDigests(run *extract.Request) (path [16]byte, version [8]byte) {
	state := f.version
	for _, key := range keys {
		isFormat := strings.HasPrefix(key.Name, "csv_") || slices.Contains([]string{"file_format", "archive_members", "sheet", "data_selector"}, key.Name)
		if isFormat && run.Settings.Has(key.Name) {
			state += fmt.Sprintf(" %s=%q", key.Name, run.Settings.Texts(key.Name))
		}
	}
	return journal.FileDigests(f.url+"\x00rejected", state)
}

// forget has the next run read a file again, since it gave no rows.
func (f file) forget(run *extract.Request) {
	path, _ := journal.FileDigests(f.url, f.version)
	run.Forget(path)
}

func (s reader) noteRejected(run *extract.Request, f file) {
	if s.once && !run.Exports && f.version != "" {
		f.forget(run)
		path, version := f.rejectedDigests(run)
		run.Files[path] = version
	}
}
