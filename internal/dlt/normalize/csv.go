package normalize

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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
	layout, whole, err := n.readLayout(name, r, o)
	if err != nil || layout.Names == nil {
		return err
	}
	at := segment{name: name, newline: layout.Newline, header: layout.Names}
	at.advance(n.sample[:layout.Body])
	body := io.Reader(bytes.NewReader(n.sample[layout.Body:]))
	if !whole {
		body = io.MultiReader(body, r)
	}
	return n.feed(ctx, body, &csvFormat{layout}, at)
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
	if layout.Names != nil {
		layout.Names = n.distinctNames(name, layout.Names)
	}
	return layout, whole, nil
}

func (n *Normalizer) checkLayout(name string, layout csvscan.Layout, err error) error {
	at := segment{name: name, newline: layout.Newline}
	if syntax, ok := errors.AsType[*csvscan.Error](err); ok {
		at.advance(n.sample[:syntax.Offset])
		return fault.Dataf("%s: line %d, column %d: %s", name, at.line+1, at.column+1, syntax.Problem)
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
			return layout, whole, fault.Dataf("no header ends within the limit of %d MiB; look for a quote that is never closed", minRowLimit>>20)
		}
	}
}

type csvFormat struct{ csvscan.Layout }

func (f *csvFormat) cut(b []byte) int                    { return csvscan.Cut(b, f.Delimiter) }
func (f *csvFormat) parser() func(*tape, *segment) error { return f.parse }

func (f *csvFormat) parse(t *tape, s *segment) error {
	b := t.buf[:s.to]
	if s.overlong {
		return t.rowTooLong(s, s.from, "look for a quote that is never closed")
	}
	if !utf8.Valid(b[s.from:]) {
		return fault.Dataf("%s: the text is not valid UTF-8; set csv_encoding to the file's encoding", t.place(s, s.from+validPrefix(b[s.from:])))
	}
	nodes := make([]*node, len(f.Names))
	for i, name := range f.Names {
		var err error
		if nodes[i], err = t.field(t.root, name); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		t.use(nodes[i])
	}
	var fields []csvscan.Field
	for i, next := s.from, 0; i < len(b); i = next {
		var bad *csvscan.Error
		if fields, next, bad = csvscan.Record(fields[:0], b, i, f.Delimiter); bad != nil {
			return fault.Dataf("%s: %s", t.place(s, bad.Offset), bad.Problem)
		}
		switch filled := csvscan.Filled(fields, b); {
		case filled == 0 && len(nodes) == 1 && len(fields) == 1 && fields[0].Quoted:
			// Python writes "" so that a row with one empty field is not an empty line.
		case filled == 0:
			continue
		case filled > len(nodes):
			return fault.Dataf("%s: the row has %d fields, and the header %d; quote fields that hold %q, or set csv_delimiter or csv_header",
				t.place(s, fields[len(nodes)].From), filled, len(nodes), f.Delimiter)
		case len(fields) < f.Required:
			return fault.Dataf("%s: the row has %s, and the header %d; if it was not cut short, set csv_delimiter or csv_header",
				t.place(s, fields[len(fields)-1].To), units.Count(int64(len(fields)), "field"), f.Required)
		}
		row := int32(len(t.spans))
		for j, field := range fields[:min(len(fields), len(nodes))] {
			c := cell{row: row, kind: csvField, style: f.Styles[j], off: uint32(field.From), size: uint32(field.To - field.From)}
			switch {
			case field.Escaped:
				c.kind = csvEscaped
			case c.size == 0 && field.Quoted && j < f.Required:
				c.kind = csvEmpty
			case c.size == 0 || j >= f.Required && field.Blank(b):
				t.putNull(nodes[j], row)
				continue
			}
			nodes[j].cells = append(nodes[j].cells, c)
		}
		t.spans = append(t.spans, span{uint32(i), uint32(next)})
	}
	return nil
}

func validPrefix(b []byte) (n int) {
	for n < len(b) {
		r, size := utf8.DecodeRune(b[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return n
}
