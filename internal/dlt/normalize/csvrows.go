package normalize

import (
	"bytes"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/csvscan"
)

// csvFormat cuts and parses the rows of one file.
type csvFormat struct {
	csvscan.Layout
	name       string
	options    CSVOptions
	rowLimit   int
	warn       func(format string, args ...any)
	hiddenRows sync.Once
	headers    sync.Once
}

func (f *csvFormat) parser() func(*tape, *segment) error { return f.parse }

func (f *csvFormat) cut(b []byte) int {
	if !f.options.Reject {
		return f.Cut(b)
	}
	end, stray := f.CutPast(b, f.rowLimit)
	if stray {
		f.warnOfStrayQuote()
	}
	return end
}

func (f *csvFormat) warnOfStrayQuote() {
	f.warn("%s: a rejected row leaves a quote open, and the lines after it were read as rows; "+
		"check that they are not the rest of its field, or set csv_quote to none if quotes are plain text", f.name)
}

func (f *csvFormat) parse(t *tape, s *segment) error {
	b := t.buf[:s.to]
	if s.overlong {
		return t.rowTooLong(s, s.from, "look for a quote that is never closed, set csv_quote")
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
	marks := f.Mark(b, s.from)
	defer marks.Release()
	valid, first := marks.ASCII || utf8.Valid(b[s.from:]), len(t.spans)
	for i, next := s.from, 0; i < len(b); i = next {
		var bad *csvscan.Error
		if fields, next, bad = f.MarkedRecord(marks, fields[:0], b, i); bad != nil {
			damage, _ := f.Spoils(b, bad, next, true)
			if next, bad = damage.End, bad.Within(damage.End); damage.Open && f.options.Reject {
				f.warnOfStrayQuote()
			}
		} else if !f.Fits(fields, b) {
			// Python writes "" so that a row with one empty field is not an empty line.
			if csvscan.Filled(fields, b) > 0 {
				bad = f.Misfit(fields, b)
			} else if len(nodes) > 1 || len(fields) != 1 || !fields[0].Quoted {
				continue
			}
		}
		var err error
		switch row := (span{uint32(i), uint32(next)}); {
		case !valid && !utf8.Valid(b[i:next]):
			err = t.badRow(s, row, i+validPrefix(b[i:next]), fault.Dataf("the text is not valid UTF-8; set csv_encoding to the file's encoding"))
		case bad != nil:
			err = t.badRow(s, row, bad.Offset, fault.Dataf("%s", f.Explain(b, i, next, bad)))
		default:
			if f.RepeatsHeader(b[i:next]) {
				f.warnOfHeader(t, s, i)
			}
			f.putRow(t, nodes, fields[:min(len(fields), len(nodes))])
			t.spans = append(t.spans, row)
		}
		if err != nil {
			return err
		}
	}
	f.lookForHiddenRows(t, s, t.spans[first:])
	return nil
}

func (f *csvFormat) warnOfHeader(t *tape, s *segment, at int) {
	f.headers.Do(func() {
		f.warn("%s: the header is repeated, and was read as a row; to skip such lines, set csv_comment to their start, and csv_header to the header's line",
			t.place(s, at))
	})
}

func (f *csvFormat) putRow(t *tape, nodes []*node, fields []csvscan.Field) {
	row, null := int32(len(t.spans)), f.options.Null
	for j := 0; j < len(fields); j++ {
		if len(null) == 0 && j < f.Required {
			if j += putUsualFields(nodes[j:], f.Styles[j:], fields[j:min(len(fields), f.Required)], row, t.keepsNulls); j == len(fields) {
				return
			}
		}
		field := fields[j]
		c := spanCell(row, csvField, field.From, field.To)
		c.style = f.Styles[j]
		switch {
		case len(null) > 0 && field.IsOneOf(null, t.buf):
			t.putNull(nodes[j], row)
			continue
		case field.Escaped:
			c = c.withEscapes(f.In(field))
		case c.size == 0 && field.Quoted && j < f.Required:
			c.kind = csvEmpty
		case c.size == 0 || j >= f.Required && field.Blank(t.buf):
			t.putNull(nodes[j], row)
			continue
		}
		nodes[j].cells = append(nodes[j].cells, c)
	}
}

// putUsualFields does the work of putRow up to the first field that needs a call, and returns how many it has done.
func putUsualFields(nodes []*node, styles []csvscan.Style, fields []csvscan.Field, row int32, keepsNulls bool) int {
	nodes, styles = nodes[:len(fields)], styles[:len(fields)]
	for j := range fields {
		field, n := &fields[j], nodes[j]
		if field.From == field.To && !field.Quoted && !keepsNulls {
			continue
		}
		at := len(n.cells)
		if field.From == field.To || field.Escaped || at == cap(n.cells) {
			return j
		}
		c := spanCell(row, csvField, field.From, field.To)
		c.style = styles[j]
		n.cells = n.cells[:at+1]
		n.cells[at] = c
	}
	return len(fields)
}

// lookForHiddenRows warns of two stray quotes that make one field of the rows between them, unless csv_quote is set.
func (f *csvFormat) lookForHiddenRows(t *tape, s *segment, rows []span) {
	if f.options.Quote != "" || bytes.Count(t.buf[s.from:max(s.to-1, s.from)], []byte{s.newline}) < len(rows) {
		return
	}
	for _, row := range rows {
		if text := t.buf[row.from:row.to]; bytes.IndexByte(text[:len(text)-1], s.newline) >= 0 && f.HidesRows(text) {
			f.hiddenRows.Do(func() {
				f.warn(`%s: a quoted field holds lines that look like rows; set csv_quote to none if they are, or to " if they are not`,
					t.place(s, int(row.from)))
			})
			return
		}
	}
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
