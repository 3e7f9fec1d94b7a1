package csvscan

import (
	"bytes"
	"io"
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
)

// WithoutFooter returns r without its last lines, which may hold up to limit bytes. Blank lines at the very end do not count.
// Once it has been read to its end, footer returns those lines.
func WithoutFooter(r io.Reader, lines, limit int) (_ io.Reader, footer func() []byte) {
	if lines == 0 {
		return r, func() []byte { return nil }
	}
	f := &footerless{r: r, lines: lines, limit: limit}
	return f, func() []byte { return f.held[f.to:] }
}

type footerless struct {
	r            io.Reader
	lines, limit int
	// held[from:to] is known to lie above the footer.
	held     []byte
	from, to int
	err      error
}

func (f *footerless) Read(p []byte) (int, error) {
	for f.from == f.to && f.err == nil {
		f.refill()
	}
	if f.from == f.to {
		return 0, f.err
	}
	n := copy(p, f.held[f.from:f.to])
	f.from += n
	return n, nil
}

func (f *footerless) refill() {
	f.held, f.from, f.to = append(f.held[:0], f.held[f.to:]...), 0, 0
	if len(f.held) > f.limit {
		f.err = fault.Dataf("csv_skip_footer would have to hold back more than the limit of %d MiB for %s; lower it, or raise memory_limit",
			f.limit>>20, units.Count(int64(f.lines), "line"))
		return
	}
	// Reading as much as is held keeps the search for a long footer linear.
	want := len(f.held) + max(len(f.held), 64<<10)
	for f.held = slices.Grow(f.held, want-len(f.held)); len(f.held) < want && f.err == nil; {
		var n int
		n, f.err = f.r.Read(f.held[len(f.held):want])
		f.held = f.held[:len(f.held)+n]
	}
	rest := bytes.TrimRight(f.held, " \t\r\n")
	for range f.lines {
		if f.to = bytes.LastIndexAny(rest, "\r\n") + 1; f.to == 0 {
			break
		}
		rest = bytes.TrimSuffix(bytes.TrimSuffix(rest[:f.to], []byte{'\n'}), []byte{'\r'})
	}
}
