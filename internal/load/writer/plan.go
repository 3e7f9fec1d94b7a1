package writer

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/taskfile"
)

// Plan describes the load for tasks to stage, once its source has been split. It has all that their commit needs to know.
// sample reads the source from its start, and is nil if its types are exact.
func (l *Load) Plan(ctx context.Context, sample func(context.Context, *normalize.Normalizer) error) (taskfile.Plan, error) {
	h := l.Hints
	plan := taskfile.Plan{
		ID: uuid.NewString(), Made: clock.Now(ctx).UTC(), LoadID: l.ID, Pipeline: l.Pipeline, Resource: l.Resource, Key: h.LoadKey,
		Table: h.Table, TableURL: h.TableURL, Disposition: h.Disposition, Refresh: h.Refresh, ClusterBy: h.ClusterBy, Rejects: h.Rejects,
		Rules: h.Rules, AllowEmpty: h.Mirrors() && (h.AllowEmpty || l.EmptyIsTrue),
		CursorColumn: h.Cursor.Column, Start: h.Cursor.Start, End: h.Cursor.End, Cursor: l.stored,
		State: taskfile.Digest(l.tables.Remembered().Cursors[l.stateName()]),
	}
	plan.Cursor.Values = nil
	plan.Values, plan.ValuesMoved = l.Values.All()
	if plan.Key == "" {
		plan.Key = "silt-plan-" + plan.ID
	}
	if h.Disposition == journal.Merge {
		plan.Merge = h.Merge
	}
	if snap := l.tables.Snapshot(); snap != nil {
		plan.RootID = snap.Metadata().ID
	}
	if _, err := l.change(); err != nil || sample == nil {
		return plan, err
	}
	err := l.sample(ctx, sample, &plan)
	return plan, err
}

var errSampled = errors.New("the first rows have been read")

// sample reads as many rows as a single run looks at together, and notes the types and the order of their columns.
func (l *Load) sample(ctx context.Context, read func(context.Context, *normalize.Normalizer) error, plan *taskfile.Plan) error {
	plan.Order = map[string][]string{}
	noted := map[[2]string]bool{}
	note := func(table, name string) {
		if key := [2]string{table, name}; !noted[key] {
			noted[key], plan.Order[table] = true, append(plan.Order[table], name)
		}
	}
	noteAll := func(table string, b arrow.RecordBatch) {
		for _, f := range b.Schema().Fields() {
			note(table, f.Name)
		}
	}
	var rows int64
	n, err := l.startRows(ctx, nil, func(ctx context.Context, chunk normalize.Chunk) error {
		if chunk.Root == nil {
			return nil
		}
		rows += chunk.Root.NumRows()
		chunk, err := l.filter(ctx, chunk)
		if err != nil {
			return err
		}
		noteAll(l.Hints.Table, chunk.Root)
		for _, spec := range l.Hints.PartitionBy {
			// A merge derives its partition columns once it has all others.
			if l.Hints.Disposition != journal.Merge && noted[[2]string{l.Hints.Table, spec.Source()}] {
				note(l.Hints.Table, spec.Column())
			}
		}
		for _, child := range chunk.Children {
			noteAll(child.Table, child.Rows)
		}
		if rows >= normalize.WindowRows {
			return errSampled
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err = read(ctx, n); err == nil {
		_, err = n.Close()
	}
	n.Abort()
	if err != nil && !errors.Is(err, errSampled) {
		return err
	}
	plan.Types, err = taskfile.TypesOf(n.Chosen())
	return err
}

// Tasks deals the source files to remember out among the parts, so that no task grows with the whole load.
func (l *Load) Tasks(plan taskfile.Plan, parts []json.RawMessage) []*taskfile.Task {
	plan.Tasks = len(parts)
	paths := slices.Collect(maps.Keys(l.Files))
	tasks := make([]*taskfile.Task, len(parts))
	for i, part := range parts {
		task := &taskfile.Task{Format: taskfile.Format, Number: i + 1, Plan: plan, Part: part, Files: journal.FileSet{}, Replaced: journal.FileSet{}}
		for _, path := range paths[len(paths)*i/len(parts) : len(paths)*(i+1)/len(parts)] {
			task.Files[path] = l.Files[path]
			if version, loaded := l.loaded[path]; loaded {
				task.Replaced[path] = version
			}
		}
		tasks[i] = task
	}
	return tasks
}
