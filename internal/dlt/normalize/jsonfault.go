package normalize

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

// rowError explains why the row at start could not be parsed, and where.
func (t *tape) rowError(s *segment, start int, err error) error {
	// The limit may fall inside a word, an escape or a character.
	const longestToken = 12
	if syntax, ok := errors.AsType[*jsonscan.Error](err); ok && s.overlong && syntax.Offset >= s.to-longestToken {
		return t.rowTooLong(s, start, "set data_selector if the rows lie inside it, make them an array at the top or JSON Lines")
	}
	at, problem := t.explain(s, start, err)
	return fmt.Errorf("%s: %w", t.place(s, at), OfRow(problem))
}

func (t *tape) explain(s *segment, start int, err error) (at int, problem error) {
	syntax, ok := errors.AsType[*jsonscan.Error](err)
	if !ok {
		return start, err
	}
	// In JSON Lines, the fault is with the line that was left open, not with the one after it.
	row := bytes.TrimRight(t.buf[start:max(syntax.Offset, start)], " \t\r\n")
	gap := t.buf[start+len(row) : max(syntax.Offset, start)]
	if len(row) > 1 && !bytes.Contains(row, []byte{'\n'}) && bytes.Contains(gap, []byte{'\n'}) &&
		(syntax.Offset == s.to || t.buf[syntax.Offset] == '{') {
		return start + len(row), errCutLine
	}
	return syntax.Offset, fault.Dataf("%s", syntax.Problem)
}

var errCutLine = fault.Dataf("the line ends before its object does; it may have been cut short")

// opensRows tells an array of rows from a bad line that starts with a bracket.
func opensRows(b []byte, i int) bool {
	next := jsonscan.Space(b, i+1)
	return jsonscan.At(b, next) == '{' || jsonscan.At(b, next) == ']' || bytes.IndexByte(b[i:next], '\n') >= 0
}

// badJSON rejects the row at start, if its end can be told, and returns that.
func (t *tape) badJSON(s *segment, start int, inArray bool, cause error) (end int, err error) {
	if s.overlong || !t.schema.opts.rejects(cause) {
		return 0, t.rowError(s, start, cause)
	}
	b, row := t.buf[:s.to], int32(len(t.spans))
	at, problem := t.explain(s, start, cause)
	end, sound := jsonscan.LooseSkip(b, start)
	switch next := jsonscan.Space(b, end); {
	case inArray && (!sound || end == start || next < len(b) && b[next] != ',' && b[next] != ']'):
		return 0, t.rowError(s, start, cause)
	case inArray:
	case b[start] != '{':
		// What follows a row on its line casts doubt on that row.
		line := s.from + bytes.LastIndexByte(b[s.from:start], '\n') + 1
		for end = lineEnd(b, start); row > s.firstRow && int(t.spans[row-1].to) > line; row-- {
			start = int(t.spans[row-1].from)
		}
	case sound && (next >= lineEnd(b, end) || b[next] == '{'):
	default:
		if end = brokenObjectEnd(b, start); at > end {
			problem = errCutLine
		}
	}
	t.takeBack(row)
	return end, t.badRow(s, span{uint32(start), uint32(end)}, at, problem)
}

func lineEnd(b []byte, i int) int {
	if n := bytes.IndexByte(b[i:], '\n'); n >= 0 {
		return i + n
	}
	return len(b)
}

// brokenObjectEnd is the end of the line, unless the object is printed over several. Then it is where the
// indentation ends, so that no object inside it is taken for a row.
func brokenObjectEnd(b []byte, start int) int {
	end := lineEnd(b, start)
	first := bytes.TrimRight(b[start:end], " \t\r")
	if !bytes.ContainsAny(first[len(first)-1:], "{[,:") {
		return end
	}
	indent := start - len(bytes.TrimRight(b[:start], " \t"))
	for end < len(b) {
		next := jsonscan.Space(b, end)
		inside := next-bytes.LastIndexByte(b[:next], '\n')-1 > indent
		switch c := jsonscan.At(b, next); {
		case c == '}' && !inside:
			return lineEnd(b, next)
		case next == len(b) || !inside && c != '"' && c != ']':
			return end
		}
		end = lineEnd(b, next)
	}
	return end
}
