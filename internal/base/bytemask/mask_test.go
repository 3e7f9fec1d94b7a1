package bytemask

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzMark(f *testing.F) {
	var every []byte
	for c := range 256 {
		every = append(every, byte(c))
	}
	for _, text := range [][]byte{nil, every, every[32:96], every[:128], bytes.Repeat([]byte(`{"a": "b\"c"}`+"\n"), 20)} {
		f.Add(text, uint(0), byte('"'), byte('\\'))
		f.Add(text, uint(70), byte(0xa7), byte(0))
	}
	f.Fuzz(func(t *testing.T, text []byte, start uint, x, y byte) {
		isHigh := func(c byte) bool { return c >= 0x80 }
		chosen, portable := make([]byte, len(text)/block*8), make([]byte, len(text)/block*8)
		high := slices.ContainsFunc(text[:len(chosen)*8], isHigh)
		if mark(chosen, text, x, y) != high || markPortable(portable, text, x, y) != high || !slices.Equal(chosen, portable) {
			t.Fatalf("this processor marks %x, and the portable code %x, or one is wrong about ASCII", chosen, portable)
		}
		if ASCII(text) == slices.ContainsFunc(text, isHigh) {
			t.Fatalf("ASCII returns %t", ASCII(text))
		}
		from := int(start % uint(len(text)+1))
		m := Mark(text, from, x, y)
		defer m.Release()
		if m.ASCII && slices.ContainsFunc(text[from:], isHigh) || !m.ASCII && !slices.ContainsFunc(text, isHigh) {
			t.Fatalf("ASCII is %t", m.ASCII)
		}
		for i, want := len(text), len(text); i >= from; i-- {
			if i < len(text) && (text[i] == x || text[i] == y || text[i] < ' ') {
				want = i
			}
			if got := m.Next(i); got != want {
				t.Fatalf("Next(%d) = %d, want %d", i, got, want)
			}
		}
	})
}
