package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/taskfile"
)

// RestageError names the tasks that must be staged before a commit: those that disagree, or the next round of a merge.
type RestageError struct {
	Tasks  []*taskfile.Task
	Reason string
}

func (e *RestageError) Error() string { return e.Reason }

// CommitResults makes a planned load happen. The plan takes the place of c.Hints.
// With tasks above 1, the work of a merge comes back as at most that many tasks.
func CommitResults(ctx context.Context, c Config, all *taskfile.Results, tasks int) (Result, error) {
	plan := all.Plan
	c.Hints = func(*arrow.Schema) (hints.Hints, error) {
		return hints.Hints{
			Table: plan.Table, Disposition: plan.Disposition, Refresh: plan.Refresh, Merge: plan.Merge, ClusterBy: plan.ClusterBy, LoadKey: plan.Key,
			Rejects: plan.Rejects, Rules: plan.Rules, AllowEmpty: plan.AllowEmpty,
		}, nil
	}
	l, err := New(c).newLoad(ctx, Options{ID: plan.LoadID})
	if err != nil {
		return Result{}, err
	}
	defer l.Abort(ctx)
	if l.tables, err = load.Open(ctx, l.target); err != nil {
		return Result{ID: l.ID}, err
	}
	l.out, l.stored = l.tables, plan.Cursor
	l.tables.Adopt(l.loadOptions())
	unchanged := Result{ID: l.ID, Result: l.tables.Unchanged()}
	if unchanged.Repeated, err = l.tables.Repeated(ctx); unchanged.Repeated || err != nil {
		return unchanged, err
	}
	err = l.checkUnmoved(ctx, all)
	// A plan without rows may leave no record, so it counts as done when it was made, and a repeat harms no later load.
	if all.Rows()+all.Report().Rejected.Rejects == 0 && (plan.RootID == "" && l.tables.Snapshot() != nil || errors.Is(err, fault.ErrConflict) && !l.Hints.ReadsAll()) {
		return unchanged, nil
	}
	if err != nil {
		return Result{ID: l.ID}, err
	}
	return l.commitResults(ctx, all, tasks)
}

func (l *Load) commitResults(ctx context.Context, all *taskfile.Results, tasks int) (Result, error) {
	result := Result{ID: l.ID}
	again, reason, err := all.Disputes(func(table string) (*arrow.Schema, error) { return l.tables.Existing(ctx, table) })
	if again != nil {
		return result, &RestageError{again, reason}
	}
	if err != nil {
		return result, err
	}
	tables, err := all.Unite(ctx)
	if err != nil {
		return result, err
	}
	variants, err := l.gather(all)
	if err != nil {
		return result, err
	}
	change, err := l.change()
	if err != nil {
		return result, err
	}
	// Only the change needs the source's files now, of which there may be millions.
	l.Files = nil
	report := all.Report()
	l.bad.Tally, l.read, l.report.Filtered = report.Rejected, all.Read(), report.Filtered
	if err := l.checkMirror(); err != nil {
		return result, err
	}
	if err := l.checkRejects(&result); err != nil {
		return result, err
	}
	options, work := load.CommitOptions{Change: change, Variants: variants}, taskfile.Work{Shares: tasks, Began: clock.Now(ctx).UTC()}
	if all.Work != nil {
		work = *all.Work
	}
	if work.Shares > 1 && all.Plan.Merges() {
		options.Spread = &journal.Spread{Shares: work.Shares, Steps: all.Steps, Began: work.Began}
		if tasks > 1 {
			options.Spread.Tasks = tasks
		}
	}
	result.Result, err = l.tables.CommitStaged(ctx, tables, options)
	if pending, ok := errors.AsType[*merging.PendingError](err); ok {
		return result, nextRound(all.Plan, work, pending)
	}
	if gone, ok := errors.AsType[*load.GoneError](err); ok && !errors.Is(err, fault.ErrCommitUnknown) {
		return result, fmt.Errorf("%w; nothing was changed, so stage task %d again, or all tasks after a vacuum, and commit all results", err, all.TaskOf(ctx, gone.Name))
	}
	result.EmptyPartitionValues += report.EmptyPartitionValues
	result.Report = normalize.Report{
		DiscardedRows: report.DiscardedRows, DiscardedValues: report.DiscardedValues, FirstDiscard: report.FirstDiscard, Variants: report.Variants,
		CutTimestamps: report.CutTimestamps, Warnings: report.Warnings, Filtered: report.Filtered,
	}
	if err != nil {
		return result, err
	}
	l.maintain(ctx, &result)
	return result, nil
}

