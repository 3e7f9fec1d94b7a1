package pipeline

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/internal/store/connect"
)

// RestageError is the answer of [Pipeline.Commit] to tasks that disagree, as when they gave a new column different types,
// and that of [Pipeline.CommitInRounds] while a merge needs more work. Nothing was changed. Stage its tasks, and commit their results together with the earlier ones. It matches [ErrSchema].
type RestageError struct {
	// Tasks take the place of the plan's tasks with the same numbers, or are the next round.
	Tasks  []Task
	reason string
}

func (e *RestageError) Error() string { return e.reason }

// Unwrap returns [ErrSchema].
func (e *RestageError) Unwrap() error { return ErrSchema }

// Commit makes a planned load happen, with one commit for each table. It needs a result for every task, in any order,
// and takes one where a task has several. Repeating it changes nothing.
//
// The error is a [*RestageError] if some tasks must be staged again, and matches [ErrConflict] if another load has
// moved the cursor since the plan was made. Any error but [ErrCommitUnknown] leaves the tables as they were.
func (p *Pipeline) Commit(ctx context.Context, results iter.Seq[Result]) (*LoadInfo, error) {
	return p.CommitInRounds(ctx, results, 1)
}

// CommitInRounds is [Pipeline.Commit] that leaves the matching and writing of a merge to other machines, if tasks is above 1.
// While work is left, the error is a [*RestageError] with at most that many tasks. Stage them, and call it again with all results so far.
func (p *Pipeline) CommitInRounds(ctx context.Context, results iter.Seq[Result], tasks int) (*LoadInfo, error) {
	if err := checkTasks(tasks); err != nil {
		return nil, err
	}
	started := time.Now()
	all, err := taskfile.Collect(ctx, func(yield func(string) bool) {
		for result := range results {
			if !yield(string(result)) {
				return
			}
		}
	})
	if err == nil {
		defer all.Close()
		err = errors.Join(p.checkOwn(all.Plan), all.Complete())
	}
	if err != nil {
		return nil, err
	}
	if all.Plan.Compaction != nil {
		summary, err := p.commitCompaction(ctx, all)
		if summary.Seconds = time.Since(started).Seconds(); err != nil {
			summary.Error = err.Error()
		}
		return &LoadInfo{Pipeline: p.project.Pipeline, Dataset: p.project.Dataset, Loads: []Load{summary}}, err
	}
	if _, err := p.registrar(); err != nil {
		return nil, err
	}
	ctx = observe.In(p.measured(ctx), observe.Scope{Resource: all.Plan.Resource, Table: all.Plan.Table, LoadID: all.Plan.LoadID})
	result, err := p.commit(ctx, all, tasks)
	s := summary{resource: all.Plan.Resource, since: started}
	s.add(result)
	p.announceCommit(ctx, all.Plan, result, s.total(err), err, started)
	return &LoadInfo{Pipeline: p.project.Pipeline, Dataset: p.project.Dataset, Loads: []Load{s.total(err)}}, err
}

// configOf describes a plan's table, without its resource.
func (p *Pipeline) configOf(ctx context.Context, plan taskfile.Plan) (c writer.Config, err error) {
	c = writer.Config{
		Target: load.Target{Table: plan.Table, Resolve: connect.Resolver(p.project.Store)}, Pool: budget.NewPool(p.project.Memory),
		Pipeline: plan.Pipeline, Resource: plan.Resource, Listed: plan.TableURL == "", AutoMaintain: p.project.AutoMaintain,
	}
	c.Target.Dataset, _, err = p.folderOf(ctx, plan.TableURL, p.project.Dataset)
	return c, err
}

func (p *Pipeline) commit(ctx context.Context, all *taskfile.Results, most int) (result writer.Result, err error) {
	c, err := p.configOf(ctx, all.Plan)
	if err != nil {
		return result, err
	}
	result, err = writer.CommitResults(ctx, c, all, most)
	result.Warnings = append(result.Warnings, p.registerCommitted(ctx, c, all.Plan, result)...)
	restage, ok := errors.AsType[*writer.RestageError](err)
	if !ok {
		return result, err
	}
	tasks, err := taskLines(restage.Tasks)
	if err != nil {
		return result, err
	}
	return result, &RestageError{tasks, restage.Reason}
}
