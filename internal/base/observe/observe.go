// Package observe carries, in a context, what is being worked on and who wants to hear its measurements.
package observe

import (
	"cmp"
	"context"
	"log/slog"
)

// The metrics. docs/operations.md says what each means.
const (
	Rows          = "silt_rows_total"
	DeletedRows   = "silt_deleted_rows_total"
	Rejects       = "silt_rejects_total"
	Loads         = "silt_loads_total"
	CommitSeconds = "silt_commit_seconds"
	Conflicts     = "silt_conflicts_total"
	StoreRequests = "silt_store_requests_total"
	StoreRetries  = "silt_store_retries_total"
	LastSuccess   = "silt_last_success_timestamp_seconds"
	LagSeconds    = "silt_stream_lag_seconds"
	LagRecords    = "silt_stream_lag_records"
	RetainedWAL   = "silt_retained_wal_bytes"
)

// The outcomes of a load.
const (
	Loaded = "loaded"
	Empty  = "empty"
	Failed = "failed"
)

// Scope is what a context's work is for. Any part may be empty.
type Scope struct{ Resource, Table, LoadID string }

// Metric is one measurement. See pipeline.Metric.
type Metric struct {
	Name               string
	Resource, Table    string
	Outcome, Operation string
	Value              float64
}

type key struct{}

type state struct {
	Scope
	report func(Metric)
}

func stateOf(ctx context.Context) state {
	s, _ := ctx.Value(key{}).(state)
	return s
}

// With returns a context whose measurements go to report, or nowhere if that is nil.
func With(ctx context.Context, report func(Metric)) context.Context {
	return context.WithValue(ctx, key{}, state{ScopeOf(ctx), report})
}

// In narrows the scope by the parts of inner that are set.
func In(ctx context.Context, inner Scope) context.Context {
	s := stateOf(ctx)
	s.Scope = Scope{cmp.Or(inner.Resource, s.Resource), cmp.Or(inner.Table, s.Table), cmp.Or(inner.LoadID, s.LoadID)}
	return context.WithValue(ctx, key{}, s)
}

// ScopeOf returns the scope of ctx.
func ScopeOf(ctx context.Context) Scope { return stateOf(ctx).Scope }

// Report hands m on, with the scope's resource, and its table unless m has one.
func Report(ctx context.Context, m Metric) {
	if s := stateOf(ctx); s.report != nil {
		m.Resource, m.Table = s.Resource, cmp.Or(m.Table, s.Table)
		s.report(m)
	}
}

// Count adds one to a counter.
func Count(ctx context.Context, name string) { Report(ctx, Metric{Name: name, Value: 1}) }

// Request counts one request to a store.
func Request(ctx context.Context, operation string) {
	Report(ctx, Metric{Name: StoreRequests, Operation: operation, Value: 1})
}

// Wanted reports that someone hears the measurements.
func Wanted(ctx context.Context) bool { return stateOf(ctx).report != nil }

type loggerKey struct{}

// WithLogger has the outcome of each load logged. A program that has not asked for that hears only of warnings.
func WithLogger(ctx context.Context, logger *slog.Logger) context.Context {
	return context.WithValue(ctx, loggerKey{}, logger)
}

// Logger discards its records unless WithLogger has given one.
func Logger(ctx context.Context) *slog.Logger {
	if logger, ok := ctx.Value(loggerKey{}).(*slog.Logger); ok {
		return logger
	}
	return slog.New(slog.DiscardHandler)
}
