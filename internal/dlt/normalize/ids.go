package normalize

import (
	"bytes"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
)

// An id is 10 bytes, which take 14 characters.
const idBytes, idChars = 10, 14

// makeIDs keeps the ids in own, which may be nil. It hashes what text appends for each other row,
// or draws at random if text is nil.
func makeIDs(rows int, own arrow.Array, text func(dst []byte, row int) []byte) arrow.Array {
	var ids []byte
	if text == nil {
		ids = randomIDs(rows)
	} else {
		ids = hashedIDs(rows, text)
	}
	if own == nil {
		return evenText(ids, rows)
	}
	out := cast.NewBuilder(textType, rows, len(ids))
	for row := range rows {
		if v := cast.ValueAt(own, row); len(v.Bytes) > 0 {
			out.AppendBytes(v.Bytes)
		} else {
			out.AppendBytes(ids[row*idChars:][:idChars])
		}
	}
	return out.Array()
}

func randomIDs(rows int) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // It never fails.
	random, ids := rand.NewChaCha8(seed), make([]byte, rows*idChars)
	for rest := ids; len(rest) >= idChars; rest = rest[idChars:] {
		x, y := random.Uint64(), random.Uint64()
		rest[0], rest[1], rest[2], rest[3] = alphabet[x&63], alphabet[x>>6&63], alphabet[x>>12&63], alphabet[x>>18&63]
		rest[4], rest[5], rest[6], rest[7] = alphabet[x>>24&63], alphabet[x>>30&63], alphabet[x>>36&63], alphabet[x>>42&63]
		rest[8], rest[9], rest[10], rest[11] = alphabet[y&63], alphabet[y>>6&63], alphabet[y>>12&63], alphabet[y>>18&63]
		// The last character holds the 2 bits that are left of 80.
		rest[12], rest[13] = alphabet[y>>24&63], alphabet[y>>30&48]
	}
	return ids
}

// evenText cuts data into rows of one length.
func evenText(data []byte, rows int) arrow.Array {
	offsets, size := make([]int32, rows+1), len(data)/max(rows, 1)
	for i := range offsets {
		offsets[i] = int32(i * size)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(columns.Raw(offsets)), memory.NewBufferBytes(data)}
	return array.MakeFromData(array.NewData(textType, rows, buffers, nil, 0, 0))
}

func repeatText(s string, rows int) arrow.Array { return evenText(bytes.Repeat([]byte(s), rows), rows) }

// loadIDs returns the load's id for each of some rows. Chunks share its memory.
func (s *schema) loadIDs(rows int) arrow.Array {
	ids := s.longestLoadIDs.Load()
	if ids == nil || ids.Len() < rows {
		ids = repeatText(s.opts.LoadID, rows+rows/8).(*array.String)
		s.longestLoadIDs.Store(ids)
	}
	return array.NewSlice(ids, 0, int64(rows))
}

// idsAbove finds the ids of other tables' rows, which mostly lie in one table.
type idsAbove struct {
	tables  map[*rowSet]*tableBuilder
	table   *tableBuilder
	offsets []int32
	text    []byte
}

func (a *idsAbove) of(set *rowSet, row int32) []byte {
	if a.table == nil || a.table.set != set {
		a.table = a.tables[set]
		a.offsets, a.text = columns.Bytes(a.table.ids)
	}
	row -= a.table.from
	return a.text[a.offsets[row]:a.offsets[row+1]]
}

func (b *tableBuilder) addSystemColumns() {
	for _, c := range b.set.table.system {
		d := b.draft(c)
		switch c.system {
		case ColumnLoadID:
			d.array = b.schema.loadIDs(b.rows())
		case ColumnID:
			b.ids = b.rowIDs(d.array)
			d.array = b.ids
		case ColumnListIdx:
			indexes := make([]int64, b.rows())
			for i, l := range b.set.links[b.from:b.to] {
				indexes[i] = int64(l.index)
			}
			d.array = columns.Of(bigintType, indexes)
		default:
			out, ids := cast.NewBuilder(textType, b.rows(), b.rows()*idChars), idsAbove{tables: b.tables}
			for _, l := range b.set.links[b.from:b.to] {
				above, row := l.list.owner.set, l.parent
				if c.system == ColumnRootID {
					above, row = b.sets[0], l.root
				}
				out.AppendBytes(ids.of(above, row))
			}
			d.array = out.Array()
		}
	}
}

