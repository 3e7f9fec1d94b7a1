// Package staging writes a load's rows to data files, reads staged rows back, and checks that their files still exist.
package staging

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/sorter"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// FileWriter shapes a load's rows for a table and writes them to its data files.
type FileWriter struct {
	FileOptions
	table  *family.Member
	memory budget.Allowance
	Shaper *tablewrite.Shaper
	files  *tablewrite.Files
	// sorted holds the rows of a load with cluster_by until its end.
	sorted *sorter.Sorter
	used   bool
}

// FileOptions say how a FileWriter treats its rows.
type FileOptions struct {
	// Fresh is as StartingMetadata returned it, and Variants as in journal.Record.
	Fresh, Variants bool
	// Partial is set for one task's rows, which need not have the partition and cluster columns.
	Partial   bool
	ClusterBy []string
	Buffers   *stage.Buffers
}

// NewFileWriter returns a writer for m. Close or Abort must follow.
func NewFileWriter(f *family.Family, m *family.Member, part journal.Table, meta txlog.Metadata, opts FileOptions) (*FileWriter, error) {
	var transforms []partition.Spec
	if opts.Fresh {
		for _, text := range part.Transforms {
			spec, err := partition.ParseSpec(text)
			if err != nil {
				return nil, err
			}
			transforms = append(transforms, spec)
		}
	}
	if m != f.Root {
		opts.ClusterBy = nil
	}
	shaper, err := tablewrite.NewShaper(meta, opts.Fresh, opts.Variants, transforms)
	return &FileWriter{FileOptions: opts, table: m, memory: f.Memory, Shaper: shaper}, err
}

// Write fits rows to the table, and writes them.
func (w *FileWriter) Write(ctx context.Context, b arrow.RecordBatch) error {
	shaped, err := w.Shaper.Shape(b, nil)
	if err != nil {
		return err
	}
	return w.WriteShaped(ctx, shaped)
}

// WriteShaped takes rows that fit the table already.
func (w *FileWriter) WriteShaped(ctx context.Context, b arrow.RecordBatch, rowIDs ...arrow.Array) error {
	w.used = true
	if len(w.ClusterBy) > 0 {
		return w.hold(b, rowIDs)
	}
	return w.writeFiles(ctx, b, rowIDs)
}

func (w *FileWriter) writeFiles(ctx context.Context, b arrow.RecordBatch, rowIDs []arrow.Array) error {
	meta := w.Shaper.Layout()
	if w.files == nil {
		w.files = tablewrite.NewFiles(ctx, w.table.Store, meta, w.Buffers, 0)
	}
	w.files.Grow(meta)
	return w.files.Write(b, rowIDs...)
}

// Used reports that rows have been written.
func (w *FileWriter) Used() bool { return w.used }

// Close finishes the files and returns them.
func (w *FileWriter) Close(ctx context.Context) ([]txlog.File, error) {
	if !w.used {
		return nil, nil
	}
	if !w.Partial {
		if err := w.CheckColumns(); err != nil {
			return nil, err
		}
	}
	return w.Cut(ctx)
}

// Cut finishes the files so far and returns them. More rows may follow.
func (w *FileWriter) Cut(ctx context.Context) ([]txlog.File, error) {
	if w.sorted != nil {
		if err := w.writeSorted(ctx); err != nil {
			return nil, err
		}
	}
	files := w.files
	if w.sorted, w.files = nil, nil; files == nil {
		return nil, nil
	}
	return files.Close()
}

// CheckColumns makes sure that the table has the columns to partition and cluster by.
func (w *FileWriter) CheckColumns() error {
	if err := w.Shaper.CheckPartitions(); err != nil {
		return err
	}
	for _, name := range w.ClusterBy {
		if _, t, found := columns.FindPath(w.Shaper.Layout().Schema, name); !found {
			return fault.Configf("cluster_by: neither the table nor the load has a column %q", name)
		} else if columns.IsVariant(t) {
			return fault.Configf("cluster_by: %s is a variant, which has no order; name another column", name)
		}
	}
	return nil
}

// Abort deletes the files, unless Close has returned them.
func (w *FileWriter) Abort() {
	if w.sorted != nil {
		w.sorted.Close()
	}
	if w.files != nil {
		w.files.Abort()
	}
}
