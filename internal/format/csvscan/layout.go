package csvscan

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
)

// Layout is how one file was written.
type Layout struct {
	Shape
	Newline byte
	// Names holds the header's fields, which may be blank or repeated.
	Names  []string
	Styles []Style
	// Body is the offset of the first row.
	Body int
	// Titles counts the rows above the header that were skipped unasked.
	Titles int
	// Units says that the first row looks like the units of the columns.
	Units bool
	// header is the header's text, without its line end.
	header string
	// numbered says that the first column holds integers.
	numbered bool
}

// layoutRows is the number of rows that decide the delimiter and the header.
const layoutRows = 200

type record struct {
	fields     []Field
	from, to   int
	filled     int
	afterBlank bool
	// afterBad is the fault of an earlier record that was passed over.
	afterBad *Error
}

// Detect works out the layout from the start of a file, or from all of it if whole is set.
// The layout has no names if the sample holds no complete row. A syntax error is an *Error.
func Detect(sample []byte, whole bool, o Options) (Layout, error) {
	l := Layout{Newline: '\n'}
	if bytes.Count(sample, []byte{'\r'}) > 2*bytes.Count(sample, []byte{'\n'}) {
		l.Newline = '\r'
	}
	if isBinary(sample[:min(len(sample), 512)], o.Reject) {
		return l, fault.Dataf("the file is not text, or its encoding is unusual; set file_format or csv_encoding")
	}
	start, delimiter := 0, o.delimiter()
	if declared, end := sepLine(sample); end > 0 {
		start = end
		if delimiter == "" {
			delimiter = declared
		}
	}
	if o.Header > 0 {
		start = 0
		for line := 1; line < o.Header && start < len(sample); line++ {
			start = lineEnd(sample, start)
		}
		if whole && start == len(sample) && o.Header > 1 {
			return l, fault.Dataf("csv_header is %d, but the file has fewer lines", o.Header)
		}
	}
	if delimiter == "" {
		var err error
		if delimiter, err = chooseDelimiter(sample, start, whole, o); err != nil {
			return l, err
		}
	}
	l.Dialect = o.dialect(delimiter[0])
	rows, bad := readRecords(sample, start, whole, l.Dialect, o)
	if len(rows) == 0 && bad != nil {
		return l, bad
	} else if len(rows) == 0 {
		return l, nil
	}
	if o.Header == 0 {
		var err error
		if l.Titles, err = findHeader(sample, rows, o); err != nil {
			return l, err
		}
	}
	header := rows[l.Titles]
	if header.afterBad != nil {
		return l, header.afterBad
	}
	l.Width = len(header.fields)
	l.Names, l.Required, l.Body = make([]string, len(header.fields)), header.filled, header.from
	if o.Header >= 0 {
		l.Body, l.header = header.to, string(bytes.TrimRight(sample[header.from:header.to], "\r\n"))
		for i, f := range header.fields {
			name := sample[f.From:f.To]
			if f.Escaped {
				name = l.In(f).Unescape(nil, name)
			}
			l.Names[i] = string(bytes.TrimSpace(bytes.TrimPrefix(name, []byte("\ufeff"))))
		}
	}
	l.chooseStyles(sample, whole, o)
	return l, nil
}

// isBinary looks for zero bytes, which a few bad rows may have.
func isBinary(b []byte, reject bool) bool {
	lines, zeros := 0, 0
	for i, end := 0, 0; i < len(b); i, lines = end, lines+1 {
		if end = lineEnd(b, i); bytes.IndexByte(b[i:end], 0) < 0 {
			continue
		}
		if zeros++; !reject || i == 0 {
			return true
		}
	}
	return 3*zeros > lines
}

func lineEnd(b []byte, i int) int {
	n := bytes.IndexAny(b[i:], "\r\n")
	if n < 0 {
		return len(b)
	}
	if bytes.HasPrefix(b[i+n:], []byte("\r\n")) {
		n++
	}
	return i + n + 1
}

// sepLine reads Excel's first line, such as sep=;
func sepLine(b []byte) (delimiter string, end int) {
	end = lineEnd(b, 0)
	line := strings.Trim(string(b[:min(end, 4096)]), "\"\r\n")
	if len(line) < 5 || !strings.EqualFold(line[:4], "sep=") || !usable(line[4:5]) || line[4] == '"' || strings.Trim(line[5:], line[4:5]+" ") != "" {
		return "", 0
	}
	return line[4:5], end
}

