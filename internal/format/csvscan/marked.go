package csvscan

import (
	"slices"

	"github.com/silt/silt/internal/base/bytemask"
)

// Mark finds, in b[from:], the bytes at which a field may end.
func (d *Dialect) Mark(b []byte, from int) *bytemask.Mask {
	return bytemask.Mark(b, from, d.Delimiter, d.Quote)
}

// MarkedRecord is Record for text that Mark has seen. It leaves all that is unusual to Record.
func (d *Dialect) MarkedRecord(m *bytemask.Mask, fields []Field, b []byte, start int) (_ []Field, next int, err *Error) {
	if d.Escape != 0 || d.isComment(b, start) {
		return d.Record(fields, b, start)
	}
	before := len(fields)
	for i := start; ; {
		if fields = slices.Grow(fields, 1); len(fields) >= maxFields {
			break
		}
		var done, end int
		done, i, end = d.plainFields(m, fields[len(fields):min(cap(fields), maxFields)-1], b, i)
		fields = fields[:len(fields)+done]
		if end >= len(b) {
			break
		}
		f := Field{From: i, To: end}
		if b[end] == d.Quote && d.Quote != 0 && end == i {
			if f, end, err = d.quoted(b, i); err != nil || end == len(b) {
				break
			}
		}
		fields, i = append(fields, f), end+1
		if b[end] == '\n' {
			return fields, i, nil
		}
		if b[end] == '\r' && i < len(b) && b[i] == '\n' {
			return fields, i + 1, nil
		}
		if b[end] != d.Delimiter {
			break
		}
	}
	return d.Record(fields[:before], b, start)
}

// plainFields fills dst with fields whose first mark is a delimiter. It returns their number, and the start and first mark of the next.
func (d *Dialect) plainFields(m *bytemask.Mask, dst []Field, b []byte, i int) (done, next, mark int) {
	for delimiter := d.Delimiter; ; done++ {
		end := m.Next(i)
		if done >= len(dst) || uint(end) >= uint(len(b)) || b[end] != delimiter {
			return done, i, end
		}
		dst[done], i = Field{From: i, To: end}, end+1
	}
}
