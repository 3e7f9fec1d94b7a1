package jsonscan

import "bytes"

// LooseString returns the end of the string at b[i], whatever its bytes and escapes, if it closes on its line.
func LooseString(b []byte, i int) (end int, closed bool) {
	for i++; i < len(b) && b[i] != '\n'; i++ {
		switch b[i] {
		case '"':
			return i + 1, true
		case '\\':
			if At(b, i+1) != '\n' {
				i++
			}
		}
	}
	return 0, false
}

// LooseSkip returns the end of the value at b[i], if its punctuation is sound. Its strings and words may be wrong.
func LooseSkip(b []byte, i int) (end int, ok bool) {
	var closers []byte
	for {
		switch c := At(b, i); {
		case i >= len(b) || len(closers) > 2*MaxDepth:
			return 0, false
		case c == '{' || c == '[':
			closers, i = append(closers, c+2), Space(b, i+1)
			if At(b, i) != c+2 {
				continue
			}
		case c == '"':
			if i, ok = LooseString(b, i); !ok {
				return 0, false
			}
		default:
			// The word may be empty, as after a trailing comma.
			n := bytes.IndexAny(b[i:], "\"{}[],:\n")
			if n < 0 {
				return 0, false
			}
			i += n
		}
		for ; len(closers) > 0 && At(b, Space(b, i)) == closers[len(closers)-1]; closers = closers[:len(closers)-1] {
			i = Space(b, i) + 1
		}
		if len(closers) == 0 {
			return i, true
		}
		if i = Space(b, i); At(b, i) != ',' && At(b, i) != ':' {
			return 0, false
		}
		i = Space(b, i+1)
	}
}
