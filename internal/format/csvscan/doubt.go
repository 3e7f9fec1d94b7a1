package csvscan

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/silt/silt/internal/batch/cast"
)

// HidesRows reports that a record has several lines, each of which would be a row if quotes were plain text.
func (l *Layout) HidesRows(record []byte) bool {
	if lineEnd(record, 0) == len(record) {
		return false
	}
	plain, rows := l.Dialect, 0
	plain.Quote = 0
	var fields []Field
	for i := 0; i < len(record); {
		if fields, i, _ = plain.Record(fields[:0], record, i); Filled(fields, record) == 0 {
			continue
		}
		if rows++; !l.Fits(fields, record) || l.numbered && !isInteger(fields[0].text(record)) {
			return false
		}
	}
	return rows > 1
}

// RepeatsHeader reports a record that is the header once more, as in files that were joined.
func (l *Layout) RepeatsHeader(record []byte) bool {
	// The length decides most rows. It allows for a line end and a byte order mark.
	if extra := len(record) - len(l.header); extra < 0 || extra > 5 || len(l.header) == 0 || record[0] != l.header[0] && record[0] != 0xef {
		return false
	}
	return string(bytes.TrimPrefix(bytes.TrimRight(record, "\r\n"), []byte("\ufeff"))) == l.header
}

// StartsWithRow reports that the first line of a footer is no less of a row than those above it.
func (l *Layout) StartsWithRow(footer []byte) bool {
	fields, _, bad := l.Record(nil, footer, 0)
	if bad != nil || len(footer) == 0 || l.Required < 2 || !l.Fits(fields, footer) || Filled(fields, footer) < l.Required {
		return false
	}
	return !l.isFooter(fields[:l.Required], footer) && (!l.numbered || isInteger(fields[0].text(footer)))
}

func isInteger(field []byte) bool {
	_, ok := cast.ParseInt(field)
	return ok
}

var totalWords = []string{"total", "totals", "subtotal", "sum", "summe", "gesamt", "gesamtsumme", "totaal", "totale", "totalt", "trailer", "итого", "合計", "合计"}

// EndsInFooter reports that the last line of b was read as a row, but looks like a total or a remark.
func (l *Layout) EndsInFooter(b []byte) bool {
	b = bytes.TrimRight(b, " \r\n")
	for len(b) > 0 {
		start := bytes.LastIndexAny(b, "\r\n") + 1
		fields, _, bad := l.Record(nil, b, start)
		if bad != nil || Filled(fields, b) > 0 {
			return bad == nil && l.Fits(fields, b) && l.countQuotes(b[start:])%2 == 0 && l.isFooter(fields[:min(len(fields), l.Required)], b)
		}
		b = b[:max(start-1, 0)]
	}
	return false
}

func (l *Layout) isFooter(fields []Field, b []byte) bool {
	at := slices.IndexFunc(fields, func(f Field) bool { return !f.Blank(b) })
	if at < 0 {
		return false
	}
	first, blanks := fields[0].text(b), 0
	for _, f := range fields {
		if f.Blank(b) {
			blanks++
		}
	}
	words := strings.FieldsFunc(strings.ToLower(string(fields[at].text(b))), func(r rune) bool { return !unicode.IsLetter(r) })
	isTotal := slices.ContainsFunc(words, func(w string) bool { return slices.Contains(totalWords, w) })
	if isTotal && (len(words) == 1 || words[0] == "grand" || blanks > 0) {
		return true
	}
	return l.numbered && !isInteger(first) && (2*blanks >= len(fields) || bytes.IndexByte(first, ' ') > 0)
}