func (b *tableBuilder) rowIDs(own arrow.Array) arrow.Array {
	switch opts := b.schema.opts; {
	case !b.isRoot():
		ids, table := idsAbove{tables: b.tables}, "_"+b.set.table.name+"_"
		return makeIDs(b.rows(), own, func(dst []byte, i int) []byte {
			l := &b.set.links[int(b.from)+i]
			return strconv.AppendInt(append(append(dst, ids.of(l.list.owner.set, l.parent)...), table...), int64(l.index), 10)
		})
	case opts.IDs == KeyIDs && len(opts.PrimaryKey) > 0 && !slices.Contains(opts.PrimaryKey, ColumnID):
		var members []member
		for _, name := range opts.PrimaryKey {
			d := b.byColumn[b.set.table.byHint[name]]
			members = append(members, b.member(d.column.name, d.column, d.cells))
		}
		return makeIDs(b.rows(), nil, objectText(members))
	case opts.IDs == RowIDs && opts.Shaping.rewrites():
		return makeIDs(b.rows(), nil, b.shapedRowText())
	case opts.IDs == RowIDs:
		return makeIDs(b.rows(), nil, b.wholeRowText())
	}
	return makeIDs(b.rows(), own, nil)
}

// member is one key of an object that is hashed. Its value is asked for row by row, in order.
type member struct {
	name  string
	value func(row int) cast.Value
}

func (b *tableBuilder) member(name string, col *column, cells []cell) member {
	return member{name, func(i int) cast.Value {
		row := b.from + int32(i)
		for len(cells) > 0 && cells[0].row < row {
			cells = cells[1:]
		}
		if len(cells) == 0 || cells[0].row != row {
			return cast.Value{}
		}
		c := cells[0]
		if !c.fromCSV() || col.typ.ID() == arrow.STRING {
			return b.value(c)
		}
		// A number in CSV hashes as the same number in JSON does.
		class := b.class(c, false)
		v, _ := b.standard(c)
		switch class {
		case classBigint, classDouble:
			v.Kind = cast.Number
		case classBool:
			truth, _ := cast.ParseBool(v.Bytes)
			v = cast.BoolValue(truth)
		}
		return v
	}}
}

// objectText formats the members that are not null as an object with sorted keys.
func objectText(members []member) func([]byte, int) []byte {
	slices.SortStableFunc(members, func(x, y member) int { return strings.Compare(x.name, y.name) })
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for _, m := range members {
			if v := m.value(row); v.Kind != cast.Null {
				dst = append(appendCanonical(append(jsonscan.Quote(dst, m.name), ':'), v, false), ',')
			}
		}
		return append(bytes.TrimSuffix(dst, []byte{','}), '}')
	}
}

// systemPrefix starts the keys that a row's hash leaves out.
const systemPrefix = "_dlt"

func (b *tableBuilder) wholeRowText() func([]byte, int) []byte {
	var members, fromPath []member
	for _, d := range b.drafts {
		for _, n := range d.nodes {
			given := b.given[n.key] == n
			if strings.HasPrefix(n.key, systemPrefix) || given && IsFileMetadata(n.key) {
				continue
			}
			cells := cellsIn(n.cells, b.from, b.to)
			if members = append(members, b.member(n.key, d.column, cells)); given {
				fromPath = append(fromPath, b.member(n.key, d.column, cells))
			}
		}
	}
	fromCells, pathText := objectText(members), objectText(fromPath)
	return func(dst []byte, i int) []byte {
		s := b.spans[int(b.from)+i]
		if s.from == s.to || b.segmentOf(b.from+int32(i)).header != nil {
			return fromCells(dst, i)
		}
		dst = appendCanonical(dst, cast.FromJSON(b.tape.buf[s.from:s.to]), true)
		if with := pathText(dst, i); len(with) > len(dst)+len("{}") {
			return with
		}
		return dst
	}
}

// appendCanonical formats v as dlt does for a hash: compact, with sorted keys, and each number in its shortest form.
func appendCanonical(dst []byte, v cast.Value, isRow bool) []byte {
	switch v.Kind {
	case cast.Number:
		if f, ok := cast.ParseFloat(v.Bytes); ok && bytes.ContainsAny(v.Bytes, ".eE") {
			return appendCanonical(dst, cast.Value{Kind: cast.Float, Float: f}, false)
		}
	case cast.Float:
		text := strings.Replace(string(v.AppendText(nil)), "e+", "e", 1)
		return append(dst, strings.Replace(text, "e-0", "e-", 1)...)
	case cast.JSON:
		var members [][2][]byte
		for key, raw := range jsonscan.Members(v.Bytes) {
			if !isRow || !bytes.HasPrefix(key, []byte(systemPrefix)) {
				members = append(members, [2][]byte{key, raw})
			}
		}
		slices.SortStableFunc(members, func(x, y [2][]byte) int { return bytes.Compare(x[0], y[0]) })
		dst = append(dst, v.Bytes[0])
		for _, m := range members {
			if v.Bytes[0] == '{' {
				dst = append(jsonscan.Quote(dst, m[0]), ':')
			}
			dst = append(appendCanonical(dst, cast.FromJSON(m[1]), false), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte{','}), v.Bytes[len(v.Bytes)-1])
	}
	return v.AppendJSON(dst)
}

// NewIDs returns ids for rows that have none from their content.
func NewIDs(rows int) arrow.Array { return makeIDs(rows, nil, nil) }
