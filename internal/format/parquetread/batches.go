package parquetread

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/batch/columns"
)

const (
	// DefaultMemory is the budget of a read that names none.
	DefaultMemory = 128 << 20
	maxBatchRows  = 64 << 10
	maxBatchBytes = 8 << 20
	// probeRows is the size of the first batch: a dictionary hides how large the rows are.
	probeRows    = 1024
	batchesAhead = 2
	// groupMemory is the least that is worth giving to one row group in flight.
	groupMemory = 32 << 20
	// columnMemory is what the decoder of one column holds, however small its chunk is.
	columnMemory = 8 << 10
)

// Options select a part of a file.
type Options struct {
	// Columns are indexes into the schema, in the order wanted. Nil is all; an empty list only counts rows.
	Columns []int
	// RowGroups are read in the order given. Nil is all.
	RowGroups []int
	// Memory is roughly what the read may hold at once, beyond one page of each column.
	Memory int64
	// Origins, if set, chooses the row groups whose chunks a writer may copy if their rows reach it untouched.
	Origins func(group int) bool
}

// read is one pass over a file.
type read struct {
	*File
	columns []int
	leaves  []int
	schema  *arrow.Schema
	origins func(group int) bool
	memory  int64 // for each row group in flight
	// rowBytes is the decoded size of a row in the latest batch, which sizes the next.
	rowBytes atomic.Int64
}

// Batches decodes the file in order. No batch is empty or spans two row groups.
func (f *File) Batches(ctx context.Context, o Options) iter.Seq2[arrow.RecordBatch, error] {
	if o.Columns == nil {
		o.Columns = upTo(len(f.fields))
	}
	if o.RowGroups == nil {
		o.RowGroups = upTo(f.NumRowGroups())
	}
	if o.Memory <= 0 {
		o.Memory = DefaultMemory
	}
	each := max(groupMemory, columnMemory*int64(len(o.Columns)))
	width := max(1, min(int(o.Memory/each), len(o.RowGroups), max(2, runtime.GOMAXPROCS(0))))
	if o.Origins != nil && slices.ContainsFunc(o.RowGroups, o.Origins) {
		// Only a row group that is fetched whole can be copied, so large ones go fewer at a time.
		if whole := o.Memory / max(1, 2*f.size/int64(f.NumRowGroups())); whole > 0 {
			width = int(min(int64(width), whole))
		}
	}
	r := &read{File: f, columns: o.Columns, origins: o.Origins, memory: o.Memory / int64(width)}
	fields := make([]arrow.Field, len(o.Columns))
	for i, c := range o.Columns {
		fields[i] = f.schema.Field(c)
		r.leaves = append(r.leaves, leaves(&f.fields[c])...)
	}
	r.schema = arrow.NewSchema(fields, nil)
	return ahead.Chain(ctx, slices.Values(o.RowGroups), width, batchesAhead, r.group)
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func (r *read) group(ctx context.Context, group int) iter.Seq2[arrow.RecordBatch, error] {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		left := r.GroupRows(group)
		if left == 0 {
			return nil
		}
		var meanRow int64
		var tooLarge bool
		if err := r.guard(func() (err error) {
			meanRow = r.meanRow(group, r.leaves)
			if tooLarge = r.rowLimit > 0 && meanRow > r.rowLimit; r.rowLimit > 0 && !tooLarge {
				tooLarge, err = r.hasLongList(ctx, group, r.leaves)
			}
			return err
		}); err != nil {
			return err
		}
		if tooLarge {
			return r.tooLarge("a row", r.rowLimit)
		}
		var readers []columnReader
		var dictionaryRow int64
		if err := r.guard(func() (err error) {
			var source prefetched
			if readers, source, err = r.openGroup(ctx, group); err != nil {
				return err
			}
			dictionaryRow = r.dictionaryRow(source, group, r.leaves)
			return nil
		}); err != nil {
			return err
		}
		for left > 0 {
			rows := min(left, r.batchRows(meanRow, dictionaryRow))
			batch, err := r.next(readers, rows)
			if err != nil || !yield(batch) {
				return err
			}
			left -= rows
		}
		return nil
	})
}

func (r *read) batchRows(meanRow, dictionaryRow int64) int64 {
	limit, seen := int64(maxBatchRows), r.rowBytes.Load()
	if seen == 0 && len(r.columns) > 0 {
		limit = probeRows
	}
	// A batch of thousands of columns takes much room however few its rows are.
	target := max(min(maxBatchBytes, r.memory/(2*(batchesAhead+2))), columns.Overhead(len(r.columns)))
	if seen > 0 {
		// Long entries may be rare, so once rows have been seen they only bound the worst case.
		dictionaryRow /= 4
	}
	return max(1, min(limit, target/max(seen, meanRow, dictionaryRow, 1)))
}

