package cast

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/silt/silt/internal/base/jsonscan"
)

// view reads b as a string for the length of one call.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ParseInt reads an integer in its one plain spelling: no plus sign and no leading zero.
func ParseInt(s []byte) (int64, bool) {
	negative := len(s) > 0 && s[0] == '-'
	if negative {
		s = s[1:]
	}
	if len(s) == 0 || len(s) > 19 || s[0] == '0' && len(s) > 1 {
		return 0, false
	}
	var n uint64
	for ; len(s) >= 8; s = s[8:] {
		w := binary.LittleEndian.Uint64(s)
		if jsonscan.LeadingDigits(w) < 8 {
			return 0, false
		}
		n = n*1e8 + jsonscan.DigitsValue(w, 8)
	}
	for _, c := range s {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// ParseFloat reads a JSON number, unless a double would lose some of its digits.
func ParseFloat(s []byte) (float64, bool) {
	if f, ok := parseShortFloat(s); ok {
		return f, true
	}
	end, integer := jsonscan.Number(s, 0)
	if end == 0 || end != len(s) {
		return 0, false
	}
	f, err := strconv.ParseFloat(view(s), 64)
	if err != nil {
		return 0, false
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return f, true
	}
	if integer {
		return f, math.Abs(f) < 1<<53 || strconv.FormatFloat(f, 'f', 0, 64) == view(s)
	}
	var space [32]byte
	digits, _ := significant(space[:0], s)
	// Programs print doubles with up to 17 digits.
	if size := math.Abs(f); len(digits) <= 17 && size < 1<<53 && size > 1e-300 {
		return f, true
	}
	return f, printsAs(f, 64, digits)
}

// parseShortFloat reads up to 15 digits, for which one division rounds correctly.
func parseShortFloat(s []byte) (float64, bool) {
	sign := 1.0
	if len(s) > 0 && s[0] == '-' {
		sign, s = -1, s[1:]
	}
	if len(s) == 0 || len(s) > 15 || s[0] == '0' && len(s) > 1 && s[1] != '.' {
		return 0, false
	}
	var n int64
	places := 0
	for i, c := range s {
		switch {
		case c-'0' < 10:
			n = n*10 + int64(c-'0')
		case c == '.' && places == 0 && i > 0 && i < len(s)-1:
			places = len(s) - 1 - i
		default:
			return 0, false
		}
	}
	return sign * float64(n) / powersOfTen[places], true
}

// printsAs reports whether f gives back the significant digits that it was read from.
func printsAs(f float64, bits int, digits []byte) bool {
	if len(digits) == 0 || len(digits) > 800 {
		return len(digits) == 0
	}
	for _, precision := range []int{-1, len(digits) - 1} {
		if printed, _ := significant(nil, strconv.AppendFloat(nil, f, 'e', precision, bits)); bytes.Equal(printed, digits) {
			return true
		}
	}
	return false
}

// significant takes a finite JSON number apart: its size is digits * 10^exponent, and digits has no zero at either end.
func significant(dst, s []byte) (digits []byte, exponent int) {
	fraction := false
	for i, c := range s {
		if c|0x20 == 'e' {
			e, _ := strconv.ParseInt(view(s[i+1:]), 10, 30) // It saturates.
			exponent += int(e)
			break
		}
		if c-'0' > 9 {
			fraction = fraction || c == '.'
			continue
		}
		if fraction {
			exponent--
		}
		if c != '0' || len(dst) > 0 {
			dst = append(dst, c)
		}
	}
	digits = bytes.TrimRight(dst, "0")
	return digits, exponent + len(dst) - len(digits)
}

// parseScaled reads a JSON number times 10^scale, which must be whole and have at most precision digits.
func parseScaled(s []byte, precision, scale int32) (n decimal128.Num, ok bool) {
	if end, _ := jsonscan.Number(s, 0); end == 0 || end != len(s) || s[end-1]-'0' > 9 {
		return n, false
	}
	var space [48]byte
	digits, exponent := significant(space[:0], s)
	if len(digits) == 0 {
		return n, true
	}
	if exponent += int(scale); exponent < 0 || len(digits)+exponent > int(precision) {
		return n, false
	}
	for _, c := range digits {
		n = n.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(c - '0')))
	}
	n = n.IncreaseScaleBy(int32(exponent))
	if s[0] == '-' {
		n = n.Negate()
	}
	return n, true
}

// AppendFloat formats a float with the fewest digits that read back as it, and never as an integer.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e16 || size != 0 && size < 1e-5:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	case f == math.Trunc(f):
		return strconv.AppendFloat(dst, f, 'f', 1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func (v Value) integer() (int64, bool) {
	switch v.Kind {
	case Int:
		return v.Int, true
	case Float, Float32:
		return int64(v.Float), v.Float == math.Trunc(v.Float) && v.Float >= -(1<<63) && v.Float < 1<<63
	case Number, Text:
		if n, ok := ParseInt(v.Bytes); ok {
			return n, true
		}
		// Text such as 12e3 is more likely a code than a number.
		if v.Kind == Text && bytes.ContainsAny(v.Bytes, "eE") {
			return 0, false
		}
		n, ok := parseScaled(v.Bytes, 19, 0)
		return int64(n.LowBits()), ok && n.HighBits() == int64(n.LowBits())>>63
	}
	return 0, false
}

func (v Value) float64() (float64, bool) {
	switch v.Kind {
	case Int:
		f := float64(v.Int)
		return f, f < 1<<63 && int64(f) == v.Int
	case Float, Float32:
		return v.Float, true
	case Number, Text:
		return ParseFloat(v.Bytes)
	}
	return 0, false
}

// float32 accepts a number that a float holds exactly, or that it prints as, such as 0.1.
func (v Value) float32() (float32, bool) {
	f, ok := v.float64()
	if narrow := float32(f); !ok || float64(narrow) == f || math.IsNaN(f) {
		return narrow, ok
	}
	back, err := strconv.ParseFloat(strconv.FormatFloat(float64(float32(f)), 'e', -1, 32), 64)
	return float32(f), err == nil && back == f && f != math.Trunc(f)
}

func (v Value) decimal(t *arrow.Decimal128Type) (decimal128.Num, bool) {
	switch v.Kind {
	case Number, Text:
		return parseScaled(v.Bytes, t.Precision, t.Scale)
	case Int, Float, Float32:
		return parseScaled(v.AppendText(nil), t.Precision, t.Scale)
	}
	return decimal128.Num{}, false
}
