package parquetread

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/silt/silt/internal/batch/columns"
)

// randomColumn has runs of nulls and of repeats, and from 1 to many distinct values.
func randomColumn(r *rand.Rand, rows int) (arrow.Field, arrow.Array) {
	types := []arrow.DataType{arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64, arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean}
	field := arrow.Field{Name: "c", Type: types[r.IntN(len(types))], Nullable: r.IntN(4) > 0}
	b, distinct, nulls, stay := array.NewBuilder(memory.DefaultAllocator, field.Type), 1+r.IntN(1<<r.IntN(14)), r.IntN(5), r.IntN(40)
	null, value := false, 0
	for range rows {
		if r.IntN(stay+1) == 0 || stay < 20 {
			null, value = field.Nullable && r.IntN(4) < nulls, r.IntN(distinct)
		}
		if null {
			b.AppendNull()
			continue
		}
		switch b := b.(type) {
		case *array.Int32Builder:
			b.Append(int32(-value))
		case *array.Int64Builder:
			b.Append(int64(value) << 33)
		case *array.Float64Builder:
			b.Append(float64(value) / 3)
		case *array.StringBuilder:
			b.Append(strings.Repeat(string(rune('a'+value%1000)), value%41))
		case *array.BooleanBuilder:
			b.Append(value%2 == 1)
		}
	}
	return field, b.NewArray()
}

func randomFile(t testing.TB, r *rand.Rand, rows int, codec compress.Compression) (arrow.Array, []byte) {
	field, a := randomColumn(r, rows)
	schema := arrow.NewSchema([]arrow.Field{field}, nil)
	properties := parquet.NewWriterProperties(parquet.WithCompression(codec), parquet.WithDictionaryDefault(r.IntN(3) > 0), parquet.WithBatchSize(int64(1+r.IntN(300))),
		parquet.WithDataPageVersion([]parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2}[r.IntN(2)]),
		parquet.WithDataPageSize(16<<r.IntN(12)), parquet.WithDictionaryPageSizeLimit(64<<r.IntN(12)), parquet.WithVersion([]parquet.Version{parquet.V1_0, parquet.V2_LATEST}[r.IntN(2)]))
	var out bytes.Buffer
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, []arrow.Array{a}, int64(rows))})
	if err := pqarrow.WriteTable(table, &out, int64(rows), properties, pqarrow.DefaultWriterProps()); err != nil {
		t.Fatal(err)
	}
	return a, out.Bytes()
}

// readPages reads the only chunk in steps of random size. It returns nil if the chunk is left to the library.
func readPages(f *File, data []byte, r *rand.Rand) (whole arrow.Array, err error) {
	at := f.chunkSpan(0, 0)
	p := f.usualPages(data[at.start:at.end], 0, 0)
	if p == nil {
		return nil, nil
	}
	reader, err := p.reader(f.Schema().Field(0).Type)
	var parts []arrow.Array
	for left := int(f.NumRows()); left > 0 && err == nil; {
		var part arrow.Array
		if part, err = reader(1 + r.IntN(left)); err == nil {
			parts, left = append(parts, part), left-part.Len()
		}
	}
	if err != nil {
		return nil, err
	}
	return columns.Join(parts)
}

func TestUsualPagesReadWhatArrowWrites(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 0))
		want, data := randomFile(t, r, 1+r.IntN(1<<r.IntN(14)), []compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Zstd}[seed%3])
		f, err := Open(bytes.NewReader(data), int64(len(data)), "f", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := readPages(f, data, r); err != nil || got == nil || !array.Equal(got, want) {
			t.Fatalf("seed %d: got %v, %v, want %v", seed, got, err, want)
		}
	}
}

// FuzzPages damages a chunk. What both readers then accept, they must read alike.
func FuzzPages(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed, uint16(30+seed), []byte{byte(seed), 3})
	}
	f.Fuzz(func(t *testing.T, seed uint64, at uint16, damage []byte) {
		r := rand.New(rand.NewPCG(seed, 0))
		_, data := randomFile(t, r, 1+r.IntN(200), compress.Codecs.Uncompressed)
		file, err := Open(bytes.NewReader(data), int64(len(data)), "f", 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		span := file.chunkSpan(0, 0)
		copy(data[span.start+int64(at)%(span.end-span.start):span.end], damage)
		got, err := readPages(file, data, r)
		if err != nil || got == nil {
			return
		}
		var want arrow.Array
		if file.guard(func() error {
			decoder, err := file.decoder(file.source, 1024)
			if err != nil {
				return err
			}
			reader, err := decoder.GetColumn(context.Background(), 0)
			if err == nil {
				want, err = decode(reader, file.Schema().Field(0), file.NumRows())
			}
			return err
		}) != nil {
			return
		}
		for row := range got.Len() {
			if !columns.Same(got, row, want, row) {
				t.Fatalf("row %d is %s, and to arrow-go %s", row, got.ValueStr(row), want.ValueStr(row))
			}
		}
	})
}
