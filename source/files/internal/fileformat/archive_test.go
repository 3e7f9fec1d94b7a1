package fileformat

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/silt/silt/internal/base/fault"
)

// zipped and tarred take names and contents in turn.
func zipped(members ...string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for pair := range slices.Chunk(members, 2) {
		member, _ := w.Create(pair[0])
		_, _ = io.WriteString(member, pair[1])
	}
	_ = w.Close()
	return out.Bytes()
}

func tarred(members ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for pair := range slices.Chunk(members, 2) {
		_ = w.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1]))})
		_, _ = io.WriteString(w, pair[1])
	}
	_ = w.Close()
	return out.Bytes()
}

func TestMembersAreChosen(t *testing.T) {
	const one, two = "a\n1\n", "a\n2\n"
	for _, pack := range []func(...string) []byte{zipped, tarred} {
		nest := func(inner []byte) []byte { return pack("in.zip", string(inner)) }
		for _, c := range []struct {
			archive             []byte
			glob, entered, want string
		}{
			{pack("./x/1.csv", one, "__MACOSX/x/._1.csv", "\x00", "_SUCCESS", "", "../2.csv", two), "", "x/1.csv ../2.csv", "[1 2]"},
			{pack("x/1.csv", one, "README", "Hello\nthere\n"), "*.csv", "x/1.csv", "[1]"},
			{pack("x/1.csv", one, "y/2.csv", two), "y/*", "y/2.csv", "[2]"},
			{pack("1.txt", one), "", "1.txt", "[1]"},
			{nest(pack("1.csv", one, "a.pdf", "%PDF-")), "*.csv", "in.zip/1.csv", "[1]"},
			{nest(nest(pack("1.csv", one))), "", "in.zip/in.zip/1.csv", "[1]"},
			{nest(nest(nest(pack("1.csv", one)))), "", "", "deeper than the limit of 3"},
			{pack("README", "Hello\nthere\n", "1.csv", one), "", "", `"README" may not be data`},
			{pack("a.pdf", "%PDF-"), "", "", "a PDF (archive_members"},
			{pack("1.csv", one), "*.json", "", `it has "1.csv"`},
			{pack("_SUCCESS", ""), "", "", "has no members"},
			{pack("t/_delta_log/0.json", "{}"), "", "", "holds a Delta table"},
			{pack("1.jsonl", "{\"a\":1}\n{\"a\"\n"), "", "", "f/1.jsonl: line 2"},
		} {
			var entered []string
			got, err := read(t.Context(), file("f", c.archive), Options{Members: c.glob, EnterMember: func(member string) error {
				entered = append(entered, member)
				return nil
			}})
			if c.entered == "" && (!errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), c.want)) ||
				c.entered != "" && (err != nil || got != c.want || strings.Join(entered, " ") != c.entered) {
				t.Errorf("want %s: %s from %q, %v", c.want, got, entered, err)
			}
		}
	}
}

func TestEveryFormatInEveryArchive(t *testing.T) {
	for name, plain := range samples(t) {
		member := string(gzipped(plain))
		for _, archive := range [][]byte{zipped(name, string(plain)), zipped(name+".gz", member), tarred(name, string(plain)), zstandard(tarred(name, member))} {
			for _, as := range []string{"a.csv", "-"} {
				var progress atomic.Int64
				got, err := read(t.Context(), file(as, archive), Options{Progress: func(n int64) { progress.Add(n) }})
				if err != nil || got != "[1 2]" || progress.Load() != int64(len(archive)) {
					t.Errorf("%s in %s: %s, %v, progress %d of %d", name, as, got, err, progress.Load(), len(archive))
				}
			}
		}
	}
}

type failingAt struct{}

func (failingAt) ReadAt([]byte, int64) (int, error) { return 0, io.ErrClosedPipe }

func TestCutArchivesAreBadDataAndDroppedOnesAreNot(t *testing.T) {
	members := []string{"1.csv", "a\n" + strings.Repeat("1\n", 3000), "2.csv", "a\n2\n"}
	for _, archive := range [][]byte{zipped(members...), tarred(members...), gzipped(tarred(members...))} {
		for size := 32; size < len(archive); size += 32 {
			if _, err := read(t.Context(), file("f", archive[:size]), Options{}); !errors.Is(err, fault.ErrData) {
				t.Fatalf("cut to %d bytes: %v", size, err)
			}
			dropped := File{Name: "f", Open: func(context.Context) (io.ReadCloser, error) {
				return io.NopCloser(io.MultiReader(bytes.NewReader(archive[:size]), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
			}}
			if _, err := read(t.Context(), dropped, Options{}); err == nil || errors.Is(err, fault.ErrData) {
				t.Fatalf("dropped after %d bytes: %v", size, err)
			}
		}
	}
	f := file("f", zipped(members...))
	f.At = failingAt{}
	if _, err := read(t.Context(), f, Options{}); !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, fault.ErrData) {
		t.Error(err)
	}
	if _, err := read(t.Context(), file("f", append(tarred(members...), tarred(members...)...)), Options{}); !errors.Is(err, fault.ErrData) {
		t.Error("a second archive was dropped:", err)
	}
}

func TestUnpackingIsBounded(t *testing.T) {
	u := &unpacking{stored: func() int64 { return 1000 }}
	u.unpacked.Store(freeExpansion)
	if _, err := io.ReadAll(u.bounded(strings.NewReader("x"))); !errors.Is(err, fault.ErrData) {
		t.Error(err)
	}
}

func TestNewFormatsAreNotCut(t *testing.T) {
	text := "a\n" + strings.Repeat("1\n", 9000)
	for _, content := range [][]byte{zipped("f", text), tarred("f", text), samples(t)["f.avro"], []byte("BZh11AY&SY" + text)} {
		f := Ranged{file("f.csv", content), func(_ context.Context, offset, length int64) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(content[offset : offset+length])), nil
		}}
		for _, format := range []string{"", "csv"} {
			if cutter, err := f.Cutter(t.Context(), Options{Format: format}); cutter != nil || err != nil {
				t.Errorf("%.8q as %q can be cut: %v", content, format, err)
			}
		}
	}
}
