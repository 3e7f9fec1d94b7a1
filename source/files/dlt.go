package files

import (
	"context"
	"fmt"

	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
)

// afterDlt drops the files that dlt has loaded, and has this load remember them as its own.
func afterDlt(ctx context.Context, run *extract.Request, found []file) ([]file, error) {
	cursor, err := run.Stored.DltFiles(ctx)
	if err != nil || cursor == nil {
		return found, err
	}
	files := make([]dltmeta.File, len(found))
	for i, f := range found {
		files[i] = dltmeta.File{URL: f.url, Modified: f.modified}
	}
	loaded, err := cursor.Loaded(files)
	if err != nil {
		return nil, err
	}
	var rest []file
	for i, f := range found {
		if !loaded[i] || f.version == "" || f.Size == 0 {
			rest = append(rest, f)
			continue
		}
		path, version := journal.FileDigests(f.url, f.version)
		run.Files[path] = version
	}
	if taken := len(found) - len(rest); taken > 0 {
		// Even without new rows the files are remembered, so that an older one that arrives later is known as new.
		run.Values.Touch()
		run.Warn(fmt.Sprintf("%s counted as loaded by dlt, whose cursor on %s is at %s; if it has missed one from before that, "+
			"load it with silt load, or all with --refresh", units.Count(int64(taken), "file"), cursor.Field, cursor.Last))
	}
	return rest, nil
}
