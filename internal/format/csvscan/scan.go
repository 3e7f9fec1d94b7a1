// Package csvscan takes delimited text apart in place, and works out how a file was written.
package csvscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/silt/silt/internal/base/jsonscan"
)

// Field is the place of one field's text, without its quotes.
type Field struct {
	From, To        int
	Quoted, Escaped bool
}

// Error is a fault at a byte offset.
type Error struct {
	Offset          int
	Problem, advice string
	// open is the offset of the quote that starts a broken field.
	open     int
	unclosed bool
}

func (e *Error) Error() string { return e.Problem + "; " + e.advice }

// Dialect has the characters that take a file apart.
type Dialect struct {
	Delimiter byte
	Escapes
	Comment string
}

// Escapes has the characters that take away the meaning of others, or 0 where there is none.
type Escapes struct{ Quote, Escape byte }

// maxFields bounds the memory of one record, and is above the width to which spreadsheets pad a line.
const maxFields = 1 << 15

// Record appends the fields of the record at b[i], and returns the start of the next, or 0 if a fault hides that.
// A quote is special only at the start of a field, after any spaces. A comment has no fields.
func (d *Dialect) Record(fields []Field, b []byte, i int) (_ []Field, next int, err *Error) {
	if d.isComment(b, i) {
		return fields, lineEnd(b, i), nil
	}
	const low, high = 0x0101010101010101, 0x8080808080808080
	delimiter, quote, escapes := d.Delimiter, d.Quote, d.Escape != 0
	pattern := low * uint64(delimiter)
	for {
		f := Field{From: i}
		for i < len(b) && b[i] == ' ' && delimiter != ' ' {
			i++
		}
		switch {
		case i < len(b) && b[i] == quote && quote != 0:
			var broken *Error
			if f, i, broken = d.quoted(b, i); broken != nil {
				return fields, 0, broken
			}
		case escapes:
			i, f.Escaped = d.unquotedEnd(b, i)
			f.To = i
		default:
			for i < len(b) {
				// Eight bytes at a time, up to a delimiter or a byte as low as a line end.
				if i+8 <= len(b) {
					w := binary.LittleEndian.Uint64(b[i:])
					stops := ((w ^ pattern - low) | (w - low*('\r'+1))) &^ w & high
					if stops == 0 {
						i += 8
						continue
					}
					i += bits.TrailingZeros64(stops) >> 3
				}
				if c := b[i]; c == delimiter || c == '\n' || c == '\r' {
					break
				}
				i++
			}
			f.To = i
		}
		if len(fields) < maxFields {
			fields = append(fields, f)
		} else if err == nil {
			err = &Error{Offset: f.From, Problem: "the row has more fields than the limit of 10000 columns", advice: "check csv_delimiter"}
		}
		switch {
		case i == len(b):
			return fields, i, err
		case b[i] == delimiter:
			i++
		case b[i] == '\r' && i+1 < len(b) && b[i+1] == '\n':
			return fields, i + 2, err
		default:
			return fields, i + 1, err
		}
	}
}

func (d *Dialect) isComment(b []byte, i int) bool {
	return d.Comment != "" && jsonscan.Word(b, i, d.Comment)
}

func (d *Dialect) unquotedEnd(b []byte, i int) (end int, escaped bool) {
	for ; i < len(b) && b[i] != d.Delimiter && b[i] != '\n' && b[i] != '\r'; i++ {
		if b[i] == d.Escape && i+1 < len(b) {
			i, escaped = i+1, true
		}
	}
	return i, escaped
}

func (d *Dialect) quoted(b []byte, open int) (f Field, next int, err *Error) {
	f = Field{From: open + 1, Quoted: true}
	if f.To, f.Escaped = d.closingQuote(b, open); f.To < 0 {
		return f, 0, neverClosed(open)
	}
	next, ends := d.endsField(b, f.To+1)
	if !ends {
		return f, 0, &Error{next, "text follows a closing quote", "double each quote inside a field, set csv_delimiter, or " + asText, open, false}
	}
	return f, next, nil
}

const asText = "set csv_quote to none if quotes are plain text"

func neverClosed(open int) *Error {
	return &Error{open, "a quoted field is never closed", "it may have been cut short, or " + asText, open, true}
}

// endsField reports that only padding lies between b[i] and the end of a field, and returns what follows the padding.
func (d *Dialect) endsField(b []byte, i int) (int, bool) {
	for i < len(b) && b[i] == ' ' && d.Delimiter != ' ' {
		i++
	}
	return i, i == len(b) || b[i] == d.Delimiter || b[i] == '\n' || b[i] == '\r'
}

func (d *Dialect) closingQuote(b []byte, open int) (at int, escaped bool) {
	for at = open + 1; at < len(b); at, escaped = at+2, true {
		if d.Escape != 0 {
			for at < len(b) && b[at] != d.Quote && b[at] != d.Escape {
				at++
			}
		} else if n := bytes.IndexByte(b[at:], d.Quote); n >= 0 {
			at += n
		} else {
			break
		}
		if at < len(b) && b[at] == d.Quote && (at+1 == len(b) || b[at+1] != d.Quote) {
			return at, escaped
		}
	}
	return -1, escaped
}

// In returns the escapes that hold inside f.
func (e Escapes) In(f Field) Escapes {
	if !f.Quoted {
		e.Quote = 0
	}
	return e
}

// Unescape appends the text of a field, with each doubled quote made single and without its escapes.
// One before a letter or a digit stays, since those have no meaning to take away.
func (e Escapes) Unescape(dst, s []byte) []byte {
	for e.Escape == 0 {
		i := bytes.IndexByte(s, e.Quote)
		if i < 0 {
			return append(dst, s...)
		}
		dst, s = append(dst, s[:i+1]...), s[min(i+2, len(s)):]
	}
	for i := 0; i < len(s); i++ {
		if c := s[i]; c != 0 && (c == e.Quote || c == e.Escape) && i+1 < len(s) && !isWordByte(s[i+1]) {
			i++
		}
		dst = append(dst, s[i])
	}
	return dst
}

// text returns f without its padding.
func (f Field) text(b []byte) []byte { return bytes.TrimSpace(b[f.From:f.To]) }

// IsOneOf reports whether f is one of some words, without quotes.
func (f Field) IsOneOf(words []string, b []byte) bool {
	if f.Quoted {
		return false
	}
	text := f.text(b)
	return slices.ContainsFunc(words, func(word string) bool { return word == string(text) })
}

// Blank reports whether f holds nothing but padding.
func (f Field) Blank(b []byte) bool {
	for _, c := range b[f.From:f.To] {
		if c != ' ' && c != '\t' {
			return false
		}
	}
	return true
}

// Filled returns the number of fields up to the last that is not blank.
func Filled(fields []Field, b []byte) int {
	n := len(fields)
	for n > 0 && fields[n-1].Blank(b) {
		n--
	}
	return n
}