// wholeRecords returns the start of a file without the record that it ends in.
func (s *Shape) wholeRecords(b []byte, from int, reject bool) []byte {
	if !reject {
		return b[:from+s.Cut(b[from:])]
	}
	end, _ := s.CutPast(b[from:], len(b)/4)
	return b[:from+end]
}

// readRecords returns the first records that are not blank, and the error that stopped it.
func readRecords(b []byte, i int, whole bool, d Dialect, o Options) (rows []record, _ *Error) {
	anyRow := Shape{Dialect: d, Width: maxFields}
	if !whole {
		b = anyRow.wholeRecords(b, i, o.Reject)
	}
	// The line that csv_header names is the header, even if it starts as a comment does.
	if o.Header > 0 && d.isComment(b, i) {
		i += len(d.Comment)
	}
	var passed *Error
	for blank := false; i < len(b) && len(rows) < layoutRows; {
		fields, next, err := d.Record(nil, b, i)
		if err != nil && (!o.Reject || len(rows) == 0) {
			return rows, err
		} else if err != nil {
			damage, _ := anyRow.Spoils(b, err, next, true)
			i, passed = damage.End, cmp.Or(passed, err)
			continue
		}
		filled := Filled(fields, b)
		if filled > 0 {
			rows = append(rows, record{fields, i, next, filled, blank, passed})
		}
		i, blank = next, filled == 0 && (blank || len(fields) > 0)
	}
	return rows, nil
}

// usual returns the commonest size of the rows, the larger in a tie, and how many have it.
func usual(rows []record, size func(record) int) (common, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		n := size(r)
		counts[n]++
		if counts[n] > count || counts[n] == count && n > common {
			common, count = n, counts[n]
		}
	}
	return common, count
}

// chooseDelimiter takes the character that splits the header, and gives the most rows the header's width.
func chooseDelimiter(b []byte, start int, whole bool, o Options) (string, error) {
	best, rival := ",", ""
	if o.Tabs {
		best = "\t"
	}
	bestScore, bestWidth := 0, 0
	for _, d := range []string{"\t", ",", ";", "|"} {
		if !bytes.Contains(b[start:], []byte(d)) || d == o.quote() || d == o.escape() {
			continue
		}
		rows, _ := readRecords(b, start, whole, o.dialect(d[0]), o)
		titles := 0
		if o.Header == 0 && len(rows) > 0 {
			titles, _ = findHeader(b, rows, o)
		}
		if rows = rows[titles:]; len(rows) == 0 || len(rows[0].fields) < 2 {
			continue
		}
		score := 0
		for _, r := range rows {
			if len(r.fields) >= max(rows[0].filled, 2) && r.filled <= len(rows[0].fields) {
				score++
			}
		}
		// One column whose values sometimes hold this character is not a table under a title.
		labels, _ := headerSigns(b, rows)
		isTable := 10*score >= 9*len(rows) || 2*score > len(rows) && (labels > 0 || o.Reject && len(rows[0].fields) > 2)
		if titles > 0 && (!isTable || score < 2) {
			continue
		}
		switch width := len(rows[0].fields); {
		case score > bestScore || score == bestScore && width > bestWidth && best != "\t":
			best, rival, bestScore, bestWidth = d, "", score, width
		case score == bestScore && width == bestWidth && best != "\t":
			rival = d
		}
	}
	if rival != "" {
		return "", fault.Dataf("the fields could be separated by %q or by %q; set csv_delimiter", best, rival)
	}
	return best, nil
}

// looksLikeData reports whether a field is a number or a date.
func looksLikeData(b []byte, f Field) bool {
	field := bytes.TrimSpace(b[f.From:f.To])
	for _, read := range []func(dst, field []byte) ([]byte, bool){pointNumber, commaNumber, dayFirstDate, monthFirstDate} {
		if _, ok := read(nil, field); ok {
			return true
		}
	}
	return false
}

