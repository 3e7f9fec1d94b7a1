package jsonscan

import (
	"bytes"
	"iter"
	"unicode/utf8"
)

// Unescape appends the text of a checked string, given without its quotes.
func Unescape(dst, s []byte) []byte {
	for len(s) > 0 {
		if s[0] != '\\' {
			plain := bytes.IndexByte(s, '\\')
			if plain < 0 {
				return append(dst, s...)
			}
			dst, s = append(dst, s[:plain]...), s[plain:]
		}
		r, size := escape(s)
		dst, s = utf8.AppendRune(dst, r), s[max(size, 1):]
	}
	return dst
}

// Unquote returns the text of a checked string. It may share memory with quoted.
func Unquote(quoted []byte) []byte {
	s := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(s, '\\') < 0 {
		return s
	}
	return Unescape(nil, s)
}

var escapeLetters = [' ']byte{'\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

// Quote appends s as a string, escaping no more than JSON requires.
func Quote[T string | []byte](dst []byte, s T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case escapeLetters[c] != 0:
			dst = append(dst, '\\', escapeLetters[c])
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(dst, '"')
}

// Compact appends a checked value without white space or needless escapes.
func Compact(dst, b []byte) []byte {
	for i := 0; i < len(b); {
		if b[i] != '"' {
			if b[i] > ' ' {
				dst = append(dst, b[i])
			}
			i++
			continue
		}
		end, escaped, err := String(b, i)
		switch {
		case err != nil:
			return append(dst, b[i:]...)
		case escaped:
			dst = Quote(dst, Unquote(b[i:end]))
		default:
			dst = append(dst, b[i:end]...)
		}
		i = end
	}
	return dst
}

// Members yields the keys and values of a checked object, or nil and each item of a checked list.
func Members(b []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for i := Space(b, 1); i < len(b) && b[i] != b[0]+2; {
			var key []byte
			if b[0] == '{' {
				end, _, err := String(b, i)
				if err != nil {
					return
				}
				key, i = Unquote(b[i:end]), Space(b, Space(b, end)+1)
			}
			end, err := Skip(b, i, 0)
			if err != nil || !yield(key, b[i:end]) {
				return
			}
			if i = Space(b, end); At(b, i) == ',' {
				i = Space(b, i+1)
			}
		}
	}
}
