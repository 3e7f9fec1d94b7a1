package xlsxread

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/batch/cast"
)

// numberFormat is what a cell's format says that its number is.
type numberFormat uint8

const (
	plainNumber numberFormat = iota
	dateAlone
	dateAndTime
	timeOfDay
	elapsedTime
)

func (b *Book) readStyles(p *part) {
	custom := map[string]numberFormat{}
	var ids []string
	for name := range p.children {
		switch string(name) {
		case "numFmts":
			for range p.children {
				a := p.entry(len(custom))
				custom[a["numFmtId"]] = formatOf(a["formatCode"])
			}
		case "cellXfs":
			for range p.children {
				ids = append(ids, p.entry(len(ids))["numFmtId"])
			}
		}
	}
	for _, id := range ids {
		format, ok := custom[id]
		if !ok {
			format = builtInFormat(id)
		}
		b.formats = append(b.formats, format)
	}
}

// builtInFormat knows the formats that a workbook need not spell out. Those from 27 on are East Asian and Thai.
func builtInFormat(id string) numberFormat {
	switch n, _ := strconv.Atoi(id); {
	case n == 22, n == 77:
		return dateAndTime
	case n == 46, n == 79:
		return elapsedTime
	case n >= 18 && n <= 21, n >= 32 && n <= 35, n == 45, n == 47, n == 55, n == 56, n == 75, n == 76, n == 78, n == 80:
		return timeOfDay
	case n >= 14 && n <= 17, n >= 27 && n <= 36, n >= 50 && n <= 58, n >= 71 && n <= 74, n == 81:
		return dateAlone
	}
	return plainNumber
}

// decoration matches what a format code prints as it is, and its colours, conditions and locales.
var decoration = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p`) })

func formatOf(code string) numberFormat {
	elapsed := false
	code = decoration().ReplaceAllStringFunc(strings.ToLower(code), func(match string) string {
		elapsed = elapsed || len(match) > 2 && match[0] == '[' && strings.Trim(match, "[hms]") == ""
		return ""
	})
	code, _, _ = strings.Cut(code, ";")
	hasTime := strings.ContainsAny(code, "hs")
	// Beside hours or seconds, m is the minute.
	hasDate := strings.ContainsAny(code, "yd") || !hasTime && strings.Contains(code, "m")
	switch {
	case elapsed:
		return elapsedTime
	case strings.ContainsAny(code, "#?") || strings.HasPrefix(code, "0"):
		return plainNumber // Its letters are a unit that lacks quotes.
	case hasDate && hasTime:
		return dateAndTime
	case hasDate:
		return dateAlone
	case hasTime:
		return timeOfDay
	}
	return plainNumber
}

// appendNumber spells a stored number, which may have 17 digits for 0.1, in the shortest way that keeps its value.
func (b *Book) appendNumber(dst, stored []byte, format numberFormat) (_ []byte, _ Kind, ok bool) {
	if format == plainNumber && isInteger(stored) {
		return append(dst, stored...), Number, true
	}
	f, err := strconv.ParseFloat(string(stored), 64)
	if err != nil {
		return dst, Number, false
	}
	if format != plainNumber {
		if dst, kind, ok := b.appendTime(dst, f, format); ok {
			return dst, kind, true
		}
	}
	if f == 0 {
		return append(dst, '0'), Number, true
	} else if f == math.Trunc(f) && math.Abs(f) < 9e18 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64), Number, true
	}
	return cast.AppendFloat(dst, f, 64), Number, true
}

// isInteger accepts any length, since some writers store more digits than Excel would keep.
func isInteger(s []byte) bool {
	if len(s) > 1 && s[0] == '-' {
		s = s[1:]
	}
	for _, c := range s {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(s) > 0 && s[0] != '0'
}

const millisPerDay = 86_400_000

// appendTime keeps what a format hides, such as the time of a date. Excel's times are exact to the millisecond.
// It reports false for a number that is no day of the calendar.
func (b *Book) appendTime(dst []byte, days float64, format numberFormat) (_ []byte, _ Kind, ok bool) {
	const pastYear9999, longestSpan = 3e6, 366
	if !(math.Abs(days) < pastYear9999) {
		return dst, Number, false
	}
	millis := int64(math.Round(days * millisPerDay))
	noDay := !b.from1904 && millis >= 0 && millis < millisPerDay
	if format == elapsedTime || format == timeOfDay && math.Abs(days) < longestSpan || format == dateAndTime && noDay {
		return appendClock(dst, millis), Time, true
	}
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	switch day := millis / millisPerDay; {
	case b.from1904:
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	case noDay, day == 60: // Excel counts a 29 February 1900.
		return dst, Number, false
	case day > 0 && day < 60:
		millis += millisPerDay
	}
	t := time.UnixMilli(epoch.UnixMilli() + millis).UTC()
	switch {
	case t.Year() < 1 || t.Year() > 9999:
		return dst, Number, false
	case format == dateAlone && millis%millisPerDay == 0:
		return t.AppendFormat(dst, time.DateOnly), Date, true
	}
	dst = t.AppendFormat(dst, time.RFC3339Nano)
	return dst[:len(dst)-len("Z")], Time, true
}

func appendClock(dst []byte, millis int64) []byte {
	if millis < 0 {
		dst, millis = append(dst, '-'), -millis
	}
	dst = fmt.Appendf(dst, "%02d:%02d:%02d", millis/3_600_000, millis/60_000%60, millis/1000%60)
	if millis%1000 != 0 {
		dst = fmt.Appendf(dst, ".%03d", millis%1000)
	}
	return dst
}
