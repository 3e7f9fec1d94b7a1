package merging

import (
	"context"
	"encoding/json"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/deletion"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

type pendingVector struct {
	file txlog.File
	dead *roaring64.Bitmap
}

// removeRows takes the matched rows out of their files, several files at a time.
func (w *writer) removeRows(ctx context.Context) error {
	const mostFiles = 8
	reading := budget.NewAccount(w.Memory.For(budget.Rereading))
	removals, groupCtx := errgroup.WithContext(ctx)
	removals.SetLimit(mostFiles)
	for i, f := range w.t.Live {
		hits, ok := w.t.Decision.Hits(i)
		if !ok {
			continue
		}
		// A file takes about four times its size once decoded, up to what its reader may hold.
		weight := min(4*f.Size, reading.Bytes()/2)
		if reading.Borrow(groupCtx, weight) != nil {
			break
		}
		removals.Go(func() error {
			defer reading.Return(weight)
			return w.removeFrom(ctx, f, hits)
		})
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (w *writer) isSmall(f txlog.File) bool { return f.Size < tablewrite.TargetFileSize(w.meta)/16 }

func (w *writer) usesVectors() bool {
	return property.Bool(w.meta.Configuration, property.DeletionVectors)
}

// removeFrom marks the rows in a deletion vector, or copies the file without them. The rest of a small
// file joins the load's rows. A large one keeps a file of its own, and so its range of keys.
func (w *writer) removeFrom(ctx context.Context, f txlog.File, hits merge.Hits) error {
	dead, err := family.DeadRows(ctx, w.ReaderOf(w.t.Member, w.meta), f)
	if err != nil {
		return err
	}
	gone := roaring64.Or(hits.Updated, hits.Deleted)
	dead.Or(gone)
	rows, counted := scan.Rows(f)
	remaining := rows - int64(dead.GetCardinality())
	mark := counted && 2*remaining >= rows && w.usesVectors()
	copyRest := !mark && (!counted || remaining > 0)

	var own *tablewrite.Files
	if copyRest && !w.isSmall(f) {
		own = tablewrite.NewFiles(ctx, w.t.Store, w.meta, w.Buffers, max(f.Size+f.Size/4, tablewrite.TargetFileSize(w.meta)))
		defer own.Abort()
	}
	if copyRest || w.changes != nil || w.t.Marks != nil || w.t.update != nil {
		options := scan.FileOptions{KeepDeleted: true, RowIDs: tablewrite.RowTracking(w.meta) != nil}
		places := own != nil && w.placing != nil && w.placing.rows != nil && w.gainsByPlacing(f, hits)
		if copyRest {
			touched := groupsWith(dead)
			if places {
				touched = groupsWith(roaring64.AndNot(dead, hits.Updated))
			}
			options.Untouched = func(first, rows int64) bool { return !touched(first, rows, scan.Bounds{}) }
		} else {
			options.RowGroup = groupsWith(gone)
		}
		// Two large files are read at once, and share the memory for reading.
		reader := w.ReaderOf(w.t.Member, w.meta)
		reader.Memory /= 2
		spelling := tablewrite.SpellingOf(w.meta, f)
		for b, err := range reader.ReadFile(ctx, f, options) {
			if err != nil {
				return err
			}
			var rest arrow.RecordBatch
			var placed int64
			if places {
				rest, placed, err = w.placing.place(b, hits.Updated, dead)
			} else if copyRest {
				rest = columns.Select(b.RecordBatch, rowsOutside(dead, b))
			}
			if err == nil && copyRest {
				err = w.copyRows(ctx, own, rest, placed, spelling)
			}
			if err != nil {
				return err
			}
			if err := w.noteLeaving(ctx, b, hits, spelling); err != nil {
				return err
			}
		}
	}
	var copies []txlog.File
	if own != nil {
		if copies, err = own.Close(); err != nil {
			return err
		}
	}

	w.lock.Lock()
	defer w.lock.Unlock()
	t := w.t
	t.Written, t.Tx.Adds, t.Tx.Removes = append(t.Written, copies...), append(t.Tx.Adds, copies...), append(t.Tx.Removes, f)
	t.Tx.Metrics[plan.MetricDeleted] += int64(hits.Deleted.GetCardinality())
	if mark {
		w.vectors = append(w.vectors, pendingVector{f, dead})
	}
	return nil
}

// splitRowIDs parts the table's columns from the row tracking columns that follow them.
func (w *writer) splitRowIDs(b arrow.RecordBatch) (arrow.RecordBatch, []arrow.Array) {
	return columns.Align(b, w.meta.Schema), b.Columns()[w.meta.Schema.NumFields():]
}

// copyRows takes the rows that stay in a file, of which some may be updates that have been placed there.
func (w *writer) copyRows(ctx context.Context, own *tablewrite.Files, b arrow.RecordBatch, placed int64, spelling stage.Spelling) error {
	rows, rowIDs := w.splitRowIDs(b)
	rows = spelling.Mark(rows)
	if own != nil {
		if err := own.Write(rows, rowIDs...); err != nil {
			return err
		}
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	w.t.Tx.Metrics[plan.MetricCopied] += b.NumRows() - placed
	if own != nil {
		return nil
	}
	return w.files.WriteShaped(ctx, rows, rowIDs...)
}

// noteLeaving writes the change feed of the rows that leave, and the marked copies that scd2 and exports keep of them.
func (w *writer) noteLeaving(ctx context.Context, b scan.Batch, hits merge.Hits, spelling stage.Spelling) error {
	if w.changes == nil && w.t.Marks == nil && w.t.update == nil {
		return nil
	}
	updated, deleted := rowsInside(hits.Updated, b), rowsInside(hits.Deleted, b)
	rows, _ := w.splitRowIDs(b.RecordBatch)
	rows = spelling.Mark(rows)
	w.lock.Lock()
	defer w.lock.Unlock()
	if err := w.change(rows, updated, "update_preimage"); err != nil {
		return err
	}
	if w.t.update != nil {
		return w.keepMarked(ctx, b, updated, spelling)
	}
	if w.t.Marks == nil {
		return w.change(rows, deleted, "delete")
	}
	if w.scd2() {
		w.t.Tx.Metrics[plan.MetricUpdated] += int64(len(updated))
		return w.keepMarked(ctx, b, updated, spelling)
	}
	if err := w.change(rows, deleted, "update_preimage"); err != nil {
		return err
	}
	return w.keepMarked(ctx, b, deleted, spelling)
}

func (w *writer) keepMarked(ctx context.Context, b scan.Batch, rows []int32, spelling stage.Spelling) error {
	if len(rows) == 0 {
		return nil
	}
	kept, rowIDs := w.splitRowIDs(columns.Select(b.RecordBatch, rows))
	if len(rowIDs) > 0 {
		rowIDs = []arrow.Array{rowIDs[0], columns.Nulls(arrow.PrimitiveTypes.Int64, len(rows))}
	}
	kept, err := w.changed(kept)
	if err != nil {
		return err
	}
	kept = spelling.Mark(kept)
	if err := w.change(kept, columns.Sequence(len(rows)), "update_postimage"); err != nil {
		return err
	}
	return w.files.WriteShaped(ctx, kept, rowIDs...)
}

// changed returns what becomes of rows that leave their file and stay in the table.
func (w *writer) changed(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	if w.t.update == nil {
		return w.files.Shaper.Reshape(w.t.Marks.Leaving(b, w.meta.Schema))
	}
	b, err := w.t.update(b)
	if err != nil {
		return nil, err
	}
	return w.files.Shaper.Reshape(b)
}

func (w *writer) writeVectors(ctx context.Context) error {
	if len(w.vectors) == 0 {
		return nil
	}
	bitmaps := make([]*roaring64.Bitmap, len(w.vectors))
	for i, v := range w.vectors {
		bitmaps[i] = v.dead
	}
	vectors, err := deletion.Write(ctx, w.t.Store, bitmaps)
	if err != nil {
		return err
	}
	if name, err := deletion.Path(vectors[0]); err == nil {
		w.t.Written = append(w.t.Written, txlog.File{Path: name, Size: deletion.FileSize(vectors)})
	}
	for i, v := range w.vectors {
		v.file.DeletionVector = vectors[i]
		if v.file.Stats, err = loosen(v.file.Stats); err != nil {
			return err
		}
		w.t.Tx.Adds = append(w.t.Tx.Adds, v.file)
	}
	return nil
}

// loosen marks statistics as covering rows that are deleted.
func loosen(stats string) (string, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(stats), &fields); err != nil {
		return "", err
	}
	fields["tightBounds"] = json.RawMessage("false")
	loose, err := json.Marshal(fields)
	return string(loose), err
}
