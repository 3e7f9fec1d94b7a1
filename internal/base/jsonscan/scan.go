// Package jsonscan validates and takes apart JSON in place, without building values.
// It accepts RFC 8259 in UTF-8, and also NaN, Infinity and -Infinity, which Python writes.
package jsonscan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth limits how deep objects and lists may nest.
const MaxDepth = 200

// Error is a fault at a byte offset. At the end of the input, it means that the input is cut short.
type Error struct {
	Offset  int
	Problem string
}

func (e *Error) Error() string { return e.Problem }

// Expected reports that something else stands at b[i].
func Expected(b []byte, i int, what string) *Error {
	if i >= len(b) {
		return &Error{len(b), "expected " + what + ", but the input ends; it may have been cut short"}
	}
	r, _ := utf8.DecodeRune(b[i:])
	return &Error{i, fmt.Sprintf("expected %s, found %q", what, r)}
}

// TooDeep reports nesting past MaxDepth.
func TooDeep(i int) *Error {
	return &Error{i, fmt.Sprintf("objects and lists nest deeper than the limit of %d levels", MaxDepth)}
}

// Space returns the first offset from i on that holds no white space.
func Space(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// At returns b[i], or 0 past the end.
func At(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// String checks the string whose opening quote is at b[i], and returns the offset past its closing quote.
func String(b []byte, i int) (end int, escaped bool, err *Error) {
	i++
	for {
		// Eight bytes at a time, up to a quote, backslash, control character or non-ASCII byte.
		for i+8 <= len(b) {
			w := binary.LittleEndian.Uint64(b[i:])
			stops := ((w ^ lowBits*'"' - lowBits) | (w ^ lowBits*'\\' - lowBits) | (w - lowBits*' ') | w) & highBits
			if stops != 0 {
				i += bits.TrailingZeros64(stops) >> 3
				break
			}
			i += 8
		}
		if i >= len(b) {
			return 0, false, Expected(b, i, "a closing quote")
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1, escaped, nil
		case c == '\\':
			_, size := escape(b[i:])
			if size == 0 {
				return 0, false, &Error{i, "a string has a bad escape, or half of a surrogate pair"}
			}
			i, escaped = i+size, true
		case c == '\n' || c == '\r':
			return 0, false, &Error{i, "the line ends inside a string"}
		case c < ' ':
			return 0, false, &Error{i, fmt.Sprintf("a string holds the control character %q, which must be escaped", c)}
		case c < utf8.RuneSelf:
			i++
		default:
			for i < len(b) && b[i] >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(b[i:])
				if size == 1 {
					return 0, false, &Error{i, "the text is not valid UTF-8; save the file as UTF-8"}
				}
				i += size
			}
		}
	}
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape decodes the escape that b starts with. Its size is 0 if it is not valid.
func escape(b []byte) (r rune, size int) {
	if c := shortEscapes[At(b, 1)]; c != 0 {
		return rune(c), 2
	}
	if r = codeUnit(b); r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(b[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func codeUnit(b []byte) (r rune) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	for _, c := range b[2:6] {
		switch {
		case c-'0' < 10:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// Number returns the end of the number at b[i], or i if there is none, and whether it is written as an integer.
func Number(b []byte, i int) (end int, integer bool) {
	start := i
	if At(b, i) == '-' {
		i++
	}
	switch c := At(b, i); {
	case c == '0':
		i++
	case c-'1' < 9:
		i = digits(b, i+1)
	case Word(b, i, "Infinity"):
		return i + len("Infinity"), false
	case Word(b, start, "NaN"):
		return start + len("NaN"), false
	default:
		return start, false
	}
	integer = true
	if At(b, i) == '.' && At(b, i+1)-'0' < 10 {
		i, integer = digits(b, i+2), false
	}
	if At(b, i)|0x20 == 'e' {
		j := i + 1
		if c := At(b, j); c == '+' || c == '-' {
			j++
		}
		if At(b, j)-'0' < 10 {
			i, integer = digits(b, j), false
		}
	}
	return i, integer
}

func digits(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if n := LeadingDigits(binary.LittleEndian.Uint64(b[i:])); n < 8 {
			return i + n
		}
	}
	for uint(i) < uint(len(b)) && b[i]-'0' < 10 {
		i++
	}
	return i
}

// Word reports whether word stands at b[i].
func Word(b []byte, i int, word string) bool {
	return len(b)-i >= len(word) && string(b[i:i+len(word)]) == word
}

// Skip checks the value at b[i], which lies inside depth others, and returns its end.
func Skip(b []byte, i, depth int) (int, *Error) {
	switch c := At(b, i); {
	case c == '"':
		end, _, err := String(b, i)
		return end, err
	case c == '{' || c == '[':
		return skipNested(b, i, depth+1)
	case Word(b, i, "true"), Word(b, i, "null"):
		return i + 4, nil
	case Word(b, i, "false"):
		return i + 5, nil
	}
	if end, _ := Number(b, i); end > i {
		return end, nil
	}
	return 0, Expected(b, i, "a value")
}

func skipNested(b []byte, i, depth int) (int, *Error) {
	if depth > MaxDepth {
		return 0, TooDeep(i)
	}
	closer := b[i] + 2 // In ASCII each closing bracket is two past its opener.
	if i = Space(b, i+1); At(b, i) == closer {
		return i + 1, nil
	}
	for {
		var err *Error
		if closer == '}' {
			if At(b, i) != '"' {
				return 0, Expected(b, i, "a key in double quotes")
			}
			if i, _, err = String(b, i); err != nil {
				return 0, err
			}
			if i = Space(b, i); At(b, i) != ':' {
				return 0, Expected(b, i, "':'")
			}
			i = Space(b, i+1)
		}
		if i, err = Skip(b, i, depth); err != nil {
			return 0, err
		}
		switch i = Space(b, i); At(b, i) {
		case closer:
			return i + 1, nil
		case ',':
			i = Space(b, i+1)
		default:
			return 0, Expected(b, i, fmt.Sprintf("',' or '%c'", closer))
		}
	}
}

// Valid reports whether b holds one value and nothing else.
func Valid(b []byte) bool {
	end, err := Skip(b, Space(b, 0), 0)
	return err == nil && Space(b, end) == len(b)
}
