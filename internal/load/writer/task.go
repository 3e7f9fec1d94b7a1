package writer

import (
	"context"
	"errors"
	"io/fs"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/taskfile"
)

// Stage writes the files of one task, and commits nothing. read hands the task's rows to the load.
func (w *Writer) Stage(ctx context.Context, t *taskfile.Task, read func(*Load, *normalize.Normalizer) error) (*taskfile.Staged, error) {
	l, err := w.newLoad(ctx, Options{ID: t.Plan.LoadID})
	if err != nil {
		return nil, err
	}
	defer l.Abort(ctx)
	tables, err := load.OpenTask(ctx, l.target)
	if err != nil {
		return nil, err
	}
	if err := l.start(ctx, tables); err != nil {
		return nil, err
	}
	staged := new(taskfile.Staged)
	if t.Part != nil {
		if err := l.stagePart(ctx, t, staged, read); err != nil {
			return nil, err
		}
	}
	staged.Tables, staged.Report.EmptyPartitionValues, err = tables.Finish(ctx)
	if t.Plan.Merges() {
		staged.Finished = clock.Now(ctx).UTC()
	}
	return staged, err
}

// Work carries out a task of a merge's later rounds.
func Work(ctx context.Context, c Config, work *taskfile.Work) ([]journal.Step, error) {
	var leave func()
	c.Target.Memory, leave = c.Pool.Join()
	defer leave()
	f, err := family.Open(ctx, c.Target)
	if err != nil {
		return nil, err
	}
	steps, err := work.Run(ctx, f)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Conflictf("%v; the merge has been committed, or a vacuum has run since the task was made, so commit the results again", err)
	}
	return steps, err
}

func (l *Load) stagePart(ctx context.Context, t *taskfile.Task, staged *taskfile.Staged, read func(*Load, *normalize.Normalizer) error) error {
	pins, err := t.Pins()
	if err != nil {
		return err
	}
	if l.Hints.Cursor.Column != "" {
		if l.Cursor, err = cursor.New(l.cursorOptions(), t.Plan.Cursor); err != nil {
			return err
		}
		staged.Ties = l.Cursor.Count(t.Ties)
	}
	n, err := l.startRows(ctx, pins, l.write)
	if err != nil {
		return err
	}
	if err := read(l, n); err != nil {
		return err
	}
	if err := l.Flush(ctx); err != nil {
		return err
	}
	staged.Variants, staged.Report = l.takesVariants(), taskfile.Report{
		DiscardedRows: l.report.DiscardedRows, DiscardedValues: l.report.DiscardedValues, FirstDiscard: l.report.FirstDiscard, Variants: l.report.Variants,
		CutTimestamps: l.report.CutTimestamps, Warnings: l.report.Warnings, Rejected: l.bad.Tally, Filtered: l.report.Filtered,
	}
	staged.Read = l.read
	staged.Files, staged.Unloaded = l.Files, l.unloaded
	if staged.Chosen, err = taskfile.TypesOf(n.Chosen()); err != nil || l.Cursor == nil {
		return err
	}
	next, moved, err := l.Cursor.Next()
	if moved {
		staged.Highest, staged.HighestType = next.Last, next.Type
	}
	return err
}
