package plan

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/txlog"
)

// filesAtOnce share the memory for reading.
const filesAtOnce = 4

// Rewrite says how a table's files are written again, with the same rows.
type Rewrite struct {
	// From reads the old files, and has the table's old partition columns.
	From txlog.Metadata
	// Convert gives their rows the columns of the plan's metadata. It must be safe for concurrent use.
	Convert func(arrow.RecordBatch) (arrow.RecordBatch, error)
	// Repartitions is set unless each row stays in its partition.
	Repartitions bool
}

// Rewrite adds copies of files to t's commit, and calls done, one call at a time, with those of each file.
// If the rows are repartitioned, all copies come with the last file.
func (p *Plan) Rewrite(ctx context.Context, t *Table, files []txlog.File, how Rewrite, done func(old txlog.File, copies []txlog.File)) error {
	var lock sync.Mutex
	add := func(old txlog.File, w *tablewrite.Files) error {
		copies, err := w.Close()
		lock.Lock()
		defer lock.Unlock()
		t.Written, t.Tx.Adds = append(t.Written, copies...), append(t.Tx.Adds, copies...)
		t.Tx.Metrics[MetricBytes] += TotalSize(copies)
		done(old, copies)
		return err
	}
	if !how.Repartitions || len(files) == 0 {
		return EachFile(ctx, files, func(ctx context.Context, f txlog.File) error {
			w := tablewrite.NewFiles(ctx, t.Store, t.Meta, p.Buffers, max(f.Size+f.Size/4, tablewrite.TargetFileSize(t.Meta)))
			defer w.Abort()
			spelling := tablewrite.SpellingOf(how.From, f)
			err := p.Convert(ctx, t, f, how, func(b arrow.RecordBatch, rowIDs []arrow.Array) error { return w.Write(spelling.Mark(b), rowIDs...) })
			if err != nil {
				return err
			}
			return add(f, w)
		})
	}
	// A writer for each file would leave a small file for each old one in every partition.
	w := tablewrite.NewFiles(ctx, t.Store, t.Meta, p.Buffers, 0)
	defer w.Abort()
	err := EachFile(ctx, files, func(ctx context.Context, f txlog.File) error {
		return p.Convert(ctx, t, f, how, func(b arrow.RecordBatch, rowIDs []arrow.Array) error {
			lock.Lock()
			defer lock.Unlock()
			return w.Write(b, rowIDs...)
		})
	})
	if err != nil {
		return err
	}
	return add(files[len(files)-1], w)
}

// EachFile calls visit for as many files at once as Convert has memory for.
func EachFile(ctx context.Context, files []txlog.File, visit func(context.Context, txlog.File) error) error {
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(filesAtOnce)
	for _, f := range files {
		visits.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(ctx, f)
		})
	}
	return visits.Wait()
}

// Convert passes the converted rows of a file to write, with their row ids if the table keeps those.
func (p *Plan) Convert(ctx context.Context, t *Table, f txlog.File, how Rewrite, write func(arrow.RecordBatch, []arrow.Array) error) error {
	reader := p.ReaderOf(t.Member, how.From)
	reader.Memory /= filesAtOnce
	for b, err := range reader.ReadFile(ctx, f, scan.FileOptions{RowIDs: tablewrite.RowTracking(t.Meta) != nil}) {
		if err != nil {
			return err
		}
		rows, err := how.Convert(columns.Align(b.RecordBatch, how.From.Schema))
		if err != nil {
			return err
		}
		if err := write(rows, b.Columns()[how.From.Schema.NumFields():]); err != nil {
			return err
		}
	}
	return nil
}

// Replace has t's commit put copies in the place of files. Readers of changes pass over it.
func (p *Plan) Replace(ctx context.Context, t *Table, files []txlog.File, how Rewrite) error {
	t.Tx.Removes, t.Tx.NoDataChange, t.Tx.RowIDsPreserved = files, true, true
	err := p.Rewrite(ctx, t, files, how, func(txlog.File, []txlog.File) {})
	t.Tx.Metrics[MetricFiles], t.Tx.Metrics[MetricRemovedFiles] = int64(len(t.Tx.Adds)), int64(len(files))
	return err
}
