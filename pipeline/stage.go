package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/load/writer"
)

// Result is what one task has staged: a line of JSON, with no secret in it, to bring to [Pipeline.Commit] as it is.
type Result string

// Stage writes the files of one task to the table's store, and commits nothing. A task can be staged any number
// of times, also at once. The source must hold the plan's resource, and the hints must be those of the plan,
// though [Refresh], [LoadKey] and [Backfill] come with the task. A later round of a merge, and a compaction, need no source.
func (p *Pipeline) Stage(ctx context.Context, source Source, task Task, overrides ...Hint) (Result, error) {
	ctx = p.measured(ctx)
	t, err := taskfile.ParseTask(string(task))
	if err == nil {
		err = p.checkOwn(t.Plan)
	}
	if err != nil {
		return "", err
	}
	if !t.ReadsSource() {
		return p.work(ctx, t)
	}
	var resources []*Resource
	if source != nil {
		resources = source.resources()
	}
	i := slices.IndexFunc(resources, func(r *Resource) bool { return r.name == t.Plan.Resource })
	if i < 0 {
		return "", fault.Configf("the task is for the resource %s, which the source does not have", t.Plan.Resource)
	}
	planned := config.Tree{"refresh": t.Plan.Refresh}
	if t.Plan.Start+t.Plan.End != "" {
		planned["interval_start"], planned["interval_end"] = t.Plan.Start, t.Plan.End
	}
	staged, err := p.stage(ctx, resources[i], t, append(slices.Clip(overrides), Hint{settings: planned}))
	if err != nil {
		return "", fmt.Errorf("task %d: %w", t.Number, err)
	}
	line, err := (&taskfile.Result{Task: *t, Staged: staged}).Seal()
	return Result(line), err
}

func (p *Pipeline) work(ctx context.Context, t *taskfile.Task) (Result, error) {
	result := taskfile.Result{Task: *t}
	c, err := p.configOf(ctx, t.Plan)
	if err == nil && t.Work != nil {
		result.Steps, err = writer.Work(ctx, c, t.Work)
	} else if err == nil {
		result.Rewritten, err = p.rewrite(ctx, t)
	}
	if err != nil {
		return "", fmt.Errorf("task %d: %w", t.Number, err)
	}
	line, err := result.Seal()
	return Result(line), err
}

func (p *Pipeline) checkOwn(plan taskfile.Plan) error {
	if plan.Pipeline == p.project.Pipeline && plan.Dataset == p.project.Dataset {
		return nil
	}
	return fault.Configf("the plan is for the pipeline %q and the dataset %q, and these settings have %q and %q; give all steps the same settings",
		plan.Pipeline, plan.Dataset, p.project.Pipeline, p.project.Dataset)
}

func (p *Pipeline) stage(ctx context.Context, resource *Resource, t *taskfile.Task, hints []Hint) (*taskfile.Staged, error) {
	r, err := p.newSplitRun(ctx, resource, hints)
	if err != nil {
		return nil, err
	}
	if r.digest() != t.Plan.Settings {
		return nil, fault.Configf("the settings of the resource %s are not those that the plan was made with; give all steps the same ones, or plan again",
			resource.name)
	}
	// The plan has the warnings about the settings.
	r.summary.dropWarnings()
	var staged *taskfile.Staged
	err = r.readWithCare(func(careful bool) (err error) {
		staged, err = r.own.Writer.Stage(ctx, t, func(l *writer.Load, n *normalize.Normalizer) error {
			request := r.request(r.own, l, careful)
			return finishRead(ctx, l, request, r.readParts(ctx, request, n, t.Part))
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	staged.Report.Warnings = append(r.summary.total(nil).Warnings, staged.Report.Warnings...)
	return staged, nil
}
