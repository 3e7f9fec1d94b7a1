package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/merge"
)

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
	if run.Replaces() || run.Exports || run.Hints.Merge.Strategy == merge.SCD2 {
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
