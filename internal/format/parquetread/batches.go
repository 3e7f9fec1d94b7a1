package parquetread

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"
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
	// Without names fields to leave out of the columns that are structs. Each must keep at least one.
	Without []string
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
	// chosen describes each of columns, less the fields that are left out.
	chosen  []pqarrow.SchemaField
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
		chosen := f.fields[c]
		if fields[i] = f.schema.Field(c); len(o.Without) > 0 && fields[i].Type.ID() == arrow.STRUCT {
			unwanted := func(f arrow.Field) bool { return slices.Contains(o.Without, f.Name) }
			own := *chosen.Field
			own.Type = arrow.StructOf(slices.DeleteFunc(own.Type.(*arrow.StructType).Fields(), unwanted)...)
			fields[i].Type = arrow.StructOf(slices.DeleteFunc(fields[i].Type.(*arrow.StructType).Fields(), unwanted)...)
			chosen.Field = &own
			chosen.Children = slices.DeleteFunc(slices.Clone(chosen.Children), func(child pqarrow.SchemaField) bool { return unwanted(*child.Field) })
		}
		r.chosen, r.leaves = append(r.chosen, chosen), append(r.leaves, leaves(&chosen)...)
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
	g := &groupReader{read: r, group: group, source: source, copies: r.origins != nil && r.origins(group) && source.spans != nil && worthCopying(r.GroupRows(group), stored)}
	g.decoder = sync.OnceValues(func() (*pqarrow.FileReader, error) { return r.decoder(source, buffer) })
	readers := make([]columnReader, len(r.columns))
	for i := range readers {
		if readers[i], err = g.column(ctx, i); err != nil {
			return nil, source, fmt.Errorf("column %q: %w", r.schema.Field(i).Name, err)
		}
	}
	return readers, source, nil
}

// groupReader opens the columns of one row group.
type groupReader struct {
	*read
	group   int
	source  prefetched
	copies  bool
	decoder func() (*pqarrow.FileReader, error)
}

func (g *groupReader) column(ctx context.Context, i int) (reader columnReader, err error) {
	field, t := &g.chosen[i], g.schema.Field(i).Type
	leaf, legacy := field.ColIndex, g.hasLegacy(field)
	flat := field.IsLeaf() && isFlat(g.footer.Schema.Column(leaf).PhysicalType(), t)
	var usual *pages
	if flat || t.ID() == arrow.BOOL {
		usual = g.usualPages(g.source.held(g.chunkSpan(g.group, leaf)), g.group, leaf)
	}
	if usual != nil {
		reader, err = usual.reader(t)
	} else {
		reader, err = g.byLibrary(ctx, i, flat)
	}
	switch {
	case err != nil:
		return nil, err
	case legacy:
		// Its chunk is never copied, since the new file has no mark.
		reader = g.rebasing(reader, field)
	case flat && g.copies:
		reader = g.noteOrigins(reader, g.source, g.group, leaf)
	}
	if !flat && len(g.variants) > 0 {
		reader = unshredding(reader, t)
	}
	return reader, nil
}

func (g *groupReader) byLibrary(ctx context.Context, i int, flat bool) (columnReader, error) {
	decoder, err := g.decoder()
	if err != nil {
		return nil, err
	}
	field := &g.chosen[i]
	for _, leaf := range leaves(field) {
		if err := checkSums(g.source.held(g.chunkSpan(g.group, leaf))); err != nil {
			return nil, err
		}
	}
	if flat {
		chunk, err := decoder.ParquetReader().RowGroup(g.group).Column(field.ColIndex)
		if err != nil {
			return nil, err
		}
		return flatReader(chunk, g.schema.Field(i).Type), nil
	}
	wanted := map[int]bool{}
	for _, leaf := range leaves(field) {
		wanted[leaf] = true
	}
	// arrow-go reads a map whether or not its leaves are wanted.
	decoder.Manifest.Fields[g.columns[i]] = *field
	reader, err := decoder.GetFieldReader(ctx, g.columns[i], wanted, []int{g.group})
	parts := g.presentField(field)
	return func(rows int) (arrow.Array, error) { return decode(reader, parts, int64(rows)) }, err
}

func (r *read) next(readers []columnReader, rows int64) (batch arrow.RecordBatch, err error) {
	arrays := make([]arrow.Array, len(readers))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, reader := range readers {
		decode := func() error {
			return r.guard(func() (err error) {
				if arrays[i], err = reader(int(rows)); err != nil {
					return fmt.Errorf("column %q: %w", r.schema.Field(i).Name, err)
				}
				return nil
			})
		}
		// A few rows take less time than a goroutine does to start.
		if rows >= probeRows {
			workers.Go(decode)
		} else if err := decode(); err != nil {
			return nil, err
		}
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
