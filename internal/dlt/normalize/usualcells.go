package normalize

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/format/csvscan"
)

// appendUsual appends cells for as long as they are of the commonest kinds for the type, and returns the rest.
// It only shortens the way: appendCell gives the same result.
func (b *tableBuilder) appendUsual(out *cast.Builder, col *column, id arrow.Type, cells []cell) []cell {
	if col.hint.JSON || col.hint.Time {
		return cells
	}
	run := cellRun{out, b.tape.buf, b.from}
	switch id {
	case arrow.STRING:
		return run.texts(cells, col)
	case arrow.INT64:
		return run.integers(cells)
	case arrow.FLOAT64:
		return run.floats(cells, col.key || col.commas.Load())
	case arrow.TIMESTAMP:
		return run.timestamps(cells)
	case arrow.BOOL:
		return run.booleans(cells)
	}
	return cells
}

// cellRun has a loop for each type, so that none asks for the type again at each cell.
type cellRun struct {
	out      *cast.Builder
	buf      []byte
	firstRow int32
}

func (c cell) plainField() bool { return c.kind == csvField && !c.style.IsDate() }

func (c cell) short(buf []byte) (cast.Short, bool) {
	if c.size-1 >= 8 || int(c.off)+8 > len(buf) {
		return cast.Short{}, false
	}
	return cast.Short{Word: binary.LittleEndian.Uint64(buf[c.off:]), Size: int(c.size)}, true
}

func (r *cellRun) texts(cells []cell, col *column) []cell {
	for i, c := range cells {
		if c.kind != jsonString && c.kind != goText && (c.kind != csvField || col.holdsDates(c.style)) {
			return cells[i:]
		}
		r.out.PadTo(int(c.row - r.firstRow))
		r.out.AppendStart(r.buf[c.off:], int(c.size))
	}
	return nil
}

func (r *cellRun) integers(cells []cell) []cell {
	for i, c := range cells {
		n := c.word()
		if c.kind != goInt {
			if c.kind != jsonInteger && !c.plainField() {
				return cells[i:]
			}
			s, ok := c.short(r.buf)
			if ok {
				n, ok = s.Int()
			}
			if !ok {
				if n, ok = cast.ParseInt(c.bytes(r.buf)); !ok {
					return cells[i:]
				}
			}
		}
		r.out.PadTo(int(c.row - r.firstRow))
		r.out.AppendWord(n)
	}
	return nil
}

// floats leaves the fields of CSV alone if careful is set.
func (r *cellRun) floats(cells []cell, careful bool) []cell {
	for i, c := range cells {
		f := math.Float64frombits(uint64(c.word()))
		if c.kind != goFloat {
			if c.kind > jsonNumber && (!c.plainField() || c.style > csvscan.DecimalPoint || careful) {
				return cells[i:]
			}
			s, ok := c.short(r.buf)
			if ok {
				f, ok = s.Float()
			}
			if !ok {
				if f, ok = cast.ParseFloat(c.bytes(r.buf)); !ok {
					return cells[i:]
				}
			}
		}
		r.out.PadTo(int(c.row - r.firstRow))
		r.out.AppendWord(int64(math.Float64bits(f)))
	}
	return nil
}

func (r *cellRun) timestamps(cells []cell) []cell {
	for i, c := range cells {
		micros, cut, ok := c.word(), c.nanos != 0, c.kind == goTime
		if c.kind == jsonString || c.plainField() {
			micros, cut, ok = cast.ParseTimestamp(c.bytes(r.buf))
		}
		if !ok || cut {
			return cells[i:]
		}
		r.out.PadTo(int(c.row - r.firstRow))
		r.out.AppendWord(micros)
	}
	return nil
}

func (r *cellRun) booleans(cells []cell) []cell {
	for i, c := range cells {
		truth, ok := int64(anyFalse-c.kind), anyFalse-c.kind <= 1
		if c.plainField() {
			var s cast.Short
			if s, ok = c.short(r.buf); ok {
				truth, ok = s.Bool()
			} else {
				var value bool
				value, ok = cast.ParseBool(c.bytes(r.buf))
				truth = cast.BoolValue(value).Int
			}
		}
		if !ok {
			return cells[i:]
		}
		r.out.PadTo(int(c.row - r.firstRow))
		r.out.AppendWord(truth)
	}
	return nil
}

// touch reads a byte of each cell. The text has left the core's cache since it was parsed, and a loop
// this short has many misses under way at once, where a parser would wait for them in turn.
//
//go:noinline
func touch(buf []byte, cells []cell) (sum byte) {
	for _, c := range cells {
		if c.kind < anyTrue && int(c.off) < len(buf) {
			sum += buf[c.off]
		}
	}
	return sum
}
