package csvscan

import "bytes"

// Cut returns the length of the whole records at the start of b, which goes on beyond its end.
// A broken record ends with the line of its fault, so that the parser soon reports it.
func (d *Dialect) Cut(b []byte) int {
	return d.cut(b, func(b []byte, _ int, bad *Error) (int, bool) {
		end := lineEnd(b, bad.Offset)
		return end, !bad.unclosed && end < len(b)
	})
}

// skipper returns the end of the broken record at b[start], or false if b is too short to tell.
type skipper func(b []byte, start int, bad *Error) (end int, ok bool)

func (d *Dialect) cut(b []byte, skip skipper) (end int) {
	b = bytes.TrimSuffix(b, []byte{'\r'}) // A line feed may follow it.
	switch {
	case d.Escape != 0:
		return d.cutByRecords(b, skip)
	case d.Quote == 0:
		return bytes.LastIndexAny(b, "\r\n") + 1
	}
	for plain, i := 0, 0; ; {
		n := bytes.IndexByte(b[i:], d.Quote)
		if n < 0 {
			n = len(b) - i
		}
		if i += n; i < len(b) && !d.startsField(b, i) {
			i++
			continue
		}
		for j := i - 1; j >= plain; j-- {
			if b[j] == '\n' || b[j] == '\r' {
				end = j + 1
				break
			}
		}
		if i == len(b) {
			return end
		}
		if d.isComment(b, end) {
			i, plain = lineEnd(b, i), i
			continue
		}
		var bad *Error
		if _, i, bad = d.quoted(b, i); bad != nil {
			var ok bool
			if i, ok = skip(b, end, bad); !ok {
				return end
			}
			end = i
		}
		plain = i
	}
}

func (d *Dialect) cutByRecords(b []byte, skip skipper) (end int) {
	var fields []Field
	for {
		var next int
		var bad *Error
		ok := true
		if fields, next, bad = d.Record(fields[:0], b, end); bad != nil && next == 0 {
			next, ok = skip(b, end, bad)
		}
		if !ok || next == len(b) {
			return end
		}
		end = next
	}
}

func (d *Dialect) startsField(b []byte, i int) bool {
	for i > 0 && b[i-1] == ' ' && d.Delimiter != ' ' {
		i--
	}
	return i == 0 || b[i-1] == d.Delimiter || b[i-1] == '\n' || b[i-1] == '\r'
}
