// Package stage writes batches as partitioned Parquet files in bounded memory. It commits nothing.
package stage

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/origin"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/format/parquetwrite"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// DefaultFileSize is the size at which a file is closed.
const DefaultFileSize = 128 << 20

const (
	largestRowGroup = 24 << 20
	// largestBatch keeps a joined column of text well within Arrow's 32-bit offsets.
	largestBatch = 256 << 20
	// uploadCost is what an open upload to an object store may hold.
	uploadCost = 16 << 20
)

// Options say where and how files are written.
type Options struct {
	// Store is the table's folder, and Prefix a folder inside it, ending in "/", or empty.
	Store  storage.Store
	Prefix string
	// PartitionBy names the columns that go into folders and not into files.
	PartitionBy []string
	FileSize    int64
	Buffers     *Buffers
	Codec       parquetwrite.Codec
	// PlainVariants is that of parquetwrite.File.
	PlainVariants bool
	// Indexed chooses the leaves that get statistics. With nil, none does.
	Indexed func(position int, path []string) bool
}

// Writer takes batches from one goroutine, and encodes and uploads on others.
// Later batches may add columns. Rows keep their order within a partition.
type Writer struct {
	opts     Options
	out      *output
	splitter *partition.Splitter
	// all has every column seen so far, and stored those that go into files.
	all, stored *arrow.Schema
	lastSeen    *arrow.Schema
	// unsplit gathers rows until each partition is likely to get a useful number of them.
	unsplit   buffer
	parts     []*part
	streaming int
	spilled   spill.File
	// bundles is nil until rows come too thinly spread to be kept by partition.
	bundles map[int][]spill.Batch
	closing bool
	held    int64
}

type buffer struct {
	batches     []arrow.RecordBatch
	rows, bytes int64
	// values is what the rows would take as one batch, less its overhead.
	values int64
}

func (b *buffer) add(batch arrow.RecordBatch, size int64) int64 {
	b.batches, b.rows, b.bytes = append(b.batches, batch), b.rows+batch.NumRows(), b.bytes+size
	b.values += columns.Size(batch) - columns.Overhead(len(batch.Columns()))
	return size
}

// size is what b counts for. Rows with partitions may be joined, which gives each empty column nulls of its own.
func (w *Writer) size(b arrow.RecordBatch) int64 {
	if len(w.opts.PartitionBy) == 0 {
		return columns.Footprint(b)
	}
	return columns.Size(b)
}

// shrink joins a partition's batches if that frees a good part of their room. Without it, rows of
// thousands of columns, or of one table among hundreds, would get a row group for every few of them.
func (w *Writer) shrink(p *part) (shrunk bool, err error) {
	if len(p.batches) < 2 || p.copyEnd > 0 || p.values+columns.Overhead(w.stored.NumFields()) > p.bytes*3/4 {
		return false, nil
	}
	b, err := columns.Concat(p.batches, w.stored)
	if err != nil {
		return false, err
	}
	w.hold(-p.bytes)
	p.buffer = buffer{}
	w.hold(p.add(b, w.size(b)))
	return true, nil
}

// part is one partition. It either streams to a file, or waits on the local disk until the end.
type part struct {
	buffer
	sink      sink
	streaming bool
	// copyEnd is the size in rows of the stored row group that the buffer starts with, or 0.
	copyEnd int64
	onDisk  []spill.Batch
}

// New returns a Writer. Either Close or Abort must follow.
func New(ctx context.Context, opts Options) *Writer {
	if opts.FileSize <= 0 {
		opts.FileSize = DefaultFileSize
	}
	w := &Writer{
		opts: opts, out: newOutput(ctx, opts), splitter: partition.NewSplitter(append(slices.Clone(opts.PartitionBy), SpellingColumn)),
		all: arrow.NewSchema(nil, nil),
	}
	opts.Buffers.writers.Add(1)
	return w
}

// groupSize is the size at which a row group is full.
func (w *Writer) groupSize() int64 {
	return max(1, min(largestRowGroup, w.opts.Buffers.rows.Bytes()/2, w.opts.FileSize/2))
}

