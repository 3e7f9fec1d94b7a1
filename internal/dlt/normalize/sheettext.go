package normalize

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/format/csvscan"
)

// endOfRow is in no UTF-8 text, so a sheet's lines are its rows even where cells hold line breaks.
const endOfRow = 0xff

// sheetFormat is the rows of a sheet as CSV records, in which just the cells of text are quoted.
type sheetFormat struct{ names []string }

func appendRepeated(dst []byte, c byte, count int) []byte {
	for range count {
		dst = append(dst, c)
	}
	return dst
}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for i := bytes.IndexByte(text, '"'); i >= 0; i = bytes.IndexByte(text, '"') {
		dst, text = append(append(dst, text[:i+1]...), '"'), text[i+1:]
	}
	return append(append(dst, text...), '"')
}

func (sheetFormat) cut(b []byte) int                      { return bytes.LastIndexByte(b, endOfRow) + 1 }
func (f sheetFormat) parser() func(*tape, *segment) error { return f.parse }

func (f sheetFormat) parse(t *tape, s *segment) error {
	if s.overlong {
		return fault.Dataf("%s: a row is longer than the limit of %d MiB; raise memory_limit", t.place(s, s.from), t.rowLimit>>20)
	}
	var nodes []*node
	// Cells may lie to the right of the header.
	reach := func(columns int) error {
		for i := len(nodes); i < columns; i++ {
			name := "column_" + strconv.Itoa(i+1)
			if i < len(f.names) {
				name = f.names[i]
			}
			n, err := t.field(t.root, name)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			t.use(n)
			nodes = append(nodes, n)
		}
		return nil
	}
	if err := reach(len(f.names)); err != nil {
		return err
	}
	for from, to := s.from, 0; from < s.to; from = to + 1 {
		if to = from + bytes.IndexByte(t.buf[from:s.to], endOfRow); to == from {
			continue
		}
		row := int32(len(t.spans))
		for column, at := 0, from; at < to || column < len(f.names); column++ {
			if at >= to || t.buf[at] == ',' {
				if at++; column < len(f.names) {
					t.putNull(nodes[column], row)
				}
				continue
			}
			if err := reach(column + 1); err != nil {
				return err
			}
			c, end := sheetCell(t.buf[:to], at, row)
			nodes[column].cells, at = append(nodes[column].cells, c), end+1
		}
		t.spans = append(t.spans, span{uint32(from), uint32(to)})
	}
	return nil
}

// sheetCell reads the field at from. Only one without quotes may be taken for a number, a boolean or a time.
func sheetCell(b []byte, from int, row int32) (_ cell, end int) {
	if b[from] != '"' {
		value, _, _ := bytes.Cut(b[from:], []byte{','})
		kind := csvField
		if _, isDate := cast.ParseDate(value); isDate {
			kind = sheetDate
		}
		return spanCell(row, kind, from, from+len(value)), from + len(value)
	}
	kind := goText
	for end = from + 1; ; kind, end = csvEscaped, end+1 {
		if end += bytes.IndexByte(b[end:], '"') + 1; end == len(b) || b[end] != '"' {
			break
		}
	}
	if text := b[from+1 : end-1]; len(text) == 0 {
		kind = csvEmpty
	} else if len(bytes.TrimLeft(text, " \t")) == 0 {
		kind = csvField // A blank says nothing of its column's type.
	}
	c := spanCell(row, kind, from+1, end-1)
	if kind == csvEscaped {
		c = c.withEscapes(csvscan.Escapes{Quote: '"'})
	}
	return c, end
}
