package sqlread

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/internal/batch/cast"
)

// micros orders times exactly. SQLite keeps them in several forms, and its own functions stop at milliseconds.
func micros(result sqlite3.Context, arguments ...sqlite3.Value) {
	switch value := arguments[0]; value.Type() {
	case sqlite3.INTEGER, sqlite3.FLOAT:
		if at, ok := numberedTime(value.Float()); ok {
			result.ResultInt64(at)
		}
	default:
		if t, ok := cast.ParseTime(joinZone(value.RawText()), cast.DateAlone); ok {
			result.ResultInt64(t.Micros)
		}
	}
}

// numberedTime reads a number as SQLite's 'auto' does: as a Julian day if it can be one, and else as Unix seconds.
func numberedTime(n float64) (micros int64, ok bool) {
	const epochJulianDay, secondsPerDay = 2_440_587.5, 86_400
	if days := n - epochJulianDay; days >= firstDay && days < lastDay+1 {
		// A double tells no finer than the millisecond here.
		return int64(math.Round(days*secondsPerDay*1000)) * 1000, true
	}
	seconds, fraction := math.Modf(n)
	return int64(seconds)*1e6 + int64(math.Round(fraction*1e6)), n >= firstDay*secondsPerDay && n < (lastDay+1)*secondsPerDay
}

// joinZone drops the spaces that SQLite allows before a time's zone, and after the time.
func joinZone(text []byte) []byte {
	text = bytes.TrimRight(text, " ")
	if i := bytes.LastIndexByte(text, ' '); i > len("2006-01-02") && bytes.IndexByte([]byte("+-Z"), text[i+1]) >= 0 {
		return append(bytes.Clone(bytes.TrimRight(text[:i], " ")), text[i+1:]...)
	}
	return text
}

// sqliteTime converts a value for a column of dates or timestamps. What is no such time stays as it is, and is refused later.
func sqliteTime(v cast.Value, c *column) cast.Value {
	switch v.Kind {
	case cast.Text:
		v.Bytes = joinZone(v.Bytes)
	case cast.Int, cast.Float:
		n := v.Float
		if v.Kind == cast.Int {
			n = float64(v.Int)
		}
		at, ok := numberedTime(n)
		c.numbered = true
		if ok && c.typ.ID() == arrow.TIMESTAMP {
			return cast.Value{Kind: cast.Timestamp, Int: at}
		} else if ok && at%microsPerDay == 0 {
			return cast.Value{Kind: cast.Date, Int: at / microsPerDay}
		}
	}
	return v
}
