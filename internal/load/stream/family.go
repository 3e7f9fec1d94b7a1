package stream

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/source"
)

// positionKey is the value of a family's cursor that holds its positions.
const positionKey = "position"

// mark is the last position of a partition at which a family has taken rows.
type mark struct {
	source.Position
	// Alone says that no other family was in that commit, so that all were complete up to here once it had landed.
	Alone bool `json:"alone,omitempty"`
	// Rejected says that a row has been rejected, so that the table may have an old version of it.
	Rejected bool `json:"rejected,omitempty"`
}

type marks map[string]mark

// family is one table of a stream, with its child tables.
type family struct {
	*Table
	// name is the first by which the source has called it.
	name string
	// has is nil until it has been read. next is what the open load adds to it.
	has, next marks
	// logs takes their place for a Partitioned.
	logs *logs
	// replicated marks a table of a replica, and left one that takes no changes for now.
	replicated, left bool
	// exists is known along with has. partial says that the open load has updates which leave columns as they are.
	exists, partial bool
	// load is nil between a commit and the next row.
	load *writer.Load
	rows *normalize.Normalizer
	// text and values collect rows, which are cheaper to hand over together. Only one of them has any.
	text   []byte
	values []any
}

// checkStreamable refuses the settings that take a load for all there is, which one commit of a stream is not.
func (f *family) checkStreamable() error {
	var setting string
	switch h := f.Hints; {
	case h.Native:
		setting = `table_format = "native"`
	case f.Exported:
		setting = "an export"
	case h.Cursor.Column != "":
		setting = "incremental_key"
	case h.LoadKey != "":
		setting = "load_key"
	case h.Merge.Strategy == merge.SCD2 || len(h.Merge.MergeKey) > 0 && h.Disposition == journal.Merge:
		setting = "scd2 or a merge_key, which would take each commit for a whole set of rows"
	default:
		return nil
	}
	return fault.Configf("table %s: a source with checkpoints does not go with %s; leave that out", f.Hints.Table, setting)
}

// begin opens the family's next load, unless it is open.
func (f *family) begin(ctx context.Context, truncate bool) error {
	if f.load != nil {
		return nil
	}
	l, err := f.Writer.Begin(ctx, writer.Options{Truncate: truncate, Retracts: f.Retracts, Declares: f.replicated})
	if err != nil {
		return err
	}
	if f.load = l; f.logs != nil {
		f.exists = l.Exists()
		return f.checkLogs()
	}
	stored := marks{}
	if _, err := l.Values.Get(positionKey, &stored); err != nil {
		return fmt.Errorf("the stored position of %s is damaged: %w; start over with --refresh", f.Hints.Table, err)
	}
	if f.has != nil && !maps.Equal(stored, f.has) {
		return fault.Conflictf("table %s: another load, or a restore, has moved the stream's position; nothing was lost, so run it again", f.Hints.Table)
	}
	f.has, f.exists = stored, l.Exists()
	return nil
}

// readPosition makes sure that has is known, and leaves no load open for that alone.
func (f *family) readPosition(ctx context.Context) error {
	if f.has != nil {
		return nil
	}
	err := f.begin(ctx, false)
	f.abort(ctx)
	return err
}

func (f *family) start(ctx context.Context, truncate bool) error {
	if f.rows != nil {
		return nil
	}
	if err := f.begin(ctx, truncate); err != nil {
		return err
	}
	var err error
	if f.rows, err = f.load.Rows(ctx); err != nil || f.Schema == nil || f.load.Repeated {
		return err
	}
	return f.rows.AddSchema(ctx, f.origin(), f.Schema)
}

// origin is what messages call the rows' source.
func (f *family) origin() string { return "the rows for " + f.Hints.Table }

func (f *family) stage(ctx context.Context, it item) error {
	if it.kind == truncateItem {
		f.abort(ctx)
	}
	if err := f.start(ctx, it.kind == truncateItem); err != nil || f.load.Repeated {
		return err
	}
	if it.kind != jsonItem && len(f.text) > 0 || it.kind != rowItem && len(f.values) > 0 {
		if err := f.handOver(ctx); err != nil {
			return err
		}
	}
	switch it.kind {
	case rowItem:
		f.values = append(f.values, it.row)
	case jsonItem:
		f.text = append(append(f.text, it.text...), '\n')
	case batchItem:
		f.partial = f.partial || it.batch.Schema().HasField(normalize.ColumnUnchanged)
		return f.rows.AddWithMisfits(ctx, cmp.Or(it.origin, f.origin()), it.batch, it.origin != "", it.misfits)
	}
	return nil
}

// handOver gives the collected rows to the normalizer, which copies them.
func (f *family) handOver(ctx context.Context) error {
	text, values := f.text, f.values
	f.text, f.values = nil, nil
	if len(text) > 0 {
		return f.rows.ReadJSON(ctx, f.origin(), bytes.NewReader(text))
	}
	if len(values) == 0 {
		return nil
	}
	return normalize.Values(ctx, f.rows, f.origin(), func(yield func(any, error) bool) {
		for _, value := range values {
			if !yield(value, nil) {
				return
			}
		}
	})
}

// abort drops the open load, if there is one.
func (f *family) abort(ctx context.Context) {
	if f.load != nil {
		f.load.Abort(ctx)
	}
	f.load, f.rows, f.text, f.values, f.partial = nil, nil, nil, nil, false
}

// commit makes the open load happen. If stored is set, the family's positions go with it.
func (f *family) commit(ctx context.Context, alone, stored bool) (writer.Result, error) {
	defer f.abort(ctx)
	has := maps.Clone(f.has)
	if stored && len(f.next) > 0 {
		for partition, m := range f.next {
			m.Alone, m.Rejected = alone, has[partition].Rejected || f.load.HasBadRows()
			if has[partition] = m; m.Rejected && f.partial {
				return writer.Result{}, fault.Dataf("table %s: an update leaves a column as it is, and may follow one that was rejected", f.Hints.Table)
			}
		}
		if err := f.load.Values.Set(positionKey, has); err != nil {
			return writer.Result{}, err
		}
	}
	result, err := f.load.Commit(ctx, nil)
	if err != nil {
		return result, err
	}
	// Where there is still no table, nothing was stored.
	if result.Tables[0].Version >= 0 {
		f.has = has
	}
	f.next = nil
	return result, nil
}
