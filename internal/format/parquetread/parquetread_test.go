package parquetread

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/storage"
)

type record struct {
	ID   int64
	Text string  `parquet:",dict"`
	List []int32 `parquet:",list"`
}

func encode[T any](t *testing.T, rows []T, options ...parquet.WriterOption) []byte {
	var out bytes.Buffer
	if err := parquet.Write(&out, rows, options...); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func records(n int, text string) []record {
	rows := make([]record, n)
	for i := range rows {
		rows[i] = record{int64(i), text, make([]int32, i%3)}
	}
	return rows
}

// readIDs checks that the rows come in order, and returns their number and the size of the largest batch.
func readIDs(ctx context.Context, r io.ReaderAt, size int, o Options) (rows, largest int64, err error) {
	f, err := Open(r, int64(size), "the.parquet", 0)
	if err != nil {
		return 0, 0, err
	}
	for batch, err := range f.Batches(ctx, o) {
		if err != nil {
			return rows, largest, err
		}
		if ids, ok := columns.Named(batch, "ID").(*array.Int64); !ok || ids.Value(0) != rows {
			return rows, largest, fault.Dataf("the.parquet is out of order")
		}
		rows, largest = rows+batch.NumRows(), max(largest, columns.Size(batch))
	}
	return rows, largest, nil
}

func TestCodecsAndRowGroups(t *testing.T) {
	for _, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Zstd, &parquet.Brotli, &parquet.Lz4Raw} {
		data := encode(t, records(5000, "x"), parquet.Compression(codec), parquet.MaxRowsPerRowGroup(1300))
		if rows, _, err := readIDs(t.Context(), bytes.NewReader(data), len(data), Options{}); rows != 5000 || err != nil {
			t.Errorf("%s: %d rows, %v", codec, rows, err)
		}
	}
}

func TestBatchesFollowTheBudget(t *testing.T) {
	data := encode(t, records(300_000, strings.Repeat("x", 100)), parquet.Compression(&parquet.Uncompressed))
	rows, largest, err := readIDs(t.Context(), bytes.NewReader(data), len(data), Options{Memory: 2 << 20})
	if rows != 300_000 || largest > 1<<19 || err != nil {
		t.Errorf("%d rows, batches of %d bytes, %v", rows, largest, err)
	}
}

func TestInt96BeyondNanoseconds(t *testing.T) {
	type stamped struct {
		At     deprecated.Int96
		Nested struct {
			List []deprecated.Int96 `parquet:",list"`
		}
	}
	want := []time.Time{time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC), time.Date(1, 1, 1, 0, 0, 1, 0, time.UTC)}
	rows := make([]stamped, len(want))
	for i, at := range want {
		midnight := at.Truncate(24 * time.Hour)
		nanos := uint64(at.Sub(midnight))
		rows[i].At = deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(midnight.Unix()/86400 + julianUnixDay)}
		rows[i].Nested.List = []deprecated.Int96{rows[i].At}
	}
	data := encode(t, rows)
	f, err := Open(bytes.NewReader(data), int64(len(data)), "n", 0)
	if err != nil {
		t.Fatal(err)
	}
	for batch, err := range f.Batches(t.Context(), Options{}) {
		if err != nil {
			t.Fatal(err)
		}
		nested := batch.Column(1).(*array.Struct).Field(0).(*array.List).ListValues()
		for i, at := range want {
			if columns.Int(batch.Column(0), i) != at.UnixMicro() || columns.Int(nested, i) != at.UnixMicro() {
				t.Errorf("got %v, want %v", batch, at)
			}
		}
	}
}

