package normalize

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/format/charset"
	"github.com/silt/silt/internal/format/csvscan"
)

// CSVOptions are the csv_ settings, all optional.
type CSVOptions = csvscan.Options

// sampleBytes is how much of a file decides its layout.
const sampleBytes = 1 << 20

// ReadCSV reads delimited text.
func (n *Normalizer) ReadCSV(ctx context.Context, name string, r io.Reader, o CSVOptions) error {
	if err := o.Check(); err != nil {
		return err
	}
	r, err := charset.Decode(r, o.Encoding, func() { n.warnOfEncoding(name) })
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	o.Reject = n.opts.Reject
	r, footer := csvscan.WithoutFooter(r, o.SkipFooter, n.rowLimit)
	layout, whole, err := n.readLayout(name, r, o)
	if err == nil && layout.Names == nil && o.SkipFooter > 0 {
		n.warn("%s: csv_skip_footer leaves nothing of it, not even a header", name)
	}
	if err != nil || layout.Names == nil {
		return err
	}
	at := segment{name: name, newline: layout.Newline}
	at.advance(n.sample[:layout.Body])
	body := io.Reader(bytes.NewReader(n.sample[layout.Body:]))
	if !whole {
		body = io.MultiReader(body, r)
	}
	if whole && len(bytes.TrimSpace(n.sample[layout.Body:])) == 0 {
		if err := n.checkLoneHeader(layout.Names); err != nil {
			return err
		}
	}
	if err := n.readRows(ctx, body, layout, o, at, true); err != nil {
		return err
	}
	if layout.StartsWithRow(footer()) {
		n.warn("%s: csv_skip_footer has left out a line that looks like a row; check that the file has its footer", name)
	}
	return nil
}

func (n *Normalizer) warnOfEncoding(name string) {
	n.warn("%s is not UTF-8, and was read as Windows-1252; set csv_encoding if it is something else", name)
}

// readLayout leaves the start of the file in n.sample. The layout of a file without rows has no names.
func (n *Normalizer) readLayout(name string, r io.Reader, o CSVOptions) (csvscan.Layout, bool, error) {
	layout, whole, err := n.detectLayout(r, o)
	if err := n.checkLayout(name, layout, err); err != nil {
		return layout, whole, err
	}
	if layout.Names == nil {
		return layout, whole, nil
	}
	layout.Names = n.distinctNames(name, layout.Names)
	if layout.Units {
		n.warn("%s: the first row looks like units or a second header, and was read as a row; set csv_comment to its start to skip it", name)
	}
	if i := slices.IndexFunc(layout.Styles, func(s csvscan.Style) bool { return s&csvscan.OtherMark != 0 }); i >= 0 {
		n.warn("%s: %q has numbers with another decimal mark than the rest of the file, which are text unless their column "+
			"holds numbers already; set csv_decimal, or hint the column", name, layout.Names[i])
	}
	return layout, whole, nil
}

func (n *Normalizer) checkLayout(name string, layout csvscan.Layout, err error) error {
	at := segment{name: name, newline: layout.Newline}
	if syntax, ok := errors.AsType[*csvscan.Error](err); ok {
		at.advance(n.sample[:syntax.Offset])
		return fault.Dataf("%s: line %d, column %d: %s", name, at.line+1, at.column+1, syntax.Error())
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case layout.Names == nil:
		return nil
	case len(layout.Names) > maxColumns+1<<13: // Spreadsheets may pad each line to their full width.
		return fault.Dataf("%s: the header has more than the limit of %d columns", name, maxColumns)
	case !utf8.Valid(n.sample[:layout.Body]):
		return fault.Dataf("%s: the header is not valid UTF-8; set csv_encoding to the file's encoding", name)
	case layout.Titles > 0:
		n.warn("%s: skipped %s above the header; set csv_header if that is wrong", name, units.Count(int64(layout.Titles), "row"))
	}
	return nil
}

func (n *Normalizer) detectLayout(r io.Reader, o CSVOptions) (layout csvscan.Layout, whole bool, err error) {
	n.sample = n.sample[:0]
	for want := sampleBytes; ; want *= 2 {
		if n.sample, whole, err = fill(n.sample, r, want); err != nil {
			return layout, whole, err
		}
		if layout, err = csvscan.Detect(n.sample, whole, o); err != nil || whole || layout.Names != nil {
			return layout, whole, err
		}
		if want >= minRowLimit {
			return layout, whole, fault.Dataf("no header ends within the limit of %d MiB; look for a quote that is never closed, or set csv_quote", minRowLimit>>20)
		}
	}
}

// readRows reads the records of r. endsFile says that the last of them is the file's.
func (n *Normalizer) readRows(ctx context.Context, r io.Reader, layout csvscan.Layout, o CSVOptions, at segment, endsFile bool) error {
	at.newline, at.header = layout.Newline, layout.Names
	tail := &tailReader{r: r}
	format := &csvFormat{Layout: layout, name: at.name, options: o, rowLimit: n.rowLimit, warn: n.warn}
	if err := n.feed(ctx, tail, format, at); err != nil {
		return err
	}
	if endsFile && layout.EndsInFooter(tail.lines()) {
		n.warn("%s: the last row looks like a total or a remark, and was loaded; set csv_skip_footer to %d to leave it out", at.name, o.SkipFooter+1)
	}
	return nil
}

// tailReader remembers the end of what has been read.
type tailReader struct {
	r    io.Reader
	tail []byte
}

const tailBytes = 16 << 10

func (t *tailReader) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	if t.tail = append(t.tail, p[max(n-2*tailBytes, 0):n]...); len(t.tail) >= 2*tailBytes {
		t.tail = append(t.tail[:0], t.tail[len(t.tail)-tailBytes:]...)
	}
	return n, err
}

// lines leaves out the first line if its start may be gone.
func (t *tailReader) lines() []byte {
	if len(t.tail) < tailBytes {
		return t.tail
	} else if i := bytes.IndexAny(t.tail, "\r\n"); i >= 0 {
		return t.tail[i:]
	}
	return nil
}
