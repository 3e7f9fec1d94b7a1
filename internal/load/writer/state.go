package writer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/journal"
)

func (l *Load) stateName() string { return l.Pipeline + "/" + l.Resource }

// resume reads what earlier loads have stored for the resource, and sets up its cursor.
func (l *Load) resume(ctx context.Context) error {
	if raw := l.out.State().Cursors[l.stateName()]; raw != nil {
		if err := json.Unmarshal(raw, &l.stored); err != nil {
			return fmt.Errorf("the stored cursor of %s is damaged: %w; start over with --refresh", l.stateName(), err)
		}
	}
	l.stored.Column = l.currentName(l.stored.Column)
	// The values of a mirror with a cursor are silt's own, and tell it when to read all rows.
	if !l.Hints.ReadsAll() || l.Hints.Mirrors() && l.Hints.Cursor.Column != "" {
		l.Values = cursor.NewValues(l.stored.Values)
	}
	if l.Hints.Cursor.Column == "" {
		return nil
	}
	if err := l.noteShaping(); err != nil {
		return err
	}
	options := l.cursorOptions()
	if options.Snapshot != nil && l.stored.Last == nil && l.Export == nil && options.Start+options.End == "" {
		if err := l.takeOverFromDlt(ctx); err != nil {
			return err
		}
	}
	var err error
	l.Cursor, err = cursor.New(options, l.stored)
	return err
}

// currentName follows a column that an alter has renamed.
func (l *Load) currentName(column string) string {
	if l.tables == nil || l.tables.Snapshot() == nil || l.Hints.Refresh {
		return column
	}
	return deltaschema.Current(l.tables.Snapshot().Metadata().Schema, column)
}

func (l *Load) cursorOptions() cursor.Options {
	options := l.Hints.Cursor
	if l.tables.Snapshot() != nil && !l.Hints.ReadsAll() {
		options.Snapshot, options.Reader = l.tables.Snapshot(), l.tables.Reader()
	}
	return options
}

// LoadedFiles returns the versions in which earlier loads took the wanted source files. A load that reads all knows of none.
func (l *Load) LoadedFiles(ctx context.Context, wanted journal.FileSet) (journal.FileSet, error) {
	if l.Hints.Replaces() && l.Hints.Rules.Where == "" {
		return nil, nil
	}
	found, err := l.out.LoadedFiles(ctx, wanted)
	if maps.Copy(l.loaded, found); l.Hints.ReadsAll() {
		return nil, err
	}
	return found, err
}

// Forget takes a file out of Files, since none of its rows was loaded.
func (l *Load) Forget(path [16]byte) {
	delete(l.Files, path)
	l.unloaded[path] = [8]byte{}
}

// takeOverFromDlt carries on from dlt's cursor, for a table that dlt has loaded and silt has not.
func (l *Load) takeOverFromDlt(ctx context.Context) error {
	dataset, column := l.target.Dataset, l.Hints.Cursor.Column
	last, found, err := dltmeta.Cursor(ctx, dataset, l.Pipeline, l.DltResources, column)
	// dlt knows a renamed column by the name that the source has for it.
	if given := dltmeta.ColumnOf(l.Hints.Cursor.Source); !found && err == nil && given != column && l.currentName(given) == column {
		last, found, err = dltmeta.Cursor(ctx, dataset, l.Pipeline, l.DltResources, given)
	}
	if found {
		l.stored.Column, l.stored.Last = column, &last
	}
	if err != nil || found || l.Hints.Disposition != journal.Append {
		return err
	}
	tables, err := dltmeta.Parents(ctx, dataset)
	if _, byDlt := tables[l.target.Table]; err != nil || !byDlt {
		return err
	}
	known, err := dltmeta.Pipelines(ctx, dataset)
	return cmp.Or(err, fault.Configf("dlt wrote the table %s, and the pipeline %q has no cursor on %q there, so an append would load "+
		"its rows again; the dataset knows the pipelines [%s]: set pipeline_name to the right one, merge instead, or start over with --refresh",
		l.target.Table, l.Pipeline, column, strings.Join(known, ", ")))
}

// change is what the load adds to the stored state.
func (l *Load) change() (journal.Change, error) {
	change := journal.Change{Files: maps.Clone(l.Files)}
	maps.DeleteFunc(change.Files, func(path [16]byte, version [8]byte) bool { return l.loaded[path] == version })
	// A load of a range says nothing of what lies outside it, and so leaves the cursor alone.
	if l.Hints.Rules.Where != "" {
		return change, nil
	}
	if err := l.noteRejected(); err != nil {
		return change, err
	}
	next, moved := l.stored, false
	if l.Cursor != nil {
		var err error
		if next, moved, err = l.Cursor.Next(); err != nil {
			return change, err
		}
		// A mirror that has read everything has often come to the same place.
		moved = moved && (!l.Hints.Mirrors() || l.Hints.Refresh || !next.SamePlace(l.stored))
		// Late rows that tie leave the value where it is, and two loads must still not both take them.
		moved = moved || l.rows.Load() > 0 && !l.Cursor.Backfill() && l.Hints.Disposition == journal.Append
	}
	values, changed := l.Values.All()
	next.Values, next.LoadID = values, l.ID
	if moved || changed {
		raw, err := json.Marshal(next)
		if err != nil {
			return change, err
		}
		change.Cursors = map[string]json.RawMessage{l.stateName(): raw}
	}
	if len(l.shared) > 0 {
		maps.Copy(l.shared, change.Cursors)
		change.Cursors = l.shared
	}
	if l.tables != nil && l.tables.StateLost() && len(change.Cursors)+len(change.Files) > 0 && l.Hints.Disposition == journal.Append {
		return change, fault.Configf("the load records in %s/%s/_silt are gone, so an append would load rows again; "+
			"put the folder back, or start over with --refresh", l.target.Dataset.URL(), l.target.Table)
	}
	return change, nil
}