func TestDamageIsAnErrorThatNamesTheFile(t *testing.T) {
	sound := encode(t, records(200, "text"), parquet.Compression(&parquet.Snappy))
	pages := len(sound) - 8 - int(binary.LittleEndian.Uint32(sound[len(sound)-8:]))
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 600 {
		data := bytes.Clone(sound)
		switch i % 3 {
		case 0:
			data = data[:random.IntN(len(data))]
		case 1:
			data[random.IntN(pages)] = byte(random.Uint32())
		default:
			data[pages+random.IntN(len(data)-pages)] = byte(random.Uint32())
		}
		rows, _, err := readIDs(t.Context(), bytes.NewReader(data), len(data), Options{})
		if err == nil && rows != 200 || err != nil && (!errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), "the.parquet")) {
			t.Fatalf("case %d: %d rows, %v", i, rows, err)
		}
	}
}

type countingStore struct {
	storage.Store
	gets   atomic.Int64
	failAt int64
}

var errStore = errors.New("the store failed")

func (s *countingStore) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if s.gets.Add(1) == s.failAt {
		return nil, errStore
	}
	return s.Store.Get(ctx, name, offset, length)
}

func TestRequests(t *testing.T) {
	for rows, want := range map[int]int64{100: 1, 400_000: 2} {
		store := &countingStore{Store: storage.Local(t.TempDir())}
		data := encode(t, records(rows, "x"), parquet.Compression(&parquet.Uncompressed))
		if err := storage.Put(t.Context(), store, "f", data); err != nil {
			t.Fatal(err)
		}
		read := func() error {
			_, _, err := readIDs(t.Context(), At(t.Context(), store, "f", int64(len(data))), len(data), Options{})
			return err
		}
		if err := read(); err != nil || store.gets.Load() != want {
			t.Errorf("%d bytes took %d requests: %v", len(data), store.gets.Load(), err)
		}
		store.failAt = 2 * want
		if err := read(); !errors.Is(err, errStore) || errors.Is(err, fault.ErrData) {
			t.Errorf("a failing store gave %v", err)
		}
	}
}

func TestJSONAndEnumsAreText(t *testing.T) {
	type annotated struct {
		Doc  string `parquet:",json"`
		Kind string `parquet:",enum"`
	}
	data := encode(t, []annotated{{`{"a":1}`, "red"}})
	f, err := Open(bytes.NewReader(data), int64(len(data)), "n", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range f.Schema().Fields() {
		if field.Type.Name() != "utf8" {
			t.Errorf("got %v", field)
		}
	}
}

func TestFieldsCanBeLeftOut(t *testing.T) {
	type action struct {
		Tags map[string]string
		Size int64
		Note *string
	}
	data := encode(t, []struct{ Add action }{{action{Size: 7}}, {action{Size: 8}}})
	f, err := Open(bytes.NewReader(data), int64(len(data)), "f", 0)
	if err != nil {
		t.Fatal(err)
	}
	if got := f.Present(0, 0); got["Tags"] != 0 || got["Note"] != 0 || got["Size"] == 0 {
		t.Errorf("counted %v", got)
	}
	var got string
	for b, err := range f.Batches(t.Context(), Options{Without: []string{"Tags", "Note"}}) {
		if err != nil {
			t.Fatal(err)
		}
		got += b.Column(0).String()
	}
	if got != "{[7 8]}" {
		t.Errorf("read %s", got)
	}
}

func TestAPageMustMatchItsChecksum(t *testing.T) {
	for _, version := range []int{1, 2} {
		sound := encode(t, records(200, "text"), parquet.Compression(&parquet.Uncompressed), parquet.DataPageVersion(version))
		f, err := Open(bytes.NewReader(sound), int64(len(sound)), "f", 0)
		if err != nil {
			t.Fatal(err)
		}
		for leaf := range f.footer.NumColumns() {
			data := bytes.Clone(sound)
			data[f.chunkSpan(0, leaf).end-1] ^= 1
			if _, _, err := readIDs(t.Context(), bytes.NewReader(data), len(data), Options{}); !errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), "checksum") {
				t.Errorf("a bit of column %d in version %d gave %v", leaf, version, err)
			}
		}
	}
}