// openGroup fetches a row group whole if that takes half the budget, and streams its columns otherwise.
func (r *read) openGroup(ctx context.Context, group int) (_ []columnReader, source prefetched, _ error) {
	spans, err := r.spans(group, r.leaves)
	if err != nil {
		return nil, source, err
	}
	var stored int64
	for _, s := range spans {
		stored += s.end - s.start
	}
	source = prefetched{source: r.source}
	const leastBuffer, usualBuffer = 512, 32 << 10
	count := int64(max(1, len(r.leaves)))
	buffer := min(max(stored/count, leastBuffer), usualBuffer)
	// Streaming saves nothing where the buffers would hold it all.
	if stored > max(r.memory/2, usualBuffer*count) {
		buffer = max(usualBuffer, min(requestSize, r.memory/2/count))
	} else if source, err = prefetch(r.source, spans); err != nil {
		return nil, source, err
	}
	decoder, err := r.decoder(source, buffer)
	if err != nil {
		return nil, source, err
	}
	wanted := make(map[int]bool, len(r.leaves))
	for _, leaf := range r.leaves {
		wanted[leaf] = true
	}
	groupReader := decoder.ParquetReader().RowGroup(group)
	readers := make([]columnReader, len(r.columns))
	for i, c := range r.columns {
		field, legacy := r.schema.Field(i), r.hasLegacy(&r.fields[c])
		if leaf := r.fields[c].ColIndex; r.fields[c].IsLeaf() && isFlat(r.footer.Schema.Column(leaf).PhysicalType(), field.Type) {
			chunk, err := groupReader.Column(leaf)
			if err != nil {
				return nil, source, err
			}
			readers[i] = flatReader(chunk, field.Type)
			if legacy {
				// Its chunk is never copied, since the new file has no mark.
				readers[i] = r.rebasing(readers[i], &r.fields[c])
			} else if r.origins != nil && r.origins(group) && source.spans != nil && worthCopying(r.GroupRows(group), stored) {
				readers[i] = r.noteOrigins(readers[i], source, group, leaf)
			}
			continue
		}
		reader, err := decoder.GetFieldReader(ctx, c, wanted, []int{group})
		if err != nil {
			return nil, source, err
		}
		parts := r.presentField(&r.fields[c])
		readers[i] = func(rows int) (arrow.Array, error) { return decode(reader, parts, int64(rows)) }
		if legacy {
			readers[i] = r.rebasing(readers[i], &r.fields[c])
		}
		if len(r.variants) > 0 {
			readers[i] = unshredding(readers[i], field.Type)
		}
	}
	return readers, source, nil
}

func (r *read) next(readers []columnReader, rows int64) (batch arrow.RecordBatch, err error) {
	arrays := make([]arrow.Array, len(readers))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, reader := range readers {
		workers.Go(func() error {
			return r.guard(func() (err error) {
				if arrays[i], err = reader(int(rows)); err != nil {
					return fmt.Errorf("column %q: %w", r.schema.Field(i).Name, err)
				}
				return nil
			})
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	tooLarge := false
	err = r.guard(func() error {
		batch = array.NewRecordBatch(r.schema, arrays, rows)
		size := columns.Size(batch)
		r.rowBytes.Store(max(1, (size-columns.Overhead(len(arrays)))/rows))
		tooLarge = r.hasLargeRow(batch, size)
		return nil
	})
	if tooLarge {
		return nil, r.tooLarge("a row", r.rowLimit)
	}
	return batch, err
}

func decode(reader *pqarrow.ColumnReader, field arrow.Field, rows int64) (arrow.Array, error) {
	chunks, err := reader.NextBatch(rows)
	if err != nil {
		return nil, err
	}
	if int64(chunks.Len()) != rows {
		return nil, errFewerRows
	}
	a := chunks.Chunk(0)
	if len(chunks.Chunks()) > 1 {
		if a, err = array.Concatenate(chunks.Chunks(), memory.DefaultAllocator); err != nil {
			return nil, err
		}
	}
	if !consistent(a) {
		return nil, errors.New("its nested parts disagree on their number of values")
	}
	return array.MakeFromData(present(a.Data(), field.Type)), nil
}

// consistent reports whether each level of a has the values that the one above it points at.
// arrow-go decodes each leaf apart, and does not compare them.
func consistent(a arrow.Array) bool {
	d := a.Data()
	needed := d.Offset() + d.Len()
	if list, ok := a.(array.ListLike); ok {
		var end int64
		if d.Len() > 0 {
			_, end = list.ValueOffsets(d.Len() - 1)
		}
		needed = int(end)
	}
	for _, child := range d.Children() {
		if child.Len() < needed || !consistent(array.MakeFromData(child)) {
			return false
		}
	}
	return true
}
