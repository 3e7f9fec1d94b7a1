package parquetread

import (
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/silt/silt/internal/batch/columns"
)

// columnReader decodes the next rows of one top-level column.
type columnReader func(rows int) (arrow.Array, error)

var (
	errFewerRows   = errors.New("it has fewer rows than its row group")
	errTooMuchText = errors.New("one batch of it holds more than 2 GiB of text")
)

// flatReader serves columns whose values need no conversion, in any encoding, without pqarrow's builders
// and their copies. It returns nil for any other.
func flatReader(chunk file.ColumnChunkReader, t arrow.DataType) columnReader {
	optional := chunk.Descriptor().MaxDefinitionLevel() == 1
	switch chunk := chunk.(type) {
	case *file.Int32ColumnChunkReader:
		return fixedReader(chunk.ReadBatch, t, optional)
	case *file.Int64ColumnChunkReader:
		return fixedReader(chunk.ReadBatch, t, optional)
	case *file.Float32ColumnChunkReader:
		return fixedReader(chunk.ReadBatch, t, optional)
	case *file.Float64ColumnChunkReader:
		return fixedReader(chunk.ReadBatch, t, optional)
	case *file.ByteArrayColumnChunkReader:
		return textReader(chunk, t, optional)
	}
	return nil
}

// isFlat reports that flatReader serves a column with this physical and Arrow type.
func isFlat(physical parquet.Type, t arrow.DataType) bool {
	switch t.ID() {
	case arrow.INT32, arrow.DATE32:
		return physical == parquet.Types.Int32
	case arrow.INT64, arrow.TIMESTAMP, arrow.DURATION:
		return physical == parquet.Types.Int64
	case arrow.FLOAT32, arrow.FLOAT64:
		return true
	case arrow.STRING, arrow.BINARY:
		return physical == parquet.Types.ByteArray
	}
	return false
}

type scratch struct {
	levels []int16
	texts  []parquet.ByteArray
	data   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) levelsFor(rows int) []int16 {
	s.levels = slices.Grow(s.levels[:0], rows)
	return s.levels[:rows]
}

func validity(levels []int16, nulls int) *memory.Buffer {
	if nulls == 0 {
		return nil
	}
	bits := make([]byte, (len(levels)+7)/8)
	for i, level := range levels {
		bits[i>>3] |= byte(level&1) << (i & 7)
	}
	return memory.NewBufferBytes(bits)
}

func fixedReader[T int32 | int64 | float32 | float64](
	read func(rows int64, values []T, levels, repetitions []int16) (int64, int, error), t arrow.DataType, optional bool,
) columnReader {
	return func(rows int) (arrow.Array, error) {
		s := scratches.Get().(*scratch)
		defer scratches.Put(s)
		values, levels := make([]T, rows), s.levelsFor(rows)
		total, present, err := read(int64(rows), values, levels, nil)
		if err != nil || total != int64(rows) || !optional && present != rows {
			return nil, errors.Join(err, errFewerRows)
		}
		nulls := rows - present
		// The values come packed, so they move back to their rows, last first.
		for row := rows - 1; row >= present; row-- {
			if levels[row] == 0 {
				values[row] = 0
			} else {
				present--
				values[row] = values[present]
			}
		}
		buffers := []*memory.Buffer{validity(levels, nulls), memory.NewBufferBytes(columns.Raw(values))}
		return array.MakeFromData(array.NewData(t, rows, buffers, nil, nulls, 0)), nil
	}
}

func textReader(chunk *file.ByteArrayColumnChunkReader, t arrow.DataType, optional bool) columnReader {
	// A short step keeps the slices that point into the page in the core's cache.
	const step = 2048
	return func(rows int) (arrow.Array, error) {
		s := scratches.Get().(*scratch)
		defer scratches.Put(s)
		s.texts = slices.Grow(s.texts[:0], step)[:step]
		defer clear(s.texts)
		offsets, levels, data, nulls := make([]int32, rows+1), s.levelsFor(rows), s.data[:0], 0
		for row := 0; row < rows; {
			total, present, err := chunk.ReadBatchInPage(int64(min(step, rows-row)), s.texts, levels[row:], nil)
			if err != nil || total == 0 {
				return nil, errors.Join(err, errFewerRows)
			}
			texts := s.texts[:present]
			for end := row + int(total); row < end; row++ {
				if optional && levels[row] == 0 {
					nulls++
				} else {
					data, texts = append(data, texts[0]...), texts[1:]
				}
				offsets[row+1] = int32(len(data))
			}
			if len(data) > math.MaxInt32 {
				return nil, errTooMuchText
			}
		}
		s.data = data
		buffers := []*memory.Buffer{validity(levels, nulls), memory.NewBufferBytes(columns.Raw(offsets)), memory.NewBufferBytes(slices.Clone(data))}
		return array.MakeFromData(array.NewData(t, rows, buffers, nil, nulls, 0)), nil
	}
}
