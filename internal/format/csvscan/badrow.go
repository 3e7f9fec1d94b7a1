package csvscan

import (
	"bytes"
	"fmt"

	"github.com/silt/silt/internal/base/units"
)

// Shape is what makes a record a row of one file.
type Shape struct {
	Dialect
	// Required is the number of fields that each row must have, and Width the number that it may fill.
	Required, Width int
}

// Fits reports whether a record has as many fields as a row. A blank one does not.
func (s *Shape) Fits(fields []Field, b []byte) bool {
	filled := Filled(fields, b)
	return filled > 0 && filled <= s.Width && len(fields) >= s.Required
}

// Misfit describes a record that is not blank, and does not fit.
func (s *Shape) Misfit(fields []Field, b []byte) *Error {
	if filled := Filled(fields, b); filled > s.Width {
		return &Error{
			Offset: fields[s.Width].From, Problem: fmt.Sprintf("the row has %d fields, and the header %d", filled, s.Width),
			advice: fmt.Sprintf("quote fields that hold %q, or set csv_delimiter or csv_header", s.Delimiter),
		}
	}
	return &Error{
		Offset:  fields[len(fields)-1].To,
		Problem: fmt.Sprintf("the row has %s, and the header %d", units.Count(int64(len(fields)), "field"), s.Required),
		advice:  "if it was not cut short, set csv_delimiter or csv_header",
	}
}

// Within returns the fault of a record that ends at end. A quote beyond that did not close its field after all.
func (e *Error) Within(end int) *Error {
	if e.Offset > end {
		return neverClosed(e.open)
	}
	return e
}

// Explain words the fault of the row b[from:to], with the setting that is likeliest to load it.
func (s *Shape) Explain(b []byte, from, to int, bad *Error) string {
	row, advice := b[from:max(to, bad.Offset)], bad.advice
	switch {
	case s.Escape == 0 && (bytes.Contains(row, []byte{'\\', s.Quote}) || bytes.Contains(row, []byte{'\\', s.Delimiter}) ||
		bytes.Contains(b[max(from-3, 0):from], []byte{'\\'})):
		advice = `if a backslash takes away the meaning of the next character, set csv_escape to \; otherwise, ` + advice
	case s.Comment == "" && (bytes.HasPrefix(row, []byte("#")) || bytes.HasPrefix(row, []byte("//"))):
		advice = "if it is a comment, set csv_comment to what it starts with"
	case s.Quote == '"' && (bytes.HasPrefix(row, []byte("'")) || bytes.Contains(row, []byte{s.Delimiter, '\''})):
		advice = "if fields are in single quotes, set csv_quote to '; otherwise, " + advice
	}
	if s.isLast(b, to) {
		advice = "if the rows end above it, set csv_skip_footer to the number of lines below them; otherwise, " + advice
	}
	return bad.Problem + "; " + advice
}

// isLast reports that b has no more lines from i on than a footer might, and that the last is not a row.
func (s *Shape) isLast(b []byte, i int) bool {
	const longestFooter = 8 << 10
	rest := bytes.TrimRight(b[i:], " \t\r\n")
	if len(rest) == 0 || len(rest) > longestFooter {
		return len(rest) == 0
	}
	fields, _, bad := s.Record(nil, rest, bytes.LastIndexAny(rest, "\r\n")+1)
	return bad != nil || !s.Fits(fields, rest)
}

// Damage is the text that one fault spoils.
type Damage struct {
	End int
	// Open says that nothing closes its quote, so it is a guess that a row starts at End.
	Open bool
}

// closerReach is how far past a fault the end of its field is looked for.
const closerReach = 64 << 10

// Spoils finds the end of a record for which Record gave bad and next. Unless b is whole, it reports false
// if the answer could depend on what follows.
//
// Quotes come in pairs even in most broken fields, so the record ends with the line that evens their number.
// If no line does, the quote is a stray one, and spoils only the lines up to the next that could start a row.
func (s *Shape) Spoils(b []byte, bad *Error, next int, whole bool) (_ Damage, ok bool) {
	if next > 0 {
		return Damage{End: next}, true
	}
	first := lineEnd(b, bad.open)
	if s.countQuotes(b[bad.open:first])%2 == 0 && bad.Offset < first && !bad.unclosed {
		return Damage{End: first}, whole || first < len(b)
	}
	var fields []Field
	for i, end, pastRow := first, 0, false; !bad.unclosed && i <= bad.Offset+closerReach; i = end {
		if end = lineEnd(b, i); end == len(b) && !whole {
			return Damage{}, false
		}
		odd := s.countQuotes(b[i:end])%2 == 1
		if odd && s.closesField(b[i:end], pastRow) {
			return Damage{End: end}, true
		} else if odd || end == len(b) {
			break
		}
		if !pastRow {
			fields, _, _ = s.Record(fields[:0], b[:end], i)
			pastRow = s.Fits(fields, b)
		}
	}
	for i, end := first, 0; i < len(b); i = end {
		if end = lineEnd(b, i); end == len(b) && !whole {
			break
		}
		var broken *Error
		if fields, _, broken = s.Record(fields[:0], b[:end], i); broken != nil || s.Fits(fields, b) {
			return Damage{End: i, Open: true}, true
		}
	}
	return Damage{End: len(b)}, whole
}

func (d *Dialect) countQuotes(line []byte) (n int) {
	for i := 0; i < len(line); i++ {
		if c := line[i]; c == d.Quote {
			n++
		} else if c == d.Escape && c != 0 {
			i++
		}
	}
	return n
}

// closesField reports that a line looks like the last of a quoted field, and not like a row with quotes of its own.
// Past a line that could be a row, a quote in the middle of a field is taken for text, as in 12" nails.
func (d *Dialect) closesField(line []byte, pastRow bool) bool {
	for i, isFirst := 0, true; i < len(line); i++ {
		if line[i] != d.Quote {
			continue
		}
		if _, ends := d.endsField(line, i+1); ends {
			return true
		}
		if isFirst && d.startsField(line, i) {
			return false
		}
		isFirst = false
	}
	return !pastRow
}

// CutPast is Cut for a file whose bad rows are set aside. A quote that is still open after limit bytes is a stray one.
// It also reports that it took some quote for that.
func (s *Shape) CutPast(b []byte, limit int) (end int, stray bool) {
	end = s.cut(b, func(b []byte, start int, bad *Error) (int, bool) {
		if bad.unclosed && len(b)-start < limit {
			return 0, false
		}
		damage, ok := s.Spoils(b, bad, 0, false)
		stray = stray || damage.Open
		return damage.End, ok
	})
	return end, stray
}
