package fileformat

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

func file(name string, content []byte) File {
	f := File{Name: name, Size: int64(len(content)), At: bytes.NewReader(content)}
	f.Open = func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	if name == "-" {
		f.At, f.Size = nil, 0
	}
	return f
}

// read returns the values of the first column.
func read(ctx context.Context, f File, o Options) (values string, err error) {
	n := normalize.New(ctx, normalize.Options{Table: "t"}, func(c normalize.Chunk) error {
		values += c.Root.Column(0).String()
		return nil
	})
	defer n.Abort()
	if err = Read(ctx, n, f, o); err != nil {
		return "", err
	}
	_, err = n.Close()
	return values, err
}

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	_ = w.Close()
	return out.Bytes()
}

func zstandard(b []byte) []byte { return zstd.EncodeTo(nil, b) }

func samples(t *testing.T) map[string][]byte {
	type row struct{ A uint32 }
	var columnar bytes.Buffer
	if err := parquet.Write(&columnar, []row{{1}, {2}}); err != nil {
		t.Fatal(err)
	}
	const marker = "0123456789abcdef"
	return map[string][]byte{
		"f.avro": []byte("Obj\x01\x02\x16avro.schema\x0c\"long\"\x00" + marker + "\x04\x04\x02\x04" + marker), "f.xlsx": book(grid("'a/1/2")),
		"f.ndjson": []byte("{\"a\":1}\n{\"a\":2}\n"), "f.json": []byte("\ufeff [ {\"a\":1},{\"a\":2}]"),
		"F.CSV": []byte("[a],b\n1,x\n2,y\n"), "f.tsv": []byte("a\tb,c\n1\tx,y\n2\tx,y\n"), "f.parquet": columnar.Bytes(),
	}
}

func TestEveryFormatUnderEveryName(t *testing.T) {
	for own, plain := range samples(t) {
		for suffix, content := range map[string][]byte{"": plain, ".gz": gzipped(plain), ".zst": zstandard(plain)} {
			for _, name := range []string{own + suffix, own, "f.txt", "-"} {
				var progress atomic.Int64
				got, err := read(t.Context(), file(name, content), Options{Progress: func(n int64) { progress.Add(n) }})
				if err != nil || got != "[1 2]" || progress.Load() != int64(len(content)) {
					t.Errorf("%s%s as %s: %s, %v, progress %d of %d", own, suffix, name, got, err, progress.Load(), len(content))
				}
			}
		}
	}
}

func TestCutFilesAreRefused(t *testing.T) {
	all := samples(t)
	for name, content := range map[string][]byte{"f.gz": gzipped(all["F.CSV"]), "f.zst": zstandard(all["F.CSV"]), "f.parquet": all["f.parquet"]} {
		for size := 4; size < len(content); size++ {
			if _, err := read(t.Context(), file(name, content[:size]), Options{}); !errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), name) {
				t.Fatalf("%s cut to %d bytes: %v", name, size, err)
			}
		}
	}
}

func TestOtherFaults(t *testing.T) {
	if _, err := read(t.Context(), file("f.xlsx", []byte("PK\x03\x04")), Options{}); !errors.Is(err, fault.ErrData) {
		t.Error(err)
	}
	if _, err := read(t.Context(), file("f", nil), Options{Format: "xml"}); !errors.Is(err, fault.ErrConfig) {
		t.Error(err)
	}
	for _, start := range [][]byte{[]byte("a\n" + strings.Repeat("1\n", headBytes)), gzipped([]byte("a\n1\n"))[:12]} {
		dropped := File{Name: "f", Open: func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(io.MultiReader(bytes.NewReader(start), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
		}}
		if _, err := read(t.Context(), dropped, Options{}); !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fault.ErrData) {
			t.Errorf("a dropped connection is neither the end of the file nor bad data: %v", err)
		}
	}
}
