package parquetread

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/silt/silt/internal/batch/cast"
)

func TestOldLists(t *testing.T) {
	optional, repeated, required := parquet.Repetitions.Optional, parquet.Repetitions.Repeated, parquet.Repetitions.Required
	group := func(name string, r parquet.Repetition, kind schema.ConvertedType, fields ...schema.Node) schema.Node {
		return schema.Must(schema.NewGroupNodeConverted(name, r, fields, kind, -1))
	}
	number := func(name string, r parquet.Repetition) schema.Node { return schema.NewInt32Node(name, r, -1) }
	kinds := schema.ConvertedTypes
	for want, column := range map[string]schema.Node{
		`[1,2]`:             group("a", optional, kinds.List, number("array", repeated)),
		`[[1,2]]`:           group("a", optional, kinds.List, group("array", repeated, kinds.List, number("array", repeated))),
		`[[[1,2]]]`:         group("a", optional, kinds.List, group("a_tuple", repeated, kinds.List, group("array", repeated, kinds.List, number("array", repeated)))),
		`[{"x":1},{"x":2}]`: group("a", optional, kinds.List, group("array", repeated, kinds.None, number("x", required))),
		`{"1":1,"2":2}`:     group("a", optional, kinds.MapKeyValue, group("map", repeated, kinds.None, number("k", required), number("v", required))),
		`[{"1":1,"2":2}]`: group("a", optional, kinds.List,
			group("array", repeated, kinds.Map, group("map", repeated, kinds.MapKeyValue, number("k", required), number("v", required)))),
	} {
		var out bytes.Buffer
		w := file.NewParquetWriter(&out, group("root", required, kinds.None, column).(*schema.GroupNode))
		rows, err := w.AppendRowGroupChecked()
		if err != nil {
			t.Fatal(err)
		}
		for i := range w.Schema.NumColumns() {
			chunk, _ := rows.NextColumn()
			defined, depth := w.Schema.Column(i).MaxDefinitionLevel(), w.Schema.Column(i).MaxRepetitionLevel()
			if _, err := chunk.(*file.Int32ColumnChunkWriter).WriteBatch([]int32{1, 2}, []int16{defined, defined}, []int16{0, depth}); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		f, err := Open(bytes.NewReader(out.Bytes()), int64(out.Len()), want, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		for b, err := range f.Batches(t.Context(), Options{}) {
			if err != nil {
				t.Fatal(err)
			}
			got = cast.ValueAt(b.Column(0), 0).AppendJSON(got)
		}
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzOldLZ4(f *testing.F) {
	f.Add([]byte("abcabcabcabcabcabcabcabc"))
	codec, _ := compress.GetCodec(compress.Codecs.Lz4)
	f.Fuzz(func(t *testing.T, page []byte) {
		decodeHadoop(make([]byte, 64), page)
		block := codec.Encode(nil, page)
		frame := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(page))), uint32(len(block))), block...)
		for _, stored := range [][]byte{block, frame} {
			if got, err := compress.Decode(codec, make([]byte, len(page)), stored); len(page) > 0 && (err != nil || !bytes.Equal(got, page)) {
				t.Fatalf("got %q, %v", got, err)
			}
		}
	})
}

func FuzzStoredSchema(f *testing.F) {
	var stored bytes.Buffer
	_ = ipc.NewWriter(&stored, ipc.WithSchema(arrow.NewSchema([]arrow.Field{{Name: "l", Type: arrow.ListOf(arrow.FixedWidthTypes.Duration_us)}}, nil))).Close()
	fields := []pqarrow.SchemaField{{Children: []pqarrow.SchemaField{{Field: &arrow.Field{Type: arrow.PrimitiveTypes.Int64}}}}}
	f.Add(stored.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		units := findDurations(new(base64.StdEncoding.EncodeToString(data)), fields)
		if units[0] > arrow.Nanosecond || bytes.Equal(data, stored.Bytes()) && units[0] != arrow.Microsecond {
			t.Fatalf("got %v", units)
		}
	})
}
