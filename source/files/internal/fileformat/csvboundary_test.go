package fileformat

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/format/csvscan"
)

func rangedOf(text []byte) Ranged {
	return Ranged{File{Size: int64(len(text))}, func(_ context.Context, offset, length int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(text[offset : offset+length])), nil
	}}
}

// checkBoundaries holds the search to the parser's own idea of where records start.
func checkBoundaries(t *testing.T, text []byte, offsets ...int) {
	for _, quote := range []byte{'"', '\'', 0} {
		checkDialect(t, csvscan.Dialect{Delimiter: ',', Escapes: csvscan.Escapes{Quote: quote}}, text, offsets)
	}
}

func checkDialect(t *testing.T, d csvscan.Dialect, text []byte, offsets []int) {
	var starts []int
	for i := 0; i < len(text); {
		var bad *csvscan.Error
		if _, i, bad = d.Record(nil, text, i); bad != nil {
			return
		}
		if bytes.HasSuffix(text[:i], []byte("\r\n")) {
			starts = append(starts, i-1)
		}
		starts = append(starts, i)
	}
	for _, offset := range offsets {
		next, _ := slices.BinarySearch(starts, offset+1)
		if got, err := rangedOf(text).csvBoundary(t.Context(), 0, int64(offset), d); err != nil || int(got) != starts[next] {
			t.Fatalf("after %d: got %d, %v, want %d", offset, got, err, starts[next])
		}
	}
}

func FuzzCSVBoundary(f *testing.F) {
	for _, seed := range []string{"a,b\n", "1,'a\n\"b'\n", "\"\n\",\"\n\"\n", "1,\"\",2\r\n", "5\" x, \"a\n\"\"b\" ,c\n", "\",\n,\"\r"} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, rows []byte, shift uint8) {
		if len(rows) > 0 {
			text := bytes.Repeat(rows, 200_000/len(rows)+1)
			checkBoundaries(t, text, 1+int(shift), 150_000+int(shift))
		}
	})
}

func TestCSVBoundaryInALongField(t *testing.T) {
	text := "1,\"" + strings.Repeat("2,looks like a row\n", 200_000) + "\"\n3,x\n"
	checkBoundaries(t, []byte(text), 200_000, 3_000_000)
	checkBoundaries(t, bytes.Repeat([]byte("1,no quotes at all\n"), longestQuoted/18), longestQuoted+1000)
}
