package commit

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/txlog"
)

// filesAtOnce share the memory for reading.
const filesAtOnce = 4

// rewriteRest writes, in the wider types of t.Meta, the files that the commit would leave in the table.
// Their rows are the same, so readers of changes pass over them.
func rewriteRest(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	tx := &t.Tx
	removed := map[string]bool{}
	for _, f := range tx.Removes {
		removed[f.Name()] = true
	}
	// A file that gets a deletion vector is removed and added again.
	var old []txlog.File
	tx.Adds = slices.DeleteFunc(tx.Adds, func(f txlog.File) bool {
		if removed[f.Name()] {
			old = append(old, f)
		}
		return removed[f.Name()]
	})
	if marked := int64(len(old)); marked > 0 {
		tx.Metrics[plan.MetricFiles] += marked
		tx.Metrics[plan.MetricRemovedFiles] += marked
		tx.Metrics[plan.MetricVectors] = 0
	}
	tx.RowIDsPreserved = tx.RowIDsPreserved || len(removed) == 0
	tx.Reads, tx.Rearranged = func(txlog.File) bool { return true }, map[string]bool{}
	for f, err := range t.Snap.Files(ctx) {
		if err != nil {
			return err
		}
		if !removed[f.Name()] {
			old, tx.Removes, tx.Rearranged[f.Path] = append(old, f), append(tx.Removes, f), true
		}
	}
	var lock sync.Mutex
	rewrites, ctx := errgroup.WithContext(ctx)
	rewrites.SetLimit(filesAtOnce)
	for _, f := range old {
		rewrites.Go(func() error {
			copies, err := rewriteFile(ctx, p, t, f)
			lock.Lock()
			defer lock.Unlock()
			t.Written, tx.Adds = append(t.Written, copies...), append(tx.Adds, copies...)
			tx.Metrics[plan.MetricBytes] += plan.TotalSize(copies)
			for _, c := range copies {
				tx.Rearranged[c.Path] = !removed[f.Name()]
			}
			return err
		})
	}
	return rewrites.Wait()
}

func rewriteFile(ctx context.Context, p *plan.Plan, t *plan.Table, f txlog.File) ([]txlog.File, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	verify := func(arrow.RecordBatch) error { return nil }
	if t.Rechecks {
		var err error
		if verify, err = tablewrite.Verifier(t.Meta); err != nil {
			return nil, err
		}
	}
	files := tablewrite.NewFiles(ctx, t.Store, t.Meta, p.Buffers, max(f.Size+f.Size/4, tablewrite.TargetFileSize(t.Meta)))
	defer files.Abort()
	reader, spelling := p.ReaderOf(t.Member, t.Meta), tablewrite.SpellingOf(t.Meta, f)
	reader.Memory /= filesAtOnce
	for b, err := range reader.ReadFile(ctx, f, scan.FileOptions{RowIDs: tablewrite.RowTracking(t.Meta) != nil}) {
		if err != nil {
			return nil, err
		}
		rows := columns.Align(b.RecordBatch, t.Meta.Schema)
		if err := verify(rows); err != nil {
			return nil, fmt.Errorf("a column must widen, and then the table's own rows break its rules: %w; load everything again with --refresh", err)
		}
		if err := files.Write(spelling.Mark(rows), b.Columns()[rows.NumCols():]...); err != nil {
			return nil, err
		}
	}
	return files.Close()
}
