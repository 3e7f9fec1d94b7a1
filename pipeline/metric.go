package pipeline

import (
	"context"
	"time"

	"github.com/silt/silt/internal/base/observe"
)

// Metric is one measurement, under the name that it has in Prometheus. If Name ends in _total, Value is to be added to a counter,
// and is 0 where that only starts. Otherwise it is the seconds of one commit, or the present value of a gauge.
type Metric struct {
	Name string
	// The labels are empty where they do not apply. Outcome is "loaded", "empty" or "failed", and Operation is the kind of a request.
	Resource, Table    string
	Outcome, Operation string
	Value              float64
}

// OnMetric has report hear of the measurements of Run, Stage and Commit. It is called concurrently, and must be quick.
func OnMetric(report func(Metric)) Option {
	return Option{func(o *options) { o.onMetric = report }}
}

func (p *Pipeline) measured(ctx context.Context) context.Context {
	if p.onMetric == nil {
		return ctx
	}
	return observe.With(ctx, func(m observe.Metric) { p.onMetric(Metric(m)) })
}

// reportSuccess gives 0 for the zero time.
func reportSuccess(ctx context.Context, at time.Time) {
	observe.Report(ctx, observe.Metric{Name: observe.LastSuccess, Value: float64(max(at.UnixMilli(), 0)) / 1000})
}
