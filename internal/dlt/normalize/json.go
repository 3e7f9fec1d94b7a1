package normalize

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"unsafe"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/format/charset"
)

// ReadJSON reads objects, and arrays of objects, with any white space between them.
func (n *Normalizer) ReadJSON(ctx context.Context, name string, r io.Reader) error {
	r, _, err := charset.Unicode(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return n.feed(ctx, r, &jsonFormat{}, segment{name: name, newline: '\n'})
}

// jsonFormat cuts after a row, or after an array of rows.
type jsonFormat struct {
	inArray bool
	// newest ends the input unless it is cut.
	newest *jsonPiece
}

func (f *jsonFormat) parser() func(*tape, *segment) error {
	piece := &jsonPiece{startsInArray: f.inArray, last: true}
	f.newest = piece
	return func(t *tape, s *segment) error { return t.jsonRows(s, piece) }
}

func (f *jsonFormat) cut(b []byte) int {
	end := 0
	if !f.inArray {
		end = lastLineBreakBetweenObjects(b)
	}
	if end == 0 {
		end = f.cutByBrackets(b)
	}
	f.newest.last, f.newest.endsInArray = end == 0, f.inArray
	return end
}

// lastLineBreakBetweenObjects needs no scan from the start. A string holds no raw line break,
// and inside an object or array a comma would stand between '}' and '{'.
func lastLineBreakBetweenObjects(b []byte) int {
	for end := len(b); ; {
		i := bytes.LastIndexByte(b[:end], '\n')
		if i < 0 {
			return 0
		}
		end = len(bytes.TrimRight(b[:i], " \t\r\n"))
		if end > 0 && b[end-1] == '}' && jsonscan.At(b, jsonscan.Space(b, i)) == '{' {
			return i + 1
		}
	}
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

func (f *jsonFormat) cutByBrackets(b []byte) (end int) {
	inArray, depth := f.inArray, 0
	for i := 0; i < len(b); i++ {
		if !structural[b[i]] {
			continue
		}
		switch c := b[i]; {
		case c == '"':
			next, closed := jsonscan.LooseString(b, i)
			if !closed {
				return end
			}
			i = next - 1
		case c == '[' && depth == 0 && !inArray:
			inArray = true
		case c == '{' || c == '[':
			depth++
		case depth > 1:
			depth--
		default:
			inArray = inArray && depth == 1
			depth, end, f.inArray = 0, i+1, inArray
		}
	}
	return end
}

// jsonPiece says where a piece lies among the rows of its file.
type jsonPiece struct {
	// startsInArray has the piece start after a row of an array.
	startsInArray, endsInArray bool
	// last is set if the piece ends the input.
	last bool
}

func (t *tape) jsonRows(s *segment, piece *jsonPiece) error {
	t.markJSON(s)
	defer t.unmark()
	b, inArray := t.buf[:s.to], piece.startsInArray
	for i := jsonscan.Space(b, s.from); i < len(b) || inArray && piece.last; i = jsonscan.Space(b, i) {
		switch c := jsonscan.At(b, i); {
		case inArray && c == ']':
			i, inArray = i+1, false
			continue
		case inArray && c != ',':
			return t.rowError(s, i, jsonscan.Expected(b, i, "',' or ']'"))
		case inArray:
			i = jsonscan.Space(b, i+1)
		case c == '[' && (!t.schema.opts.Reject || piece.endsInArray || opensRows(b, i)):
			i, inArray = jsonscan.Space(b, i+1), true
			if jsonscan.At(b, i) == ']' {
				continue
			}
		}
		var end int
		var err error
		if jsonscan.At(b, i) == '{' {
			end, err = t.jsonObject(b, i, t.root, int32(len(t.spans)), 1)
		} else {
			err = jsonscan.Expected(b, i, "a row, which is a JSON object")
		}
		if err == nil {
			t.spans = append(t.spans, span{uint32(i), uint32(end)})
		} else if end, err = t.badJSON(s, i, inArray, err); err != nil {
			return err
		}
		i = end
	}
	if s.overlong {
		return t.rowTooLong(s, s.from, "remove the white space")
	}
	return nil
}

// jsonObject takes apart the object at b[i] as the fields of n, and returns its end.
func (t *tape) jsonObject(b []byte, i int, n *node, row int32, depth int) (int, error) {
	if i = jsonscan.Space(b, i+1); jsonscan.At(b, i) == '}' {
		return i + 1, nil
	}
	t.objects++
	object := t.objects
	for guess := &n.first; ; {
		if t.marks != nil {
			if i, guess = t.usualMembers(b, i, guess, row, object); guess == nil {
				return i, nil
			}
			i = jsonscan.Space(b, i)
		}
		var err error
		f := *guess
		if f != nil && jsonscan.Word(b, i, f.quotedKey) {
			i += len(f.quotedKey)
		} else if f, i, err = t.jsonKey(b, i, n); err != nil {
			return 0, err
		} else {
			*guess = f
		}
		guess = &f.next
		if f.seenIn == object {
			t.repeated++
			t.overwrite(f, row)
		}
		f.seenIn = object
		if jsonscan.At(b, i) != ':' {
			if i = jsonscan.Space(b, i); jsonscan.At(b, i) != ':' {
				return 0, jsonscan.Expected(b, i, "':'")
			}
		}
		if i, err = t.jsonValue(b, jsonscan.Space(b, i+1), f, row, depth); err != nil {
			return 0, err
		}
		switch i = jsonscan.Space(b, i); jsonscan.At(b, i) {
		case ',':
			i = jsonscan.Space(b, i+1)
		case '}':
			return i + 1, nil
		default:
			return 0, jsonscan.Expected(b, i, "',' or '}'")
		}
	}
}

func (t *tape) jsonKey(b []byte, i int, n *node) (*node, int, error) {
	if jsonscan.At(b, i) != '"' {
		return nil, 0, jsonscan.Expected(b, i, "a key in double quotes")
	}
	end, escaped, bad := jsonscan.MarkedString(t.marks, b, i)
	if bad != nil {
		return nil, 0, bad
	}
	key := b[i+1 : end-1]
	if escaped {
		key = jsonscan.Unescape(nil, key)
	}
	f, err := t.field(n, unsafe.String(unsafe.SliceData(key), len(key)))
	if err == nil && escaped && f.quotedKey != string(b[i:end]) {
		f.setQuotedKey(string(b[i:end]))
	}
	return f, end, err
}

// jsonValue stores the value at b[i] in n, and returns its end.
func (t *tape) jsonValue(b []byte, i int, n *node, row int32, depth int) (int, error) {
	switch c := jsonscan.At(b, i); c {
	case '"':
		end, escaped, bad := jsonscan.MarkedString(t.marks, b, i)
		if bad != nil {
			return 0, bad
		}
		kind := jsonString
		if escaped {
			kind = jsonEscaped
		}
		t.put(n, spanCell(row, kind, i+1, end-1))
		return end, nil
	case '{', '[':
		return t.jsonNested(b, i, n, row, depth)
	case 'n':
		if jsonscan.Word(b, i, "null") {
			t.putNull(n, row)
			return i + 4, nil
		}
	case 't':
		if jsonscan.Word(b, i, "true") {
			t.put(n, spanCell(row, anyTrue, i, i))
			return i + 4, nil
		}
	case 'f':
		if jsonscan.Word(b, i, "false") {
			t.put(n, spanCell(row, anyFalse, i, i))
			return i + 5, nil
		}
	default:
		if end, integer := jsonscan.Number(b, i); end > i {
			kind := jsonNumber
			if integer {
				kind = jsonInteger
			}
			t.put(n, spanCell(row, kind, i, end))
			return end, nil
		}
	}
	return 0, jsonscan.Expected(b, i, "a value")
}

func (t *tape) jsonNested(b []byte, i int, n *node, row int32, depth int) (int, error) {
	switch {
	case t.staysWhole(n):
		end, bad := jsonscan.Skip(b, i, depth)
		if bad != nil {
			return 0, bad
		}
		t.put(n, spanCell(row, jsonNested, i, end))
		return end, nil
	case depth >= jsonscan.MaxDepth:
		return 0, jsonscan.TooDeep(i)
	case b[i] == '{':
		return t.jsonObject(b, i, n, row, depth+1)
	}
	if i = jsonscan.Space(b, i+1); jsonscan.At(b, i) == ']' {
		return i + 1, nil
	}
	items, err := t.startList(n, row)
	if err != nil {
		return 0, err
	}
	for index := int32(0); ; index++ {
		item, err := t.addItem(items, row, index)
		if err != nil {
			return 0, err
		}
		if i, err = t.jsonRow(b, i, items, item, depth+1); err != nil {
			return 0, err
		}
		switch i = jsonscan.Space(b, i); jsonscan.At(b, i) {
		case ',':
			i = jsonscan.Space(b, i+1)
		case ']':
			return i + 1, nil
		default:
			return 0, jsonscan.Expected(b, i, "',' or ']'")
		}
	}
}

// jsonRow stores any value as a row.
func (t *tape) jsonRow(b []byte, i int, n *node, row int32, depth int) (int, error) {
	if jsonscan.At(b, i) == '{' {
		if depth >= jsonscan.MaxDepth {
			return 0, jsonscan.TooDeep(i)
		}
		return t.jsonObject(b, i, n, row, depth+1)
	}
	f, err := t.wrapper(n, jsonscan.At(b, i) == '[')
	if err != nil {
		return 0, err
	}
	return t.jsonValue(b, i, f, row, depth)
}

const listKey = "list"

// wrapper returns the key that dlt puts an item under when it is not an object.
func (t *tape) wrapper(items *node, isList bool) (*node, error) {
	key := "value"
	if isList {
		key = listKey
	}
	f, err := t.field(items, key)
	if err == nil {
		f.wraps = true
	}
	return f, err
}
