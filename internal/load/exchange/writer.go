package exchange

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/storage"
)

// blockBytes bounds the rows that a reader holds of each section.
const blockBytes = 256 << 10

// Writer sorts rows into sections on the local disk, and then uploads them as one file. Close must follow.
type Writer struct {
	memory, held int64
	sections     map[address]*section
	disk         spill.File
	encoded      []byte
	block        []byte
}

type address struct {
	stream string
	reader int64
}

type section struct {
	Section
	waiting []arrow.RecordBatch
	bytes   int64
	blocks  []spill.Extent
}

// NewWriter returns a Writer that holds about memory bytes of rows.
func NewWriter(memory int64) *Writer {
	return &Writer{memory: memory, sections: map[address]*section{}}
}

func (w *Writer) section(stream string, reader int64) *section {
	at := address{stream, reader}
	if w.sections[at] == nil {
		w.sections[at] = new(section)
	}
	return w.sections[at]
}

// Put stores bytes for one reader.
func (w *Writer) Put(stream string, reader int64, data []byte) error {
	return w.appendBlock(w.section(stream, reader), data)
}

// Hash deals rows out among the readers from 0 to below readers. Rows that agree in the named columns go to the same one.
func (w *Writer) Hash(stream string, b arrow.RecordBatch, names []string, readers int) error {
	cols := make([]arrow.Array, len(names))
	for i, name := range names {
		if cols[i] = columns.Named(b, name); cols[i] == nil {
			cols[i] = columns.Nulls(arrow.FixedWidthTypes.Boolean, int(b.NumRows()))
		}
	}
	// A reader hashes the same keys again, with other seeds.
	const seed = 0x73696c74
	encode, rows := columns.KeyEncoder(cols), make([][]int32, readers)
	var key []byte
	for row := range int(b.NumRows()) {
		key = encode(key[:0], row)
		reader, _ := bits.Mul64(xxh3.HashSeed(key, seed), uint64(readers))
		if rows[reader] == nil {
			rows[reader] = make([]int32, 0, int(b.NumRows())/readers*9/8+1)
		}
		rows[reader] = append(rows[reader], int32(row))
	}
	for reader, own := range rows {
		if err := w.Write(stream, int64(reader), b, own); err != nil {
			return err
		}
	}
	return nil
}

// Write adds some rows of b to one reader's section. All rows of a stream have the same columns.
func (w *Writer) Write(stream string, reader int64, b arrow.RecordBatch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	s, b := w.section(stream, reader), columns.TakeBatch(b, rows)
	size := columns.Footprint(b)
	s.waiting, s.bytes, s.Rows, w.held = append(s.waiting, b), s.bytes+size, s.Rows+b.NumRows(), w.held+size
	if s.bytes >= blockBytes {
		return w.flush(s)
	}
	if w.held > w.memory {
		return w.flushAll()
	}
	return nil
}

func (w *Writer) flushAll() error {
	for _, s := range w.sections {
		if err := w.flush(s); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) flush(s *section) error {
	if s.waiting == nil {
		return nil
	}
	b, err := columns.Concat(s.waiting, s.waiting[0].Schema())
	if err != nil {
		return err
	}
	names := make([]string, b.NumCols())
	for i := range names {
		names[i] = b.ColumnName(i)
	}
	slices.Sort(names)
	for _, hash := range columns.Hashes(b, names) {
		s.Digest += hash
	}
	s.waiting, s.bytes, w.held = nil, 0, w.held-s.bytes
	if w.encoded, err = appendRows(w.encoded[:0], b); err != nil {
		return err
	}
	return w.appendBlock(s, w.encoded)
}

func (w *Writer) appendBlock(s *section, content []byte) error {
	w.block = appendBlock(w.block[:0], content)
	at, err := w.disk.Append(w.block)
	s.blocks, s.Length, s.Sum = append(s.blocks, at), s.Length+int64(len(w.block)), s.Sum+binary.LittleEndian.Uint64(w.block[5:])
	return err
}

// Upload stores the file in a table's folder. Without sections there is none, and its name is empty.
func (w *Writer) Upload(ctx context.Context, store storage.Store) (name string, streams Streams, err error) {
	if err := w.flushAll(); err != nil || len(w.sections) == 0 {
		return "", nil, err
	}
	name, streams = tablepath.StagedFolder+uuid.NewString()+extension, Streams{}
	file, err := store.Upload(ctx, name)
	if err != nil {
		return "", nil, err
	}
	defer file.Abort()
	var offset int64
	for _, at := range slices.SortedFunc(maps.Keys(w.sections), func(a, b address) int {
		return cmp.Or(cmp.Compare(a.stream, b.stream), cmp.Compare(a.reader, b.reader))
	}) {
		s := w.sections[at]
		for _, extent := range s.blocks {
			if w.block, err = w.disk.Read(extent, w.block); err != nil {
				return "", nil, err
			}
			if _, err := file.Write(w.block); err != nil {
				return "", nil, err
			}
		}
		if streams[at.stream] == nil {
			streams[at.stream] = map[int64]Section{}
		}
		s.Offset, offset = offset, offset+s.Length
		streams[at.stream][at.reader] = s.Section
	}
	return name, streams, file.Close()
}

// Close frees the local disk.
func (w *Writer) Close() { w.disk.Close() }