// Write adds the rows of b.
func (w *Writer) Write(b arrow.RecordBatch) error {
	if b.NumRows() == 0 {
		return nil
	}
	w.learnColumns(b.Schema())
	if len(w.opts.PartitionBy) == 0 {
		if err := w.route(0, b); err != nil {
			return err
		}
		return w.relieve()
	}
	// The first rows do not tell how many partitions there are, so they are taken to be a few hundred.
	const usefulRows, firstGuess = 1024, 256
	expected := cmp.Or(len(w.parts), firstGuess)
	w.hold(w.unsplit.add(b, w.size(b)))
	if w.unsplit.rows < usefulRows*int64(expected) && w.unsplit.bytes < min(w.opts.Buffers.perWriter()/2, largestBatch) {
		return nil
	}
	if err := w.split(); err != nil {
		return err
	}
	return w.relieve()
}

func (w *Writer) learnColumns(s *arrow.Schema) {
	if s == w.lastSeen {
		return
	}
	w.lastSeen = s
	fields := w.all.Fields()
	for _, f := range s.Fields() {
		if !w.all.HasField(f.Name) {
			fields = append(fields, f)
		}
	}
	if len(fields) > w.all.NumFields() {
		w.all = arrow.NewSchema(fields, nil)
		w.stored = arrow.NewSchema(slices.DeleteFunc(slices.Clone(fields), func(f arrow.Field) bool {
			return f.Name == SpellingColumn || slices.Contains(w.opts.PartitionBy, f.Name)
		}), nil)
	}
}

func (w *Writer) hold(bytes int64) {
	w.held += bytes
	w.opts.Buffers.held.Add(bytes)
}

