package normalize

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/format/csvscan"
)

// cell is one value that is not null. It points into its tape's buffer, or holds a Go number in the same bits.
// The compiler keeps a struct of up to four fields in registers, and builds any other in memory, which is several times slower.
type cell struct {
	row int32
	cellForm
	off, size uint32
}

type cellForm struct {
	kind  cellKind
	style csvscan.Style
	nanos int16 // of a time, or the escapes of a CSV field
}

type cellKind uint8

const (
	jsonInteger cellKind = iota
	jsonNumber
	jsonString
	jsonEscaped
	jsonNested
	csvField
	sheetDate
	csvEscaped
	csvEmpty // "", which is empty text, but null in a column of any other type
	goText
	goBytes
	// The rest point at nothing.
	anyTrue
	anyFalse
	goInt
	goFloat
	goTime
)

func spanCell(row int32, kind cellKind, from, to int) cell {
	return cell{row: row, cellForm: cellForm{kind: kind}, off: uint32(from), size: uint32(to - from)}
}

func wordCell(row int32, kind cellKind, word uint64) cell {
	return cell{row: row, cellForm: cellForm{kind: kind}, off: uint32(word >> 32), size: uint32(word)}
}

func timeCell(row int32, micros int64, nanos int16) cell {
	c := wordCell(row, goTime, uint64(micros))
	c.nanos = nanos
	return c
}

func boolCell(row int32, truth bool) cell {
	return wordCell(row, anyFalse-cellKind(cast.BoolValue(truth).Int), 0)
}

func (c cell) withEscapes(e csvscan.Escapes) cell {
	c.kind, c.nanos = csvEscaped, int16(e.Quote)<<8|int16(e.Escape)
	return c
}

func (c cell) escapes() csvscan.Escapes {
	return csvscan.Escapes{Quote: byte(c.nanos >> 8), Escape: byte(c.nanos)}
}

func (c cell) word() int64             { return int64(c.off)<<32 | int64(c.size) }
func (c cell) bytes(buf []byte) []byte { return buf[c.off : c.off+c.size] }
func (c cell) fromCSV() bool           { return c.kind >= csvField && c.kind <= csvEmpty }

// class is the type that a value has when it is left to itself.
type class uint8

const (
	classText class = iota
	classBigint
	classDouble
	classBool
	classTimestamp
	classBinary
	classJSON
	classDate
)

var classes = [...]struct {
	name string
	typ  arrow.DataType
}{
	classText:      {"text", textType},
	classBigint:    {"bigint", bigintType},
	classDouble:    {"double", doubleType},
	classBool:      {"bool", boolType},
	classTimestamp: {"timestamp", cast.TimestampType},
	classBinary:    {"binary", binaryType},
	classJSON:      {"json", textType},
	classDate:      {"date", arrow.FixedWidthTypes.Date32},
}

// cellReader turns cells into values, each of which holds until the next.
type cellReader struct {
	buf                   []byte
	scratch, standardized []byte
}

// value returns c as it was written.
func (r *cellReader) value(c cell) cast.Value {
	switch c.kind {
	case jsonInteger, jsonNumber:
		return cast.Value{Kind: cast.Number, Bytes: c.bytes(r.buf)}
	case jsonEscaped:
		r.scratch = jsonscan.Unescape(r.scratch[:0], c.bytes(r.buf))
		return cast.Value{Kind: cast.Text, Bytes: r.scratch}
	case csvEscaped:
		r.scratch = c.escapes().Unescape(r.scratch[:0], c.bytes(r.buf))
		return cast.Value{Kind: cast.Text, Bytes: r.scratch}
	case jsonNested:
		return cast.Value{Kind: cast.JSON, Bytes: c.bytes(r.buf)}
	case goBytes:
		return cast.Value{Kind: cast.Binary, Bytes: c.bytes(r.buf)}
	case anyTrue, anyFalse:
		return cast.BoolValue(c.kind == anyTrue)
	case goInt:
		return cast.Value{Kind: cast.Int, Int: c.word()}
	case goFloat:
		return cast.Value{Kind: cast.Float, Float: math.Float64frombits(uint64(c.word()))}
	case goTime:
		return cast.Value{Kind: cast.Timestamp, Int: c.word(), Nanos: c.nanos}
	}
	return cast.Value{Kind: cast.Text, Bytes: c.bytes(r.buf)}
}

// standard returns a CSV field without padding, and with its number or date in the standard spelling.
func (r *cellReader) standard(c cell) (cast.Value, csvscan.Reading) {
	v := r.value(c)
	var reading csvscan.Reading
	r.standardized, reading = c.style.Standardize(r.standardized[:0], bytes.Trim(v.Bytes, " \t"))
	if len(r.standardized) == 0 {
		return cast.Value{}, reading
	}
	v.Bytes = r.standardized
	return v, reading
}

// class returns c's own type. Text is taken for a timestamp only if times is set.
func (r *cellReader) class(c cell, times bool) class {
	switch c.kind {
	case jsonInteger:
		if _, ok := cast.ParseInt(c.bytes(r.buf)); ok {
			return classBigint
		}
	case jsonNumber:
		if _, ok := cast.ParseFloat(c.bytes(r.buf)); ok {
			return classDouble
		}
	case jsonString, jsonEscaped:
		if _, _, ok := cast.ParseTimestamp(r.value(c).Bytes); ok && times {
			return classTimestamp
		}
	case csvField, csvEscaped:
		if v, reading := r.standard(c); reading != csvscan.Foreign && c.style&csvscan.OtherMark == 0 {
			return fieldClass(v.Bytes, times)
		}
	case sheetDate:
		return classDate
	case jsonNested:
		return classJSON
	case goBytes:
		return classBinary
	case anyTrue, anyFalse:
		return classBool
	case goInt:
		return classBigint
	case goFloat:
		return classDouble
	case goTime:
		return classTimestamp
	}
	return classText
}

func fieldClass(s []byte, times bool) class {
	if _, ok := cast.ParseInt(s); ok {
		return classBigint
	}
	// Without a point or a sign, 12e3 is more likely a code, and a run of digits is too long for a bigint.
	if _, ok := cast.ParseFloat(s); ok && bytes.ContainsAny(s[1:], ".+-Nn") {
		return classDouble
	}
	if _, ok := cast.ParseBool(s); ok {
		return classBool
	}
	if _, _, ok := cast.ParseTimestamp(s); ok && times {
		return classTimestamp
	}
	return classText
}
