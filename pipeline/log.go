package pipeline

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/silt/silt/internal/base/observe"
)

// log writes a record for each table that a load has changed, and for each note and failure. ids has the load of each table.
func (n news) log(ctx context.Context, logger *slog.Logger, l Load, ids map[string]string) {
	ctx = observe.In(ctx, observe.Scope{LoadID: l.LoadID})
	for i, t := range l.Tables {
		switch {
		case t.Committed && !l.Repeated:
			logger.InfoContext(ctx, "loaded", "table", t.Name, "load_id", cmp.Or(ids[t.Name], l.LoadID), "version", t.Version, "rows_inserted", t.Inserted, "rows_updated", t.Updated,
				"rows_deleted", t.Deleted, "files_added", t.FilesAdded, "bytes_written", t.BytesWritten, "seconds", l.Seconds)
		case i == 0 && n.err == nil:
			logger.InfoContext(ctx, "nothing to change", "table", t.Name, "version", t.Version, "seconds", l.Seconds)
		}
	}
	for _, warning := range l.Warnings {
		logger.WarnContext(ctx, warning)
	}
	switch {
	case l.Interrupted:
		logger.WarnContext(ctx, "the load was interrupted")
	case n.err != nil:
		logger.ErrorContext(ctx, "the load failed", "error", n.err)
	case n.lags != nil:
		logger.DebugContext(ctx, "the source answers", "caught_up", n.succeeded)
	}
}
