package exchange

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/klauspost/compress/s2"

	"github.com/silt/silt/internal/batch/columns"
)

// appendRows encodes the number of rows and that of the longs without nulls. Each of those follows as its name and the
// differences between its values, mostly of one byte. The other columns, if any, end it as an Arrow IPC stream compressed with S2.
func appendRows(dst []byte, b arrow.RecordBatch) ([]byte, error) {
	var longs []string
	for i, col := range b.Columns() {
		if col.DataType().ID() == arrow.INT64 && col.NullN() == 0 {
			longs = append(longs, b.ColumnName(i))
		}
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(b.NumRows())), uint64(len(longs)))
	for _, name := range longs {
		dst = append(binary.AppendUvarint(dst, uint64(len(name))), name...)
		var last int64
		for _, value := range columns.Values[int64](columns.Named(b, name)) {
			dst, last = binary.AppendVarint(dst, value-last), value
		}
	}
	if b = columns.Without(b, longs...); b.NumCols() == 0 {
		return dst, nil
	}
	var others bytes.Buffer
	stream := ipc.NewWriter(&others, ipc.WithSchema(b.Schema()))
	err := cmp.Or(stream.Write(b), stream.Close())
	return append(dst, s2.EncodeSnappy(nil, others.Bytes())...), err
}

var errCut = errors.New("the block is cut short")

func decodeRows(block []byte) (arrow.RecordBatch, error) {
	// No count exceeds the bytes that are left, but for that of rows without longs.
	number := func() uint64 {
		n, size := binary.Uvarint(block)
		block = block[max(size, 0):]
		return n
	}
	rows := number()
	var fields []arrow.Field
	var cols []arrow.Array
	for longs := number(); longs > 0; longs-- {
		size := number()
		if size == 0 || size > uint64(len(block)) || rows > uint64(len(block)) {
			return nil, errCut
		}
		fields, block = append(fields, arrow.Field{Name: string(block[:size]), Type: arrow.PrimitiveTypes.Int64, Nullable: true}), block[size:]
		values := make([]int64, rows)
		var last int64
		for i := range values {
			difference, size := binary.Varint(block)
			if size <= 0 {
				return nil, errCut
			}
			last, block = last+difference, block[size:]
			values[i] = last
		}
		cols = append(cols, columns.Of(arrow.PrimitiveTypes.Int64, values))
	}
	if len(block) > 0 {
		others, err := decodeStream(block)
		if err != nil || uint64(others.NumRows()) != rows {
			return nil, cmp.Or(err, errCut)
		}
		fields, cols = append(fields, others.Schema().Fields()...), append(cols, others.Columns()...)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), cols, int64(rows)), nil
}

func decodeStream(packed []byte) (arrow.RecordBatch, error) {
	stream, err := s2.Decode(nil, packed)
	if err != nil {
		return nil, err
	}
	r, err := ipc.NewReader(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	return r.Read()
}
