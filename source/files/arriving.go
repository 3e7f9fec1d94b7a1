package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/merge"
)

// partialEndings are what programs add to the name of a file until it is complete.
var partialEndings = []string{".part", ".partial", ".filepart", ".crdownload", ".tmp", "._copying_"}

// withoutPartial leaves out the uploads in progress, which would be loaded again under their final names.
// A load that no later one completes takes them, with a warning.
func (s reader) withoutPartial(run *extract.Request, pattern string, found []file) []file {
	isPartial := func(name string) bool { return slices.Contains(partialEndings, strings.ToLower(path.Ext(name))) }
	if isPartial(pattern) {
		return found
	}
	var partial []string
	leaves := s.once && !needsAll(run)
	found = slices.DeleteFunc(found, func(f file) bool {
		// Only the ending of an upload follows another.
		if !isPartial(f.Name) || path.Ext(strings.TrimSuffix(f.Name, path.Ext(f.Name))) == "" {
			return false
		}
		partial = append(partial, f.Name)
		return leaves
	})
	if len(partial) > 0 && !leaves {
		run.Warn(fmt.Sprintf("%s named as not yet complete, such as %s, and loaded all the same; to leave such files out, end the path in the others' extension",
			units.Count(int64(len(partial)), "file"), partial[0]))
	} else if len(partial) > 0 {
		run.Warn(fmt.Sprintf("%s left out as not yet complete, such as %s; to load such files, end the path in their extension",
			units.Count(int64(len(partial)), "file"), partial[0]))
	}
	return found
}

// settled leaves out the files that are younger than min_file_age.
func (s reader) settled(ctx context.Context, run *extract.Request, found []file) ([]file, error) {
	age := run.Settings.Duration("min_file_age", 0)
	if age == 0 {
		return found, run.Settings.Err()
	}
	var old, young []file
	for _, f := range found {
		switch {
		case f.version == "":
			return nil, fault.Configf("min_file_age: %s has no age; leave the setting out", f.Name)
		case clock.Now(ctx).Sub(f.modified) < age:
			young = append(young, f)
		default:
			old = append(old, f)
		}
	}
	if len(young) == 0 {
		return old, nil
	}
	if needsAll(run) {
		return nil, fault.Dataf("%s is younger than min_file_age, and without it this load would delete its rows; run it again later", young[0].Name)
	}
	if run.Hints.LoadKey != "" {
		return nil, fault.Dataf("%s is younger than min_file_age, and this load would use up its key without it; run it again later", young[0].Name)
	}
	run.Warn(fmt.Sprintf("%s younger than min_file_age left for a later run, such as %s", units.Count(int64(len(young)), "file"), young[0].Name))
	return old, nil
}

// checkUnchanged follows the read of a file, which ended with readErr. A file that has changed since it was listed
// may have given rows of two versions, or only some, and explains any other error.
func (f file) checkUnchanged(ctx context.Context, readErr error) error {
	if f.version == "" {
		return readErr
	}
	o, err := f.store.Stat(ctx, f.name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && versionOf(o) != f.version:
		return f.changed()
	case readErr != nil:
		return readErr
	}
	return err
}

var errChanged = errors.New("changed while it was read")

func (f file) changed() error {
	return fault.Dataf("%s %w; load it when it is complete, or set min_file_age to wait for that", f.Name, errChanged)
}

// needsAll reports a load that takes its files for all the rows there are.
func needsAll(run *extract.Request) bool {
	return run.Replaces() || run.Exports || run.Hints.Merge.Strategy == merge.SCD2
}
