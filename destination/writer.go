package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/txlog"
)

// Writer writes Arrow batches to a table, with the names as they are given. It keeps the table's snapshot between
// commits, and reads only what is new in the log. It is not safe for concurrent use, but many can write to one table.
type Writer struct {
	table  *Table
	engine *writer.Writer
	// load is nil between a commit and the next batch. Its goroutines run under ctx.
	load   *writer.Load
	ctx    context.Context
	cancel context.CancelFunc
	// err is what has spoilt the open commit.
	err error
	// dropped is why the last commit failed, until a new batch has come.
	dropped           error
	committed, closed bool
}

// WriteResult is what one commit did.
type WriteResult struct {
	// Version is the commit's if Committed is set. Otherwise it is the table's newest, or -1 if there is none
	// or the commit has failed.
	Version   int64 `json:"version"`
	Committed bool  `json:"committed"`
	// Repeated is set when the table had the commit's Txn already.
	Repeated     bool  `json:"repeated"`
	Inserted     int64 `json:"rows_inserted"`
	Updated      int64 `json:"rows_updated"`
	Deleted      int64 `json:"rows_deleted"`
	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`
	BytesWritten int64 `json:"bytes_written"`
	// Warnings tell of details that Delta cannot hold, such as nanoseconds.
	Warnings []string `json:"warnings,omitempty"`
}

var errClosed = fault.Configf("the writer is closed")

// NewWriter returns a Writer that appends, once it has made sure that the table can take that. Close must end it.
// It takes Replace, Merge, MergeKey, HardDelete, PartitionBy, ClusterBy and Properties.
func (t *Table) NewWriter(ctx context.Context, opts ...Option) (*Writer, error) {
	s, err := t.settings("NewWriter", opts, "Replace", "Merge", "MergeKey", "HardDelete", "PartitionBy", "ClusterBy", "Properties")
	if err != nil {
		return nil, err
	}
	if err := t.checkWriteOptions(ctx, s); err != nil {
		return nil, err
	}
	s.write["naming"] = "direct"
	w := &Writer{table: t, engine: writer.New(writer.Config{
		Target: s.target, Pool: budget.NewPool(s.target.Memory.Alone()), Properties: s.properties,
		Hints: func(schema *arrow.Schema) (hints.Hints, error) {
			h, err := hints.Parse(config.NewSection(s.write), cmp.Or(t.Name(), "table"), schema)
			h.Table = t.Name()
			return h, err
		},
	})}
	if err := w.begin(ctx, writer.Options{}); err != nil {
		return nil, err
	}
	w.drop()
	return w, nil
}

// checkWriteOptions refuses an option that would have no effect.
func (t *Table) checkWriteOptions(ctx context.Context, s settings) error {
	switch merges := s.write["strategy"] != nil; {
	case merges && s.replace:
		return fault.Configf("a writer takes Merge or Replace, not both")
	case !merges && (s.write["merge_key"] != nil || s.write["hard_delete"] != nil):
		return fault.Configf("MergeKey and HardDelete need the option Merge")
	case len(s.properties) == 0:
		return nil
	}
	snap, err := t.log.Latest(ctx)
	if errors.Is(err, txlog.ErrNoTable) {
		return nil
	}
	if err != nil {
		return err
	}
	has := snap.Metadata().Configuration
	for name, want := range s.properties {
		if !strings.EqualFold(has[name], want) && !property.AsksProtocol(name) {
			return fault.Configf("the table exists, and its property %s is %q, not %q; leave it out of Properties, or set it with Alter", name, has[name], want)
		}
	}
	return nil
}

// begin opens a load that outlives ctx, since the next call may bring another.
func (w *Writer) begin(ctx context.Context, o writer.Options) (err error) {
	if w.load != nil {
		return nil
	}
	if w.load, err = w.engine.Begin(ctx, o); err != nil {
		return err
	}
	w.ctx, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return nil
}

func (w *Writer) drop() {
	if w.load != nil {
		w.load.Abort(w.ctx)
		w.cancel()
		w.load = nil
	}
}

// Write adds a batch to the next commit. New columns are added to the table, and values are converted to its types
// where nothing is lost. The batch is retained and left to the garbage collector, so use Go's allocator.
//
// Rows are written in the background, so an error may come from a later call. After an error, all since the last commit is
// dropped, and Write returns that error until Commit has reported it.
func (w *Writer) Write(ctx context.Context, batch arrow.RecordBatch) error {
	if w.closed {
		return errClosed
	}
	if w.err == nil {
		w.dropped = nil
		w.err = w.write(ctx, batch)
	}
	if w.err != nil {
		w.drop()
	}
	return w.err
}

func (w *Writer) write(ctx context.Context, batch arrow.RecordBatch) error {
	if batch == nil {
		return fault.Dataf("the batch is nil")
	}
	if err := w.begin(ctx, writer.Options{}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, w.cancel)()
	rows, err := w.load.Rows(w.ctx)
	if err != nil {
		return err
	}
	return cmp.Or(ctx.Err(), rows.AddBatch(ctx, "table "+w.table.Name(), batch, false))
}

// Commit makes the batches since the last commit visible, all at once, and then the writer takes more. It takes Txn.
// With no batch it changes no row, except that the first commit under Replace then empties the table.
//
// After an error the batches are dropped, and the table is unchanged unless the error matches pipeline.ErrCommitUnknown.
// Write them again, which is always safe with Txn: until the next Write, Commit fails.
func (w *Writer) Commit(ctx context.Context, opts ...Option) (WriteResult, error) {
	failed := WriteResult{Version: -1}
	if w.closed {
		return failed, errClosed
	}
	if w.dropped != nil {
		return failed, fmt.Errorf("the batches were dropped when the last commit failed, so write them again: %w", w.dropped)
	}
	hadBatches := w.load != nil || w.err != nil
	result, err := w.commit(ctx, opts)
	if err == nil {
		return result, nil
	}
	if hadBatches {
		w.dropped = err
	}
	return failed, err
}

func (w *Writer) commit(ctx context.Context, opts []Option) (WriteResult, error) {
	defer w.drop()
	spoilt := w.err
	w.err = nil
	s, err := w.table.settings("Commit", opts, "Txn")
	if err := cmp.Or(spoilt, err, checkTxn(s.txn)); err != nil {
		return WriteResult{}, err
	}
	if err := w.begin(ctx, writer.Options{Append: w.committed}); err != nil {
		return WriteResult{}, err
	}
	defer context.AfterFunc(ctx, w.cancel)()
	result, err := w.load.Commit(ctx, s.txn)
	if err != nil {
		return WriteResult{}, err
	}
	w.committed = true
	t := result.Tables[0]
	return WriteResult{
		Version: t.Version, Committed: t.Committed, Repeated: result.Repeated, Inserted: t.Inserted, Updated: t.Updated, Deleted: t.Deleted,
		FilesAdded: t.FilesAdded, FilesRemoved: t.FilesRemoved, BytesWritten: t.Bytes, Warnings: result.Notes(),
	}, nil
}

func checkTxn(txn *journal.Txn) error {
	reserved := []string{journal.AppIDPrefix, journal.AbandonIDPrefix, property.VacuumStarted, property.Purged, cursor.RemovedTxn}
	if txn != nil && (txn.AppID == "" || slices.ContainsFunc(reserved, func(prefix string) bool { return strings.HasPrefix(txn.AppID, prefix) })) {
		return fault.Configf("Txn: %q is empty, or is an application id that silt keeps for itself", txn.AppID)
	}
	return nil
}

// Close drops what has not been committed. It may be called again.
func (w *Writer) Close() error {
	w.closed = true
	w.drop()
	return nil
}
