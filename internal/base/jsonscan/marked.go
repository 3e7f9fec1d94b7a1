package jsonscan

import (
	"unicode/utf8"

	"github.com/silt/silt/internal/base/bytemask"
)

// Mark finds, in b[from:], the bytes at which a string may end. It returns nil unless that text is UTF-8.
func Mark(b []byte, from int) *bytemask.Mask {
	m := bytemask.Mark(b, from, '"', '\\')
	if !m.ASCII && !utf8.Valid(b[from:]) {
		m.Release()
		return nil
	}
	return m
}

// MarkedString is String for text that Mark has seen. m may be nil.
func MarkedString(m *bytemask.Mask, b []byte, start int) (end int, escaped bool, err *Error) {
	for i := start + 1; m != nil; escaped = true {
		i = m.Next(i)
		if At(b, i) == '"' {
			return i + 1, escaped, nil
		}
		if At(b, i) != '\\' {
			break
		}
		_, size := escape(b[i:])
		if size == 0 {
			break
		}
		i += size
	}
	return String(b, start)
}
