package writer

import (
	"context"
	"log/slog"
	"time"

	"github.com/silt/silt/internal/base/observe"
)

// Scope names the load in the logs and the metrics of what is done under the context.
func (l *Load) Scope(ctx context.Context) context.Context {
	return observe.In(ctx, observe.Scope{Table: l.target.Table, LoadID: l.ID})
}

// startCounters has them exist before they first rise, which is what an alert on a rise needs.
func startCounters(ctx context.Context) {
	for _, name := range []string{observe.Rows, observe.DeletedRows, observe.Rejects, observe.Conflicts, observe.StoreRetries} {
		observe.Report(ctx, observe.Metric{Name: name})
	}
}

// Measure tells of a load that has ended well, and whose commit began at a time.
func Measure(ctx context.Context, r Result, began time.Time) {
	outcome, took := observe.Empty, time.Since(began)
	for _, t := range r.Tables {
		if t.Committed && !r.Repeated {
			outcome = observe.Loaded
			observe.Report(ctx, observe.Metric{Name: observe.Rows, Table: t.Name, Value: float64(t.Inserted + t.Updated)})
			observe.Report(ctx, observe.Metric{Name: observe.DeletedRows, Table: t.Name, Value: float64(t.Deleted)})
		}
	}
	if outcome == observe.Loaded {
		observe.Report(ctx, observe.Metric{Name: observe.Rejects, Value: float64(r.Rejected.Rejects)})
		observe.Report(ctx, observe.Metric{Name: observe.CommitSeconds, Value: took.Seconds()})
	}
	observe.Report(ctx, observe.Metric{Name: observe.Loads, Outcome: outcome, Value: 1})
	slog.DebugContext(ctx, "the commit has ended", "outcome", outcome, "seconds", took.Seconds())
}
