package csvscan

import (
	"bytes"
	"strings"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// Style is the way that one column of one file spells its numbers or dates.
type Style uint8

// The styles.
const (
	Plain        Style = iota // as JSON does
	DecimalPoint              // 1,234.5
	DecimalComma              // 1.234,5
	UnknownMark               // 1,234, and nothing shows which of those it is
	DayFirst                  // 31/12/2026
	MonthFirst                // 12/31/2026
	UnknownOrder              // 01/02/2026, and nothing shows which of those it is
)

// OtherMark is added to the style of a column whose decimal mark is not that of its file.
// Its values are numbers only where something else says that they are.
const OtherMark Style = 1 << 7

// Reading says how a field relates to its column's style.
type Reading uint8

// The readings.
const (
	Read      Reading = iota
	Ambiguous         // it has two meanings
	Foreign           // it does not follow the style, so it is only text
)

// IsDate reports whether s is a style of dates.
func (s Style) IsDate() bool { return s >= DayFirst && s <= UnknownOrder }

// Doubt ends the sentence about an ambiguous field.
func (s Style) Doubt() string {
	if s.IsDate() {
		return "could have its day or its month first; set csv_date_order to dmy or mdy, or hint the column as text"
	}
	return `could have a decimal mark or a thousands separator; set csv_decimal to "." or ",", or hint the column as text`
}

// Standardize appends the field with its number as JSON writes it, or its date in ISO 8601.
// Any other field is appended as it is.
func (s Style) Standardize(dst, field []byte) ([]byte, Reading) {
	var first, second func(dst, field []byte) ([]byte, bool)
	s &^= OtherMark
	switch s {
	case Plain, DecimalPoint:
		first = pointNumber
	case DecimalComma:
		first = commaNumber
	case UnknownMark:
		first, second = pointNumber, commaNumber
	case DayFirst:
		first = dayFirstDate
	case MonthFirst:
		first = monthFirstDate
	case UnknownOrder:
		first, second = dayFirstDate, monthFirstDate
	}
	if s == Plain && bytes.IndexByte(field, ',') >= 0 {
		return append(dst, field...), Read
	}
	out, ok := first(dst, field)
	if second != nil {
		other, alsoOK := second(nil, field)
		if ok && alsoOK && !bytes.Equal(out[len(dst):], other) {
			return out, Ambiguous
		}
		if !ok && alsoOK {
			out, ok = append(dst, other...), true
		}
	}
	if ok {
		return out, Read
	}
	// Python, R and Polars write these for Infinity.
	if name := bytes.TrimPrefix(field, []byte{'-'}); !s.IsDate() && (string(name) == "inf" || string(name) == "Inf") {
		return append(append(dst, field[:len(field)-len(name)]...), "Infinity"...), Read
	}
	if end, _ := jsonscan.Number(field, 0); s == DecimalComma && end == len(field) && bytes.IndexByte(field, '.') >= 0 {
		return append(dst, field...), Foreign
	}
	return append(dst, field...), Read
}

// IsAnyDate reports whether field is a date or a timestamp, in ISO 8601 or in any style.
func IsAnyDate(field []byte) bool {
	var space [64]byte
	if _, ok := cast.ParseDate(field); ok {
		return true
	} else if _, _, ok := cast.ParseTimestamp(field); ok {
		return true
	} else if _, ok := date(space[:0], field, true); ok {
		return true
	}
	_, ok := date(space[:0], field, false)
	return ok
}

func pointNumber(dst, field []byte) ([]byte, bool) { return number(dst, field, '.', ",") }
func commaNumber(dst, field []byte) ([]byte, bool) { return number(dst, field, ',', ".") }

func countDigits(s []byte) (n int) {
	for n < len(s) && s[n]-'0' < 10 {
		n++
	}
	return n
}

// number reads digits that may be grouped by separator, an apostrophe or a no-break space.
// Plain spaces group only a number with a fraction, since 123 456 789 may be a telephone number.
func number(dst, s []byte, mark byte, separator string) ([]byte, bool) {
	if jsonscan.At(s, 0) == '-' {
		dst, s = append(dst, '-'), s[1:]
	}
	n := countDigits(s)
	if n > 1 && s[0] == '0' || n == 0 && jsonscan.At(s, 0) != mark {
		return dst, false
	}
	if n == 0 {
		dst = append(dst, '0')
	}
	groupable := n > 0 && n <= 3 && s[0] != '0'
	dst, s = append(dst, s[:n]...), s[n:]
	for _, sep := range [...]string{separator, "'", "’", "\u00a0", "\u202f", " "} {
		if !groupable || !jsonscan.Word(s, 0, sep) || sep == " " && bytes.IndexByte(s, mark) < 0 {
			continue
		}
		// Indian grouping has pairs before the last three digits.
		for n = 3; jsonscan.Word(s, 0, sep); s = s[n:] {
			s = s[len(sep):]
			if n = countDigits(s); n != 3 && (n != 2 || sep != ",") {
				return dst, false
			}
			dst = append(dst, s[:n]...)
		}
		if n != 3 {
			return dst, false
		}
		break
	}
	if jsonscan.At(s, 0) == mark {
		if n = countDigits(s[1:]); n == 0 {
			return dst, false
		}
		dst, s = append(append(dst, '.'), s[1:1+n]...), s[1+n:]
	}
	if jsonscan.At(s, 0)|0x20 == 'e' {
		digits := bytes.TrimLeft(s[1:], "+-")
		return append(dst, s...), len(digits) > 0 && len(s)-len(digits) <= 2 && countDigits(digits) == len(digits)
	}
	return dst, len(s) == 0
}

func dayFirstDate(dst, field []byte) ([]byte, bool)   { return date(dst, field, true) }
func monthFirstDate(dst, field []byte) ([]byte, bool) { return date(dst, field, false) }

var months = [...]string{"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december"}

// datePart reads a number, or the English name of a month, whose width is 0.
func datePart(s []byte) (value, width int, rest []byte) {
	if width = countDigits(s); width > 0 {
		for _, c := range s[:min(width, 4)] {
			value = value*10 + int(c-'0')
		}
		return value, width, s[width:]
	}
	n := 0
	for n < len(s) && s[n]|0x20-'a' < 26 {
		n++
	}
	for i, name := range months {
		if n >= 3 && n <= len(name) && strings.EqualFold(name[:n], string(s[:n])) {
			return i + 1, 0, s[n:]
		}
	}
	return 0, -1, s
}

// date reads a date with a four-digit year, and the time after it.
func date(dst, s []byte, dayFirst bool) ([]byte, bool) {
	var value, width [3]int
	var separators [2][]byte
	for i := range value {
		value[i], width[i], s = datePart(s)
		if width[i] < 0 || width[i] == 3 || width[i] > 4 {
			return dst, false
		}
		if i < 2 {
			rest := bytes.TrimLeft(s, "./-, ")
			separators[i], s = s[:len(s)-len(rest)], rest
			if len(separators[i]) > 2 {
				return dst, false
			}
		}
	}
	named := width[0] == 0 || width[1] == 0
	if !named && (!bytes.Equal(separators[0], separators[1]) || bytes.IndexAny(separators[0], "./-") != 0) {
		return dst, false
	}
	year, month, day := 2, 0, 1
	switch {
	case width[0] == 4:
		year, month, day = 0, 1, 2
	case width[1] == 0 || dayFirst && !named:
		month, day = 1, 0
	}
	if width[year] != 4 || width[day] == 0 || width[day] > 2 || width[month] > 2 {
		return dst, false
	}
	start := len(dst)
	dst = appendPair(appendPair(dst, value[year]/100), value[year]%100)
	dst = appendPair(append(appendPair(append(dst, '-'), value[month]), '-'), value[day])
	if len(s) == 0 {
		_, ok := cast.ParseDate(dst[start:])
		return dst, ok
	}
	clock := bytes.TrimLeft(s, ", T")
	dst, ok := appendClock(append(dst, 'T'), clock)
	_, _, valid := cast.ParseTimestamp(dst[start:])
	return dst, ok && valid && len(clock) < len(s)
}

func appendPair(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

func appendClock(dst, s []byte) ([]byte, bool) {
	hour, width, s := datePart(s)
	if width < 1 || width > 2 {
		return dst, false
	}
	if n := len(s) - 2; n > 0 && s[n+1]|0x20 == 'm' && (s[n]|0x20 == 'a' || s[n]|0x20 == 'p') {
		if hour < 1 || hour > 12 {
			return dst, false
		}
		hour %= 12
		if s[n]|0x20 == 'p' {
			hour += 12
		}
		s = bytes.TrimRight(s[:n], " \u202f")
	}
	return append(appendPair(dst, hour), s...), true
}
