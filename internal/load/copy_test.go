package load_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/storage"
)

// foreignGroup writes one row group with another writer, whose page headers differ from silt's. It returns the path and the chunks.
func foreignGroup(l laketest.Lake, firstID int64) (path string, chunks [][]byte) {
	const rows = 70_000
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "hash", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "at", Type: arrow.FixedWidthTypes.Timestamp_us, Nullable: true},
	}, nil)
	random, b := rand.New(rand.NewPCG(uint64(firstID), 1)), array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for i := range int64(rows) {
		b.Field(0).(*array.Int64Builder).Append(firstID + i)
		b.Field(1).(*array.StringBuilder).Append(fmt.Sprintf("%016x", random.Uint64()))
		b.Field(2).(*array.TimestampBuilder).Append(arrow.Timestamp(random.Int64N(1 << 50)))
	}
	var out bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDictionaryDefault(false))
	l.Must(pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{b.NewRecordBatch()}), &out, rows, properties, pqarrow.DefaultWriterProps()))
	reader, err := file.NewParquetReader(bytes.NewReader(out.Bytes()))
	l.Must(err)
	for column := range schema.NumFields() {
		chunk, err := reader.MetaData().RowGroup(0).ColumnChunk(column)
		l.Must(err)
		chunks = append(chunks, out.Bytes()[chunk.DataPageOffset():][:chunk.TotalCompressedSize()])
	}
	path = filepath.Join(l.TempDir(), "rows.parquet")
	l.Must(os.WriteFile(path, out.Bytes(), 0o600))
	return path, chunks
}

func wantCopied(l laketest.Lake, step string, chunks [][]byte, want int) {
	l.Helper()
	copied := 0
	for _, f := range l.LiveFiles("t") {
		data, err := storage.ReadAll(l.Context(), l.Bucket, "d/t/"+f.Name())
		l.Must(err)
		for _, chunk := range chunks {
			if bytes.Contains(data, chunk) {
				copied++
			}
		}
	}
	if copied != want {
		l.Errorf("after %s, the table has %d of the source's chunks, not %d", step, copied, want)
	}
}

func TestAppendsCompactionsAndMergesCopyUntouchedChunks(t *testing.T) {
	l := laketest.New(t)
	lowPath, low := foreignGroup(l, 0)
	highPath, high := foreignGroup(l, 1_000_000)
	for _, path := range []string{lowPath, highPath} {
		l.Must(laketest.ErrorOf(l.Run(t.Context(), files.Load("t", []string{path}))))
	}
	wantCopied(l, "the appends", slices.Concat(low, high), 6)

	l.Must(laketest.ErrorOf(l.Table("t").Compact(t.Context())))
	compacted := l.LiveFiles("t")
	if len(compacted) != 1 {
		t.Fatalf("the compaction left %d files", len(compacted))
	}
	wantCopied(l, "the compaction", slices.Concat(low, high), 6)

	l.Load(`{"id":5,"hash":"new"}`, laketest.Upsert("id")...)
	wantCopied(l, "a merge into the other row group", high, 3)
	wantCopied(l, "a merge into their row group", low, 0)
}

func TestScatteredUpdatesCopyTheColumnsThatTheyLeave(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.targetFileSize": "16777216"}`))
	path, chunks := foreignGroup(l, 0)
	l.Must(laketest.ErrorOf(l.Run(t.Context(), files.Load("t", []string{path}))))
	want, changes := l.Rows("t"), []laketest.Row{{"id": -1, "hash": "new"}}
	for i := 0; i < len(want); i += 999 {
		want[i]["hash"] = []any{nil, "", "a longer text than the others"}[i%4%3]
		changes = append(changes, laketest.Row{"id": i, "hash": want[i]["hash"], "at": want[i]["at"]})
	}
	l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromSlice("t", changes), laketest.Upsert("id")...)))
	l.Same("the rows", laketest.Project(l.Rows("t"), "id,hash,at"), laketest.Project(append(want, changes[0]), "id,hash,at"))
	wantCopied(l, "updates of one of three columns", chunks, 2)
	l.WantSound("t")
}
