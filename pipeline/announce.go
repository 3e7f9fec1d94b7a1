package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/load/writer"
)

// news is something that has happened to a resource.
type news struct {
	err error
	// succeeded is set if the table is as it should be, which a commit in the middle of a read need not mean.
	succeeded bool
	// returned says that the error ends the run, so that the caller hears of it from there.
	returned bool
	// whole says that the load names all tables of the resource.
	whole bool
	lags  []stream.Lag
}

func (r *resourceRun) ended(err error) news {
	_, direct := r.reader.(extract.Direct)
	return news{err: err, succeeded: err == nil, whole: direct}
}

// scope names the resource in logs and metrics, with its table unless it may have many.
func (r *resourceRun) scope(ctx context.Context) context.Context {
	scope := observe.Scope{Resource: r.env.Resource}
	if _, partitioned := r.reader.(stream.Partitioned); !partitioned && !r.replicates() {
		scope.Table = hints.TableName(r.env.Settings.Over(), r.env.Resource)
	}
	return observe.In(ctx, scope)
}

// introduce starts the metrics, with the last success of earlier processes.
func (r *resourceRun) introduce(ctx context.Context) {
	for _, m := range r.members() {
		ctx := m.scope(ctx)
		observe.Report(ctx, observe.Metric{Name: observe.Loads, Outcome: observe.Failed})
		if observe.Wanted(ctx) && m.keeper != nil {
			reportSuccess(m.keeper.scope(ctx), m.keeper.lastSuccess(ctx))
		}
	}
}

// announce tells the caller, the metrics and the stored status of what has happened since the last call.
func (r *resourceRun) announce(ctx context.Context, n news) {
	for _, follower := range r.followers {
		follower.announce(ctx, n)
	}
	r.announcing.Lock()
	defer r.announcing.Unlock()
	ctx = r.scope(ctx)
	ids := r.summary.takeIDs()
	l, happened := r.summary.next(n.err)
	l.Interrupted = r.interrupted
	logger := observe.Logger(ctx)
	if r.dry != nil {
		logger = logger.With("dry_run", true)
	}
	// A source that is followed, and stays quiet, says so once.
	idle := n.err == nil && !l.Interrupted && !l.changed() && n.lags == nil
	if !idle || !r.idle || !slices.Equal(r.idleNotes, l.Warnings) {
		n.log(ctx, logger, l, ids)
	}
	r.idle, r.idleNotes = idle, l.Warnings
	switch {
	case n.returned:
	case happened && r.onLoad != nil:
		r.onLoad(l, n.err)
	case n.err != nil && r.follow > 0 && r.onLoad == nil:
		slog.WarnContext(ctx, "a load failed, and will be tried again", "resource", l.Resource, "error", n.err)
	}
	// Being stopped is no failure of the resource.
	if r.interrupted {
		n.err = nil
	}
	if n.succeeded {
		r.failures.Store(0)
	}
	n.measure(ctx, r.keeper == nil || !r.keeper.shared)
	r.keeper.note(ctx, l, r.rootTables(l), n)
}

// rootTables names those that the load has been at.
func (r *resourceRun) rootTables(l Load) []string {
	r.lock.Lock()
	defer r.lock.Unlock()
	var names []string
	for _, t := range l.Tables {
		if r.roots[t.Name] {
			names = append(names, t.Name)
		}
	}
	return names
}

// measure leaves the success of a resource that is not alone to its keeper.
func (n news) measure(ctx context.Context, alone bool) {
	if n.err != nil {
		observe.Report(ctx, observe.Metric{Name: observe.Loads, Outcome: observe.Failed, Value: 1})
	} else if n.succeeded && alone {
		reportSuccess(ctx, time.Now())
	}
	for _, lag := range n.lags {
		if !lag.Complete.IsZero() {
			observe.Report(ctx, observe.Metric{Name: observe.LagSeconds, Table: lag.Table, Value: time.Since(lag.Complete).Seconds()})
		}
		if lag.Records != nil {
			observe.Report(ctx, observe.Metric{Name: observe.LagRecords, Table: lag.Table, Value: float64(*lag.Records)})
		}
	}
}

func (l Load) changed() bool {
	return !l.Repeated && slices.ContainsFunc(l.Tables, func(t TableInfo) bool { return t.Committed })
}

// announceCommit is announce for the commit of a plan. Tasks that are still to be done are no failure.
func (p *Pipeline) announceCommit(ctx context.Context, plan taskfile.Plan, result writer.Result, l Load, err error, began time.Time) {
	if _, goesOn := errors.AsType[*RestageError](err); goesOn {
		return
	}
	n := news{err: err, succeeded: err == nil, whole: true}
	if err == nil {
		writer.Measure(ctx, result, began)
	}
	n.log(ctx, observe.Logger(ctx), l, nil)
	n.measure(ctx, true)
	if p.keepStatus && plan.Resource != "" {
		(&keeper{Pipeline: p, resource: plan.Resource, tableURL: plan.TableURL}).note(ctx, l, []string{plan.Table}, n)
	}
}
