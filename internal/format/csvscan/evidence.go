package csvscan

import (
	"bytes"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// votes counts the values that can be read in only the first way, only the second, and both with different results.
type votes struct{ first, second, doubtful int }

func (v *votes) add(first, second func(dst, field []byte) ([]byte, bool), field, space []byte) (ok bool) {
	a, okA := first(space[:0], field)
	b, okB := second(a[len(a):], field)
	switch {
	case okA && okB && !bytes.Equal(a, b):
		v.doubtful++
	case okA && !okB:
		v.first++
	case okB && !okA:
		v.second++
	}
	return okA || okB
}

// choose returns unknown unless all the votes go one way.
func (v votes) choose(first, second, unknown Style) Style {
	switch {
	case v.first > 0 && v.second == 0:
		return first
	case v.second > 0 && v.first == 0:
		return second
	}
	return unknown
}

func (v votes) open() bool { return v.doubtful > 0 && v.first+v.second == 0 }

// evidence is what a sample shows of one column.
type evidence struct {
	integers, others, numbers, dates, isoDates, addresses int
	// separator follows the first number of its dates.
	separator    byte
	marks, order votes
	commas       bool
}

func (e *evidence) add(field, space []byte) {
	const enough = 200
	if len(field) == 0 || e.others > enough && !e.marks.open() && !e.order.open() {
		return
	}
	if _, ok := cast.ParseInt(field); ok {
		e.integers++
		return
	}
	e.others++
	_, isDate := cast.ParseDate(field)
	_, _, isTime := cast.ParseTimestamp(field)
	switch {
	case isDate || isTime:
		e.isoDates++
	case bytes.Count(field, []byte{'.'}) == 3 && bytes.IndexByte(field, ',') < 0:
		e.addresses++ // An IP address says nothing about thousands.
	case e.marks.add(pointNumber, commaNumber, field, space):
		e.numbers++
		e.commas = e.commas || bytes.IndexByte(field, ',') >= 0
	case e.order.add(dayFirstDate, monthFirstDate, field, space):
		e.dates++
		e.separator = jsonscan.At(field, countDigits(field))
	}
}

func (e *evidence) holdsDates() bool {
	return e.dates > 0 && 2*(e.dates+e.isoDates) >= e.others+e.integers
}

func (e *evidence) holdsNumbers() bool {
	return !e.holdsDates() && 2*(e.numbers+e.integers) >= e.others+e.integers
}

// gather looks at the good rows of a sample.
func (l *Layout) gather(b []byte, whole bool, o Options) []evidence {
	if !whole {
		b = l.wholeRecords(b, l.Body, o.Reject)
	}
	columns := make([]evidence, l.Width)
	var first []evidence
	var fields []Field
	space := make([]byte, 256)
	for i := l.Body; i < len(b); {
		var bad *Error
		if fields, i, bad = l.Record(fields[:0], b, i); bad != nil {
			damage, _ := l.Spoils(b, bad, i, true)
			i = damage.End
		} else if l.Fits(fields, b) {
			for j, f := range fields[:min(len(fields), len(columns))] {
				if len(o.Null) == 0 || !f.IsOneOf(o.Null, b) {
					columns[j].add(f.text(b), space)
				}
			}
			if first == nil {
				first = slices.Clone(columns)
			}
		}
	}
	l.Units = areUnits(first, columns)
	return columns
}

// areUnits reports a first row without a number or a date, which has the only text of some column of numbers.
func areUnits(first, all []evidence) (found bool) {
	for i, e := range first {
		if e.integers+e.numbers+e.dates+e.isoDates > 0 {
			return false
		}
		found = found || e.others == 1 && all[i].others-all[i].numbers == 1 && all[i].integers+all[i].numbers > 1
	}
	return found
}

// chooseStyles goes by the settings, else by the column's own values, else by those of the other columns.
func (l *Layout) chooseStyles(b []byte, whole bool, o Options) {
	columns := l.gather(b, whole, o)
	const footerRows = 3
	l.numbered = columns[0].others <= footerRows && columns[0].integers > columns[0].others
	var marks votes
	// 13.02.2026 says nothing about 01/02/2026.
	orders := map[byte]votes{}
	for _, e := range columns {
		if e.holdsDates() {
			order := orders[e.separator]
			orders[e.separator] = votes{first: order.first + e.order.first, second: order.second + e.order.second}
		} else if e.holdsNumbers() {
			marks.first, marks.second = marks.first+e.marks.first, marks.second+e.marks.second
		}
	}
	styles := make([]Style, len(columns))
	for i, e := range columns {
		switch dates := e.holdsDates() || e.dates > 0 && e.numbers+e.integers == 0; {
		case dates && strings.EqualFold(o.DateOrder, "dmy"):
			styles[i] = DayFirst
		case dates && strings.EqualFold(o.DateOrder, "mdy"):
			styles[i] = MonthFirst
		case dates:
			styles[i] = e.order.choose(DayFirst, MonthFirst, orders[e.separator].choose(DayFirst, MonthFirst, UnknownOrder))
		case o.Decimal == ".":
			styles[i] = DecimalPoint
		case o.Decimal == ",":
			styles[i] = DecimalComma
		case e.addresses > 0 && e.numbers == 0 && e.integers == 0:
			styles[i] = Plain
		default:
			// Files with semicolons mostly come from places where 1.234 is a whole number.
			unknown := Plain
			if e.commas || l.Delimiter == ';' {
				unknown = UnknownMark
			}
			styles[i] = e.marks.choose(DecimalPoint, DecimalComma, marks.choose(DecimalPoint, DecimalComma, unknown))
			// A file has one decimal mark. Where its numbers show two, the delimiter tells which.
			others := e.marks.second
			if l.Delimiter == ';' {
				others = e.marks.first
			}
			if marks.first > 0 && marks.second > 0 && others > 0 && e.holdsNumbers() {
				styles[i] |= OtherMark
			}
		}
	}
	l.Styles = styles
}