func (w *Writer) split() error {
	if w.unsplit.rows == 0 {
		return nil
	}
	b, err := columns.Concat(w.unsplit.batches, w.all)
	if err != nil {
		return err
	}
	w.hold(-w.unsplit.bytes)
	w.unsplit = buffer{}
	groups, err := w.splitter.Split(b)
	if err != nil {
		return err
	}
	if !w.closing && (w.bundles != nil || thinlySpread(groups, b.NumRows())) {
		return w.bundle(b, groups)
	}
	for id, rows := range scatter(columns.Align(b, w.stored), groups) {
		if err := w.route(id, rows); err != nil {
			return err
		}
		// Many small pieces take more room than the batch that they came from.
		if p := w.parts[id]; !p.streaming && (w.held > w.opts.Buffers.perWriter() || p.bytes > largestBatch) {
			if err := w.evict(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) part(id int) *part {
	for len(w.parts) <= id {
		p := new(part)
		if len(w.opts.PartitionBy) > 0 {
			p.sink.values = w.partitionValues(len(w.parts))
		}
		w.parts = append(w.parts, p)
	}
	return w.parts[id]
}

func (w *Writer) route(id int, b arrow.RecordBatch) error {
	p := w.part(id)
	if !p.streaming && !w.mayStream(p) {
		w.hold(p.add(b, w.size(b)))
		return nil
	}
	return w.fill(p, b)
}

// fill adds b to a partition that may stream, and sends off each row group that is full.
func (w *Writer) fill(p *part, b arrow.RecordBatch) error {
	if kept, err := w.keepGroup(p, b); kept || err != nil {
		return err
	}
	rows := b.NumRows()
	step := max(1, rows*w.groupSize()/max(1, min(w.size(b), columns.Size(b)-columns.Overhead(len(b.Columns())))))
	for from := int64(0); from < rows; from += step {
		// Sending only when more rows follow lets the last group close its file.
		if p.bytes >= w.groupSize() {
			if err := w.makeRoom(p, w.groupSize()); err != nil {
				return err
			}
		}
		piece := b
		if step < rows {
			piece = b.NewSlice(from, min(from+step, rows))
		}
		w.hold(p.add(piece, w.size(piece)))
	}
	return nil
}

// makeRoom sends a partition's rows off, unless joining them brings them below limit.
func (w *Writer) makeRoom(p *part, limit int64) error {
	if shrunk, err := w.shrink(p); err != nil || shrunk && p.bytes < limit {
		return err
	}
	return w.send(p, false)
}

// keepGroup gathers the rows of a stored row group into one of their own, so that its chunks can be copied.
func (w *Writer) keepGroup(p *part, b arrow.RecordBatch) (kept bool, err error) {
	piece, stored := origin.Of(b)
	copied := p.copyEnd > 0 && p.rows == p.copyEnd
	starts := stored > 0 && piece.From == 0 && stored <= w.opts.FileSize/2
	if p.rows > 0 && (starts || copied) {
		if err := w.send(p, false); err != nil {
			return false, err
		}
	}
	if starts {
		p.copyEnd = piece.Rows
		p.bytes += stored
		w.hold(stored)
	} else if stored == 0 || piece.From != p.rows || piece.Rows != p.copyEnd {
		p.copyEnd = 0
		return false, nil
	}
	w.hold(p.add(b, w.size(b)))
	return true, nil
}

func (w *Writer) mayStream(p *part) bool {
	return len(p.onDisk) == 0 && int64(w.streaming) < max(1, w.opts.Buffers.perWriter()/uploadCost)
}

func (w *Writer) send(p *part, last bool) error {
	if !p.streaming {
		p.streaming = true
		w.streaming++
	}
	group := p.buffer
	p.buffer, p.copyEnd = buffer{}, 0
	w.hold(-group.bytes)
	return w.out.send(&p.sink, w.stored, group, last)
}

// relieve empties the largest buffers once the writers that share the budget hold too much.
func (w *Writer) relieve() error {
	allowed := w.opts.Buffers.perWriter()
	if w.opts.Buffers.held.Load() <= w.opts.Buffers.rows.Bytes() || w.held <= allowed {
		return nil
	}
	largest := slices.SortedFunc(slices.Values(w.parts), func(a, b *part) int { return int(b.bytes - a.bytes) })
	for _, p := range largest {
		if w.held <= allowed/2 || p.rows == 0 {
			break
		}
		if err := w.evict(p); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) evict(p *part) error {
	if len(w.opts.PartitionBy) == 0 || p.streaming || p.bytes >= w.groupSize()/8 && w.mayStream(p) {
		return w.makeRoom(p, w.opts.Buffers.perWriter()/int64(len(w.parts)))
	}
	b, err := columns.Concat(p.batches, w.stored)
	if err != nil {
		return err
	}
	onDisk, err := w.spilled.AppendBatch(b)
	w.hold(-p.bytes)
	p.buffer, p.onDisk = buffer{}, append(p.onDisk, onDisk)
	return err
}

// Close finishes every file and returns them, in order within each partition.
// After an error, no file is left behind.
func (w *Writer) Close() ([]txlog.File, error) {
	if err := w.finishAll(); err != nil {
		w.Abort()
		return nil, err
	}
	var files []txlog.File
	for _, p := range w.parts {
		files = append(files, p.sink.files...)
	}
	w.release()
	return files, nil
}

func (w *Writer) finishAll() error {
	// A small load needs no disk, however thinly it is spread.
	const fewRows = 8 << 10
	w.closing = w.bundles == nil && w.unsplit.rows < fewRows
	if err := w.split(); err != nil {
		return err
	}
	w.closing = true
	for id, p := range w.parts {
		if id%bundleSize == 0 {
			if err := w.unbundle(id / bundleSize); err != nil {
				return err
			}
		}
		if err := w.finish(p); err != nil {
			return err
		}
	}
	return w.out.wait()
}

func (w *Writer) finish(p *part) error {
	newest := p.buffer
	if len(p.onDisk) > 0 || !p.streaming && newest.bytes > w.groupSize() {
		p.buffer = buffer{}
		w.hold(-newest.bytes)
		for _, onDisk := range p.onDisk {
			b, err := w.spilled.ReadBatch(onDisk)
			if err != nil {
				return err
			}
			if err := w.fill(p, b); err != nil {
				return err
			}
		}
		for _, b := range newest.batches {
			if err := w.fill(p, b); err != nil {
				return err
			}
		}
	}
	return w.send(p, true)
}

// Abort stops the work and deletes what was written. It does nothing after Close.
func (w *Writer) Abort() {
	if w.out == nil {
		return
	}
	w.out.cancel(context.Canceled)
	_ = w.out.wait()
	var files []txlog.File
	for _, p := range w.parts {
		p.sink.abort()
		files = append(files, p.sink.files...)
	}
	Discard(w.out.ctx, w.opts.Store, files)
	w.release()
}

func (w *Writer) release() {
	w.out.cancel(context.Canceled)
	w.spilled.Close()
	w.hold(-w.held)
	w.opts.Buffers.writers.Add(-1)
	w.out, w.parts, w.unsplit = nil, nil, buffer{}
}
