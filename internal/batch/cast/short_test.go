package cast

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"testing"
)

func FuzzShortAgreesWithTheParsers(f *testing.F) {
	for text := range strings.FieldsSeq("0 7 00 01 12345678 0.5 00.5 1. .5 1.2.3 999999.9 0.000001 1e5 -1 1x /: true TRUE fAlse truee fals \x14rue") {
		f.Add([]byte(text+"1.345678"), uint8(len(text)-1))
		f.Add([]byte(text+".\xff      "), uint8(len(text)-1))
	}
	f.Fuzz(func(t *testing.T, b []byte, size uint8) {
		if len(b) < 8 {
			return
		}
		s, text := Short{binary.LittleEndian.Uint64(b), int(size%8) + 1}, b[:size%8+1]
		plain := !bytes.ContainsAny(text, "-eEIN")
		n, ok := s.Int()
		if want, valid := ParseInt(text); ok != (valid && plain) || ok && n != want {
			t.Errorf("%q as an integer: %d, %t", text, n, ok)
		}
		x, ok := s.Float()
		if want, valid := ParseFloat(text); ok != (valid && plain) || ok && math.Float64bits(x) != math.Float64bits(want) {
			t.Errorf("%q as a float: %v, %t", text, x, ok)
		}
		n, ok = s.Bool()
		if want, valid := ParseBool(text); ok != valid || ok && n != BoolValue(want).Int {
			t.Errorf("%q as a boolean: %d, %t", text, n, ok)
		}
	})
}