func nextRound(plan taskfile.Plan, work taskfile.Work, pending *merging.PendingError) error {
	next := &RestageError{Reason: fmt.Sprintf("the merge needs a round of %s to %s; nothing was changed yet, so stage what is given back, and commit all results so far",
		units.Count(int64(len(pending.Tasks)), "task"), pending.Doing)}
	for i, task := range pending.Tasks {
		work.Task = task
		next.Tasks = append(next.Tasks, &taskfile.Task{Format: taskfile.WorkFormat, Number: i + 1, Plan: plan, Work: new(work)})
	}
	return next
}

// checkUnmoved makes sure that the load still starts where it was planned to.
func (l *Load) checkUnmoved(ctx context.Context, all *taskfile.Results) error {
	plan, state, snap := all.Plan, l.tables.Remembered(), l.tables.Snapshot()
	moved := func(what string) error {
		return fault.Conflictf("table %s: %s since the plan was made; nothing was changed, so plan again", plan.Table, what)
	}
	switch {
	case all.All[0].Part == nil:
		return moved("the load key has been forgotten")
	case clock.Now(ctx).Sub(plan.Made) > journal.KeyLifetime:
		// An earlier commit of it might be forgotten.
		return moved("more than 90 days have passed")
	case plan.RootID != "" && (snap == nil || snap.Metadata().ID != plan.RootID):
		return moved("it has been deleted")
	case plan.Start+plan.End == "" && taskfile.Digest(state.Cursors[l.stateName()]) != plan.State:
		return moved("another load has moved the cursor")
	case plan.Replaces() && plan.Rules.Where == "":
		return nil
	}
	wanted := journal.FileSet{}
	for _, r := range all.All {
		maps.Copy(wanted, r.Files)
	}
	if _, err := l.LoadedFiles(ctx, wanted); err != nil {
		return err
	}
	for _, r := range all.All {
		for path := range r.Files {
			if l.loaded[path] != r.Replaced[path] {
				return moved("another load has taken some of the same files, and so moved the cursor")
			}
		}
	}
	return nil
}

// gather leaves the load's state as one long read would have, and reports whether a task's rows may go to variant columns.
func (l *Load) gather(all *taskfile.Results) (variants bool, err error) {
	plan := all.Plan
	l.rows.Store(all.Rows())
	l.Values = cursor.NewValues(plan.Values)
	if plan.ValuesMoved {
		l.Values.Touch()
	}
	if plan.CursorColumn != "" {
		options := cursor.Options{Column: plan.CursorColumn, Start: plan.Start, End: plan.End, Whole: l.Hints.ReadsAll()}
		if l.Cursor, err = cursor.New(options, plan.Cursor); err != nil {
			return false, err
		}
	}
	for _, r := range all.All {
		maps.Copy(l.Files, r.Files)
		r.Files, r.Replaced = nil, nil
	}
	for _, r := range all.All {
		maps.Copy(l.Files, r.Staged.Files)
		for path := range r.Staged.Unloaded {
			delete(l.Files, path)
		}
		variants = variants || r.Staged.Variants
		if r.Staged.Highest == nil || l.Cursor == nil {
			continue
		}
		hint, err := normalize.ParseType(r.Staged.HighestType)
		if err == nil {
			err = l.Cursor.Reach(*r.Staged.Highest, hint.Type)
		}
		if err != nil {
			return false, fault.Dataf("the result of task %d is damaged: %v; stage the task again", r.Number, err)
		}
	}
	return variants, nil
}
