package normalize

import (
	"encoding/binary"
	"unsafe"

	"github.com/silt/silt/internal/base/jsonscan"
)

// keyHead is the first 16 bytes of a quoted key and its colon, so that two comparisons recognise most keys.
type keyHead struct{ words, masks [2]uint64 }

func (n *node) setQuotedKey(quoted string) {
	var text, mask [16]byte
	for i := range copy(text[:], quoted+":") {
		mask[i] = 0xff
	}
	n.quotedKey = quoted
	for i := range n.head.words {
		n.head.words[i], n.head.masks[i] = binary.LittleEndian.Uint64(text[8*i:]), binary.LittleEndian.Uint64(mask[8*i:])
	}
}

// usualReach is more than usualMembers looks past a key, except along a string.
const usualReach = 64

// unchecked reads text at offsets that the caller has checked. The compiler's checks would be a third of usualMembers.
type unchecked struct{ start unsafe.Pointer }

func (u unchecked) at(i int) byte { return *(*byte)(unsafe.Add(u.start, i)) }

func (u unchecked) word(i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(u.start, i))[:])
}

// usualMembers takes the members from b[i] on, for as long as each has the key that came there last time and a simple value.
// It only shortens the way: jsonObject gives the same cells, and takes over at the first member that is anything else.
// It returns where it stopped and the next guess, which is nil once the object has ended.
//
// The loop calls nothing, which keeps its variables in registers.
func (t *tape) usualMembers(b []byte, i int, guess **node, row int32, object uint64) (int, **node) {
	const null, truth, fals = 'n' | 'u'<<8 | 'l'<<16 | 'l'<<24, 't' | 'r'<<8 | 'u'<<16 | 'e'<<24, 'f' | 'a'<<8 | 'l'<<16 | 's'<<24
	text, limit := unchecked{unsafe.Pointer(unsafe.SliceData(b))}, len(b)-usualReach
	for {
		f := *guess
		if f == nil || f.seenIn == object {
			return i, guess
		}
		from := i + len(f.quotedKey) + 1
		if from > limit || (text.word(i)^f.head.words[0])&f.head.masks[0]|(text.word(i+8)^f.head.words[1])&f.head.masks[1] != 0 {
			return i, guess
		}
		if len(f.quotedKey) >= 16 {
			key := unchecked{unsafe.Pointer(unsafe.StringData(f.quotedKey))}
			for k := len(f.quotedKey) - 8; k >= 8; k -= 8 {
				if text.word(i+k) != key.word(k) || text.at(from-1) != ':' {
					return i, guess
				}
			}
		}
		if text.at(from) == ' ' {
			from++
		}
		var end, size int
		var kind cellKind
		switch w := text.word(from); {
		case byte(w) == '"':
			from++
			if end = t.marks.Next(from); end > limit || text.at(end) != '"' {
				return i, guess
			}
			kind, size, end = jsonString, end-from, end+1
		case byte(w) <= '9':
			if end = from; byte(w) == '-' {
				end++
				w = text.word(end)
			}
			digits := jsonscan.LeadingDigits(w)
			if digits == 8 {
				digits += jsonscan.LeadingDigits(text.word(end + 8))
			}
			// One test for both, since a zero alone is common and cannot be predicted.
			if digits == 0 || uint64(byte(w)^'0')|uint64(1)>>(uint(digits-1)&63) == 0 {
				return i, guess
			}
			kind, end = jsonInteger, end+digits
			if text.at(end) == '.' {
				if digits = jsonscan.LeadingDigits(text.word(end + 1)); digits == 0 {
					return i, guess
				}
				if digits == 8 {
					if digits += jsonscan.LeadingDigits(text.word(end + 9)); digits == 16 {
						digits += jsonscan.LeadingDigits(text.word(end + 17))
					}
				}
				kind, end = jsonNumber, end+1+digits
			}
			size = end - from
		case uint32(w) == null:
			if t.keepsNulls {
				return i, guess
			}
			size, end = -1, from+len("null")
		default:
			// No branch tells true from false either.
			isFalse := int(w >> 1 & 1)
			if uint32(w)^uint32(-isFalse)&(truth^fals) != truth || text.at(from+3+isFalse) != 'e' {
				return i, guess
			}
			kind, end = anyTrue+cellKind(isFalse), from+len("true")+isFalse
		}
		after := text.at(end)
		if after != ',' && after != '}' {
			return i, guess
		}
		if size >= 0 {
			n := len(f.cells)
			if n == 0 || n == cap(f.cells) {
				return i, guess
			}
			f.cells = f.cells[:n+1]
			f.cells[n] = spanCell(row, kind, from, from+size)
		}
		f.seenIn = object
		if after == '}' {
			return end + 1, nil
		}
		if i, guess = end+1, &f.next; text.at(i) == ' ' {
			i++
		}
	}
}

// markJSON serves the parsing of a segment, until unmark.
func (t *tape) markJSON(s *segment) { t.marks = jsonscan.Mark(t.buf[:s.to], s.from) }

func (t *tape) unmark() {
	if t.marks != nil {
		t.marks.Release()
		t.marks = nil
	}
}
