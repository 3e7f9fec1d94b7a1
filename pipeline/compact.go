package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/storage"
)

// Compaction has the options of [Pipeline.PlanCompaction]. The zero value does what destination.Table.Compact does.
type Compaction struct {
	// ZOrder names the columns to cluster by, in place of the table's own.
	ZOrder []string
	// Where is a condition on partition columns.
	Where string
	// TargetSize is the size of the new files in bytes, or 0 for the table's own.
	TargetSize int64
}

// PlanCompaction cuts the compaction of a table, named as for [Pipeline.Table], into at least one task and at most
// the given number, for [Pipeline.Stage] and then [Pipeline.Commit].
func (p *Pipeline) PlanCompaction(ctx context.Context, table string, tasks int, how Compaction) ([]Task, error) {
	if err := checkTasks(tasks); err != nil {
		return nil, err
	}
	if how.TargetSize < 0 {
		return nil, fault.Configf("the target size must be above 0, and is %d", how.TargetSize)
	}
	found, err := p.Table(ctx, table)
	if err != nil {
		return nil, err
	}
	plan := taskfile.Plan{
		ID: uuid.NewString(), Made: clock.Now(ctx).UTC(), Pipeline: p.project.Pipeline, Dataset: p.project.Dataset,
		Table: found.Name(), Compaction: new(taskfile.Compaction(how)),
	}
	// A table of the dataset goes by its name, so that each machine can reach the bucket in its own way.
	if dataset, err := p.folder(ctx, p.project.Dataset); err != nil || storage.Sub(dataset, plan.Table).URL() != found.URL() {
		plan.TableURL = found.URL()
	}
	target, err := p.compacted(ctx, plan)
	if err != nil {
		return nil, err
	}
	lists, id, err := maintain.PlanShares(ctx, target, plan.Compaction.Options(), tasks)
	if err != nil {
		return nil, err
	}
	plan.RootID, plan.Tasks = id, len(lists)
	planned := make([]*taskfile.Task, len(lists))
	for i, shares := range lists {
		planned[i] = &taskfile.Task{Format: taskfile.WorkFormat, Number: i + 1, Plan: plan, Shares: shares}
	}
	return taskLines(planned)
}

func (p *Pipeline) compacted(ctx context.Context, plan taskfile.Plan) (maintain.Target, error) {
	c, err := p.configOf(ctx, plan)
	c.Target.Memory = c.Pool.Observe()
	return load.Maintenance(c.Target), err
}

func (p *Pipeline) rewrite(ctx context.Context, t *taskfile.Task) (*maintain.Rewritten, error) {
	target, err := p.compacted(ctx, t.Plan)
	if err != nil {
		return nil, err
	}
	done, err := maintain.RewriteShares(ctx, target, t.Plan.Compaction.Options(), t.Plan.RootID, t.Shares)
	return &done, err
}

func (p *Pipeline) commitCompaction(ctx context.Context, all *taskfile.Results) (Load, error) {
	plan := all.Plan
	summary := Load{Resource: plan.Table, Compaction: true}
	target, err := p.compacted(ctx, plan)
	if err != nil {
		return summary, err
	}
	var tasks [][]maintain.Share
	var done []maintain.Rewritten
	for _, r := range all.All {
		tasks, done = append(tasks, r.Shares), append(done, *r.Rewritten)
	}
	r, skipped, err := maintain.CommitShares(ctx, target, plan.Compaction.Options(), plan.RootID, tasks, done)
	if stale, ok := errors.AsType[*maintain.StaleError](err); ok {
		again, names := all.Again(stale.Tasks)
		lines, err := taskLines(again)
		if err != nil {
			return summary, err
		}
		return summary, &RestageError{lines, fmt.Sprintf("%v; nothing was changed, so stage %s again as given back, and commit all results", stale, names)}
	}
	if err != nil {
		return summary, err
	}
	summary.Tables = []TableInfo{{
		Name: plan.Table, URL: storage.Sub(target.Dataset, plan.Table).URL(), Version: r.Version, Committed: r.Removed.Files > 0,
		FilesAdded: r.Added.Files, FilesRemoved: r.Removed.Files, BytesWritten: r.Added.Bytes,
	}}
	if skipped > 0 {
		summary.Warnings = []string{fmt.Sprintf("other writers have changed %s of files since the plan was made, which were not compacted; plan again for those",
			units.Count(int64(skipped), "run"))}
	}
	return summary, nil
}
