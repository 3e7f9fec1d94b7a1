// Package writer is the one load sequence: begin, write, commit. Runs, streams, exports, plain files, tasks and
// the public Writer all go through it.
package writer

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/storage"
)

// Config says where a Writer's loads go, and how.
type Config struct {
	// Target needs no Memory: each load joins Pool.
	Target load.Target
	Pool   *budget.Pool
	// Hints returns the settings, with column names as the table has them. table is nil if there is none.
	Hints func(table *arrow.Schema) (hints.Hints, error)
	// Pipeline and Resource name the stored cursor.
	Pipeline, Resource string
	// Listed has each load listed in the dataset's _dlt_loads.
	Listed bool
	// DltResources are the names under which dlt may have kept this resource's cursor.
	DltResources []string
	// Properties are set on the tables that a load creates.
	Properties   map[string]string
	AutoMaintain bool
	// EmptyIsTrue is set for a source that is a table, and so has no rows only if it has none.
	EmptyIsTrue bool
	// Export is nil unless the table is a managed export.
	Export *Export
	// Layout and Placeholders name plain files.
	Layout       string
	Placeholders map[string]string
	// Progress, which may be nil, hears of each run of root rows.
	Progress func(rows int64)
	// Preview is nil unless this is a dry run.
	Preview *Preview
}

// Export is the policy of a managed export.
type Export struct {
	Retention time.Duration
	// Shape returns a digest of the settings that decide which rows and columns there are.
	Shape func(hints.Hints) string
	// Schemas is the folder of the schema files.
	Schemas storage.Store
}

// Writer makes one load after another to a family of tables, and keeps their snapshots in between.
type Writer struct {
	config Config
	last   *load.Load
}

// New returns a Writer. It reads nothing.
func New(c Config) *Writer { return &Writer{config: c} }

// Options are what sets one load apart from the writer's others.
type Options struct {
	// ID is empty for a new one.
	ID string
	// Truncate removes the family's rows in the same commit.
	Truncate bool
	// FromCursor lets a mirror read from its cursor, since its source can list its keys. See Load.Keys.
	FromCursor bool
	// Refresh starts afresh, and Append removes no row, whatever the hints say.
	Refresh, Append bool
	// Mirror makes the table equal to the load, whatever the hints say. The others are as in journal.MergeRules.
	Mirror, Retracts, Declares bool
	// compares is set by BeginDiff.
	compares bool
}

// Begin opens a load, once any that was left half done has been finished. Commit or Abort must end it.
func (w *Writer) Begin(ctx context.Context, o Options) (*Load, error) {
	l, err := w.newLoad(ctx, o)
	if err != nil {
		return nil, err
	}
	ctx = l.Scope(ctx)
	startCounters(ctx)
	slog.DebugContext(ctx, "a load begins")
	if err := l.begin(ctx); err != nil {
		l.Abort(ctx)
		return nil, err
	}
	return l, nil
}

func (w *Writer) open(ctx context.Context, target load.Target) (*load.Load, error) {
	last := w.last
	w.last = nil
	var l *load.Load
	var err error
	if last == nil {
		l, err = load.Open(ctx, target)
	} else {
		l, err = last.Next(ctx, target)
	}
	if err != nil {
		return nil, err
	}
	w.last = l
	return l, nil
}

var lastLoadMicros atomic.Int64

// newLoadID returns Unix seconds with a fraction, as dlt does, and never the same twice in one process.
func newLoadID(ctx context.Context) string {
	micros := clock.Now(ctx).UnixMicro()
	for {
		last := lastLoadMicros.Load()
		// A clock that was set back is believed.
		if micros <= last && last-micros < time.Second.Microseconds() {
			micros = last + 1
		}
		if lastLoadMicros.CompareAndSwap(last, micros) {
			return fmt.Sprintf("%d.%06d", micros/1e6, micros%1e6)
		}
	}
}
