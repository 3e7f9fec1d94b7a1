package csvscan

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/fault"
)

// Options are the user's settings, all optional.
type Options struct {
	Delimiter, Encoding, Decimal string
	// DateOrder is dmy or mdy.
	DateOrder string
	// Header is the line that holds the header: 0 to detect it, and -1 if there is none.
	Header int
	// SkipFooter is the number of lines to leave out at the end.
	SkipFooter int
	// Null lists the unquoted fields that mean null.
	Null []string
	// Tabs says that the file's name suggests tabs, which settles a doubt about the delimiter.
	Tabs bool
}

// Layout is how one file was written.
type Layout struct {
	Delimiter, Newline byte
	// Names holds the header's fields, which may be blank or repeated.
	Names  []string
	Styles []Style
	// Required is the number of fields that each row must have.
	Required int
	// Body is the offset of the first row.
	Body int
	// Titles counts the rows above the header that were skipped unasked.
	Titles int
}

// layoutRows is the number of rows that decide the delimiter and the header.
const layoutRows = 200

type record struct {
	fields     []Field
	from, to   int
	filled     int
	afterBlank bool
}

var delimiterNames = map[string]string{"tab": "\t", `\t`: "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

// Check reports a setting that has no meaning.
func (o Options) Check() error {
	switch d := o.delimiter(); {
	case d != "" && !usable(d):
		return fault.Configf(`csv_delimiter: %q is not one punctuation character or "tab"`, o.Delimiter)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fault.Configf(`csv_decimal: %q is neither "." nor ","`, o.Decimal)
	case o.DateOrder != "" && !strings.EqualFold(o.DateOrder, "dmy") && !strings.EqualFold(o.DateOrder, "mdy"):
		return fault.Configf("csv_date_order: %q is neither dmy nor mdy", o.DateOrder)
	case o.Header < -1:
		return fault.Configf("csv_header: %d is not a line number", o.Header)
	}
	return nil
}

func usable(d string) bool { return len(d) == 1 && d[0] < 0x80 && !strings.Contains("\"\r\n", d) }

func (o Options) delimiter() string {
	if d, ok := delimiterNames[strings.ToLower(o.Delimiter)]; ok {
		return d
	}
	return o.Delimiter
}

// Detect works out the layout from the start of a file, or from all of it if whole is set.
// The layout has no names if the sample holds no complete row. A syntax error is an *Error.
func Detect(sample []byte, whole bool, o Options) (Layout, error) {
	l := Layout{Newline: '\n'}
	if bytes.Count(sample, []byte{'\r'}) > 2*bytes.Count(sample, []byte{'\n'}) {
		l.Newline = '\r'
	}
	if bytes.IndexByte(sample[:min(len(sample), 512)], 0) >= 0 {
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
	l.Delimiter = delimiter[0]
	rows, bad := readRecords(sample, start, whole, l.Delimiter)
	if len(rows) == 0 && bad != nil {
		return l, bad
	} else if len(rows) == 0 {
		return l, nil
	}
	if o.Header == 0 {
		var err error
		if l.Titles, err = findHeader(sample, rows); err != nil {
			return l, err
		}
	}
	header := rows[l.Titles]
	l.Names, l.Required, l.Body = make([]string, len(header.fields)), header.filled, header.from
	if o.Header >= 0 {
		l.Body = header.to
		for i, f := range header.fields {
			name := sample[f.From:f.To]
			if f.Escaped {
				name = Unescape(nil, name)
			}
			l.Names[i] = string(bytes.TrimSpace(bytes.TrimPrefix(name, []byte("\ufeff"))))
		}
	}
	l.Styles = chooseStyles(sample, whole, l, o)
	return l, nil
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
	if len(line) < 5 || !strings.EqualFold(line[:4], "sep=") || !usable(line[4:5]) || strings.Trim(line[5:], line[4:5]+" ") != "" {
		return "", 0
	}
	return line[4:5], end
}

// readRecords returns the first records that are not blank, and the error that stopped it.
func readRecords(b []byte, i int, whole bool, delimiter byte) (rows []record, _ *Error) {
	if !whole {
		b = b[:i+Cut(b[i:], delimiter)]
	}
	for blank := false; i < len(b) && len(rows) < layoutRows; {
		fields, next, err := Record(nil, b, i, delimiter)
		if err != nil {
			return rows, err
		}
		filled := Filled(fields, b)
		if filled > 0 {
			rows = append(rows, record{fields, i, next, filled, blank})
		}
		i, blank = next, filled == 0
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
		if !bytes.Contains(b[start:], []byte(d)) {
			continue
		}
		rows, _ := readRecords(b, start, whole, d[0])
		titles := 0
		if o.Header == 0 && len(rows) > 0 {
			titles, _ = findHeader(b, rows)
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
		if titles > 0 && (10*score < 9*len(rows) || score < 2) {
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
func findHeader(b []byte, rows []record) (int, error) {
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
	if secondRowMayBeHeader(b, rows) {
		return 0, errTitleOrHeader
	}
	if labels, numbers := headerSigns(b, rows); numbers > 0 && labels == 0 {
		return 0, fault.Dataf("the first row holds numbers or dates, so it may not be a header; set csv_header to 1 if it is, to the header's line if it is a title, or to none")
	}
	return 0, nil
}

var errTitleOrHeader = fault.Dataf("the first row could be a title or the header; set csv_header to the header's line")

// secondRowMayBeHeader finds a title that is as wide as its table, such as "Sales, March" above two columns.
// The second row must be all words, one of them above nothing but numbers, and the first must be unlike a header.
func secondRowMayBeHeader(b []byte, rows []record) bool {
	if len(rows) < 3 || rows[1].filled < rows[0].filled {
		return false
	}
	first, second, labels := rows[0], rows[1], 0
	for i, f := range second.fields[:second.filled] {
		word := strings.ToLower(string(bytes.TrimSpace(b[f.From:f.To])))
		if start, _ := utf8.DecodeRuneInString(word); !unicode.IsLetter(start) || slices.Contains(placeholders, word) || looksLikeData(b, f) {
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