// headerSigns counts the fields of rows[0] that are words above numbers, and those that are numbers themselves.
// Years and dates count as neither, since they often head columns.
func headerSigns(b []byte, rows []record) (labels, numbers int) {
	for i, f := range rows[0].fields {
		field := b[f.From:f.To]
		_, isDate := dayFirstDate(nil, field)
		isYear := len(field) == 4 && countDigits(field) == 4 && (field[0] == '2' && field[1] == '0' || field[0] == '1' && field[1] == '9')
		switch {
		case f.Blank(b) || i > 0 && (isYear || isDate):
		case looksLikeData(b, f):
			numbers++
		case len(rows) > 1 && i < len(rows[1].fields) && looksLikeData(b, rows[1].fields[i]):
			labels++
		}
	}
	return labels, numbers
}

// findHeader returns the number of rows above the header.
func findHeader(b []byte, rows []record, o Options) (int, error) {
	if o.Reject {
		rows = withoutMisfits(rows)
	}
	width, _ := usual(rows, func(r record) int { return len(r.fields) })
	filled, _ := usual(rows, func(r record) int { return r.filled })
	titles, lone := 0, true
	for ; titles < len(rows); titles++ {
		r := rows[titles]
		if r.filled >= filled || r.filled > 1 && len(r.fields) >= width && 2*r.filled > filled {
			break
		}
		lone = lone && r.filled == 1
	}
	if titles > 0 && titles < len(rows) {
		labels, numbers := headerSigns(b, rows[titles:])
		if numbers == 0 && (lone || labels > 0 || rows[titles].afterBlank) {
			return titles, nil
		}
		if lone && filled > 2 {
			return 0, errTitleOrHeader
		}
	}
	if secondRowMayBeHeader(b, rows, o.Null) {
		return 0, errTitleOrHeader
	}
	if labels, numbers := headerSigns(b, rows); numbers > 0 && labels == 0 {
		return 0, fault.Dataf("the first row holds numbers or dates, so it may not be a header; set csv_header to 1 if it is, to the header's line if it is a title, or to none")
	}
	return 0, nil
}

// withoutMisfits leaves out the rows that do not fit the first one of the usual width, and come after it.
func withoutMisfits(rows []record) []record {
	width, most := usual(rows, func(r record) int { return len(r.fields) })
	if likeFirst := len(rows[0].fields); rows[0].filled > 1 && 2*most <= len(rows) {
		if same := slices.DeleteFunc(slices.Clone(rows), func(r record) bool { return len(r.fields) != likeFirst }); len(same) == most {
			width = likeFirst
		}
	}
	first := slices.IndexFunc(rows, func(r record) bool { return len(r.fields) == width })
	return slices.DeleteFunc(slices.Clone(rows), func(r record) bool {
		return r.from > rows[first].from && (r.filled > width || len(r.fields) < rows[first].filled)
	})
}

var errTitleOrHeader = fault.Dataf("the first row could be a title or the header; set csv_header to the header's line")

// secondRowMayBeHeader finds a title that is as wide as its table, such as "Sales, March" above two columns.
// The second row must be all words, one of them above nothing but numbers, and the first must be unlike a header.
func secondRowMayBeHeader(b []byte, rows []record, null []string) bool {
	if len(rows) < 3 || rows[1].filled < rows[0].filled {
		return false
	}
	first, second, labels := rows[0], rows[1], 0
	for i, f := range second.fields[:second.filled] {
		word := strings.ToLower(string(bytes.TrimSpace(b[f.From:f.To])))
		if start, _ := utf8.DecodeRuneInString(word); !unicode.IsLetter(start) || slices.Contains(placeholders, word) || f.IsOneOf(null, b) || looksLikeData(b, f) {
			return false
		}
		if !slices.ContainsFunc(rows[2:], func(r record) bool { return i >= len(r.fields) || !looksLikeData(b, r.fields[i]) }) {
			labels++
		}
	}
	padded := func(r record) bool { return r.filled > 1 && b[r.fields[1].From] == ' ' }
	isData := func(f Field) bool { return looksLikeData(b, f) }
	return labels > 0 && (second.afterBlank && !rows[2].afterBlank || first.filled < second.filled ||
		padded(first) && !padded(second) || slices.ContainsFunc(first.fields, isData))
}

// placeholders stand for a number that is missing.
var placeholders = []string{"na", "n/a", "nan", "null", "none", "inf"}
