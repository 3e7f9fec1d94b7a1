package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/source"
)

// Task is one share of a planned load: a line of JSON, with no secret in it, to send to any machine as it is.
type Task string

// Plan cuts the load of one resource into tasks of about equal size, for [Pipeline.Stage] and then [Pipeline.Commit].
// It returns at least one task and at most the given number. The resource's reader must be a source.Splitter,
// as those of the source packages are.
func (p *Pipeline) Plan(ctx context.Context, source Source, tasks int, overrides ...Hint) ([]Task, error) {
	return p.plan(ctx, source, tasks, nil, overrides)
}

// PlanAndHold is [Pipeline.Plan] for tasks that read one snapshot of their source, which lasts until stage returns.
// Only a PostgreSQL table needs that. The error is that of stage, or else of the plan.
func (p *Pipeline) PlanAndHold(ctx context.Context, source Source, tasks int, stage func([]Task) error, overrides ...Hint) error {
	release := func() {}
	defer func() { release() }()
	planned, err := p.plan(ctx, source, tasks, func(end func()) { release = end }, overrides)
	if err != nil {
		return err
	}
	return stage(planned)
}

// plan takes a nil hold if nothing outlasts it.
func (p *Pipeline) plan(ctx context.Context, source Source, tasks int, hold func(release func()), overrides []Hint) ([]Task, error) {
	if source == nil || len(source.resources()) != 1 {
		return nil, fault.Configf("a plan is for one resource, and so for one table of the source")
	}
	if err := checkTasks(tasks); err != nil {
		return nil, err
	}
	r, err := p.newSplitRun(ctx, source.resources()[0], overrides)
	if err != nil {
		return nil, err
	}
	planned, err := r.plan(ctx, tasks, hold)
	if err != nil {
		return nil, err
	}
	planned[0].Warnings = r.summary.total(nil).Warnings
	for _, warning := range planned[0].Warnings {
		slog.WarnContext(ctx, warning, "resource", r.env.Resource)
	}
	return taskLines(planned)
}

func checkTasks(tasks int) error {
	if tasks < 1 || tasks > taskfile.MaxTasks {
		return fault.Configf("tasks: %d is not a number from 1 to %d", tasks, taskfile.MaxTasks)
	}
	return nil
}

func taskLines(tasks []*taskfile.Task) ([]Task, error) {
	lines := make([]Task, len(tasks))
	for i, task := range tasks {
		line, err := taskfile.Line(task)
		if err != nil {
			return nil, err
		}
		lines[i] = Task(line)
	}
	return lines, nil
}

// splitRun is one step of a load that is spread over machines.
type splitRun struct {
	*resourceRun
	splitter source.Splitter
	own      *table
}

func (p *Pipeline) newSplitRun(ctx context.Context, resource *Resource, overrides []Hint) (*splitRun, error) {
	r := &splitRun{resourceRun: p.newRun(resource, overrides, budget.NewPool(p.project.Memory))}
	r.splitter, _ = r.reader.(source.Splitter)
	switch {
	case r.splitter == nil:
		return nil, fault.Configf("the resource %s cannot be cut into tasks, since only files and tables can; run it instead", resource.name)
	case r.export != nil:
		return nil, fault.Configf("an export cannot be cut into tasks; run it instead")
	case r.follow > 0:
		return nil, fault.Configf("a plan is for one load, so it cannot follow its source")
	}
	err := r.check(ctx)
	if err != nil {
		return nil, err
	}
	if r.own, err = r.table(ctx, ""); err != nil {
		return nil, err
	}
	switch h := r.own.Hints; {
	case h.Native:
		return nil, fault.Configf(`tasks need a Delta table to commit to; leave out table_format = "native"`)
	case connect.Redact(h.TableURL) != h.TableURL:
		return nil, fault.Configf("table_url is printed in each task, so it must hold no password; move that to the credentials")
	}
	return r, nil
}

func (r *splitRun) plan(ctx context.Context, tasks int, hold func(release func())) ([]*taskfile.Task, error) {
	l, err := r.own.Writer.Begin(ctx, writer.Options{})
	if err != nil {
		return nil, err
	}
	defer l.Abort(ctx)
	parts, request := []json.RawMessage{nil}, r.request(r.own, l, true)
	if request.Hold = hold; !l.Repeated {
		request.Sample = func(ctx context.Context, n *normalize.Normalizer) error {
			return r.readParts(ctx, request, n, parts...)
		}
		if parts, err = r.splitter.Split(ctx, request.Public(), tasks); err != nil {
			return nil, err
		}
		if len(parts) == 0 || len(parts) > tasks || slices.ContainsFunc(parts, func(part json.RawMessage) bool { return !json.Valid(part) }) {
			return nil, fmt.Errorf("the source of %s must split into 1 to %d parts, each of them JSON", r.env.Resource, tasks)
		}
	}
	plan, err := l.Plan(ctx, request.Sample)
	plan.Dataset, plan.Settings = r.project.Dataset, r.digest()
	return l.Tasks(plan, parts), err
}

func (r *splitRun) readParts(ctx context.Context, request *extract.Request, n *normalize.Normalizer, parts ...json.RawMessage) error {
	if schema := r.own.Schema; schema != nil {
		if err := n.AddSchema(ctx, "resource "+r.env.Resource, schema); err != nil {
			return err
		}
	}
	for _, part := range parts {
		out := request.Sink(ctx, n)
		if err := r.splitter.ReadPart(ctx, part, out); err != nil || extract.Refusal(out) != nil {
			return cmp.Or(err, extract.Refusal(out))
		}
	}
	return nil
}

// digest stands for the settings that plan and stage must share. No credential is among them.
func (r *splitRun) digest() string {
	h, c, s := r.own.Hints, r.own.Hints.Cursor, r.env.Settings
	var text bytes.Buffer
	m := h.Merge
	_, _ = fmt.Fprintln(&text, r.kind(), h.Table, h.Disposition,
		fmt.Sprintf("{%v %v %v %v %v %v %v}", m.Strategy, m.PrimaryKey, m.MergeKey, m.HardDelete, m.DedupSort, m.DedupAscending, m.Version), h.PartitionBy, h.ClusterBy, h.MaxNesting, h.Contract,
		c.Column, c.Initial, c.Lag, c.Missing, s.String("source_table"), s.Names("sql_exclude_columns"))
	for _, name := range slices.Sorted(maps.Keys(h.Columns)) {
		hint := h.Columns[name]
		_, _ = fmt.Fprintln(&text, name, hint.JSON, hint.Time, hint.NotNull)
		if hint.Type != nil {
			text.WriteString(cast.TypeName(hint.Type))
		}
	}
	if h.Direct || h.TableURL != "" {
		_, _ = fmt.Fprintln(&text, h.Direct, h.TableURL)
	}
	// Tasks of an earlier release must keep their digest.
	if h.Rejects.On() || h.Rules != (journal.MergeRules{}) {
		_, _ = fmt.Fprintln(&text, h.Rejects, h.Rules)
	}
	text.WriteString(h.Shaping.String())
	return taskfile.Digest(text.Bytes())
}
