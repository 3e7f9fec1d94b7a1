package avroread

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// valueBytes is about what a value takes in a batch, beyond its text.
const valueBytes = 8

// Decoder gathers the values of one schema as rows. A record's fields are the columns, and any other type is
// the one column "value".
type Decoder struct {
	input
	whole   *avroType
	schema  *arrow.Schema
	columns []*column
	rows    int64
	// bytes is the size of the rows so far, and rowEnd what it may reach within this row.
	bytes, rowEnd, rowLimit int64
	scratch                 []byte
}

// NewDecoder takes a schema as JSON. No row may take more than rowLimit bytes once it is decoded.
// references define the named types that it uses, each after those that it needs itself.
func NewDecoder(schema []byte, rowLimit int64, references ...[]byte) (*Decoder, error) {
	whole, err := parseWith(schema, references)
	if err != nil {
		return nil, err
	}
	t := whole
	if t.kind != record || len(t.members) == 0 {
		t = &avroType{kind: record, labels: []string{"value"}, members: []*avroType{t}}
	}
	root, err := new(layout).column(t)
	if err != nil {
		return nil, err
	}
	d := &Decoder{whole: whole, schema: arrow.NewSchema(root.typ.(*arrow.StructType).Fields(), nil), columns: root.children, rowLimit: rowLimit}
	d.Reset()
	return d, nil
}

// Reset drops the rows that have been appended, and an error.
func (d *Decoder) Reset() {
	d.err, d.rows, d.bytes = nil, 0, 0
	for _, c := range d.columns {
		c.bind(array.NewBuilder(memory.DefaultAllocator, c.typ))
	}
}

// Schema is that of the batches.
func (d *Decoder) Schema() *arrow.Schema { return d.schema }

// JSON appends the value at the start of data to dst, and returns what follows it too. It leaves the rows alone.
func (d *Decoder) JSON(dst, data []byte) (text, rest []byte, err error) {
	one := Decoder{input: input{data: data}, rowEnd: d.rowLimit, rowLimit: d.rowLimit}
	text = one.appendJSON(dst, d.whole, 0)
	return text, data[one.at:], one.err
}

// Append decodes the value at the start of data, and returns what follows it. After an error, d is of no use until Reset.
func (d *Decoder) Append(data []byte) (rest []byte, err error) {
	d.data, d.at, d.rowEnd = data, 0, d.bytes+d.rowLimit
	for i, c := range d.columns {
		if d.value(c); d.err != nil {
			return nil, fault.Dataf("field %q: %w", d.schema.Field(i).Name, d.err)
		}
	}
	d.rows++
	return data[d.at:], nil
}

// Bytes is about the size of the rows that have been appended since the last batch.
func (d *Decoder) Bytes() int64 { return d.bytes }

// Batch takes out the rows that have been appended.
func (d *Decoder) Batch() arrow.RecordBatch {
	columns := make([]arrow.Array, len(d.columns))
	for i, c := range d.columns {
		columns[i] = c.builder.NewArray()
	}
	batch := array.NewRecordBatch(d.schema, columns, d.rows)
	d.rows, d.bytes = 0, 0
	return batch
}

// expect makes room for a batch like one that has been taken out.
func (d *Decoder) expect(like arrow.RecordBatch) {
	for i, c := range d.columns {
		c.builder.Reserve(int(like.NumRows() + like.NumRows()/16))
		if b, ok := c.builder.(*array.StringBuilder); ok {
			size := len(like.Column(i).(*array.String).ValueBytes())
			b.ReserveData(size + size/16)
		}
	}
}

func (d *Decoder) grow(bytes int64) {
	if d.bytes += bytes; d.bytes > d.rowEnd {
		d.tooLong()
	}
}

func (d *Decoder) tooLong() {
	d.fail(fault.Dataf("the row is longer than the limit of %d MiB; raise memory_limit", d.rowLimit>>20))
}

func (d *Decoder) value(c *column) {
	d.grow(valueBytes)
	switch {
	case c.kind < record:
		d.scalar(c.avroType, c.builder)
	case c.asJSON:
		c.builder.(*array.StringBuilder).BinaryBuilder.Append(d.appendJSON(nil, c.avroType, 0))
	case c.kind == union:
		d.branch(c)
	case c.kind == record:
		c.builder.(*array.StructBuilder).Append(true)
		for _, child := range c.children {
			d.value(child)
		}
	case c.kind == list:
		c.builder.(*array.ListBuilder).Append(true)
		for range d.items {
			d.value(c.children[0])
		}
	default:
		b := c.builder.(*array.MapBuilder)
		b.Append(true)
		for range d.items {
			d.appendText(b.KeyBuilder(), d.sized(-1))
			d.value(c.children[0])
		}
	}
}

func (d *Decoder) branch(c *column) {
	i, ok := d.index(len(c.children))
	switch {
	case !ok:
	case c.children[i] == nil:
		d.grow(valueBytes * (c.width - 1))
		c.builder.AppendNull()
	case c.tagged:
		d.grow(valueBytes * c.width)
		c.builder.(*array.StructBuilder).Append(true)
		for other, child := range c.children {
			if other == i {
				d.value(child)
			} else if child != nil {
				child.builder.AppendNull()
			}
		}
	default:
		d.value(c.children[i])
	}
}

// appendJSON decodes a value whose depth the schema does not bound.
func (d *Decoder) appendJSON(dst []byte, t *avroType, depth int) []byte {
	if depth > jsonscan.MaxDepth {
		d.fail(errTooDeep())
	}
	if d.grow(valueBytes); d.err != nil {
		return dst
	}
	open := len(dst) + 1
	member := func(key []byte, of *avroType) {
		if len(dst) > open {
			dst = append(dst, ',')
		}
		if t.kind != list {
			d.grow(int64(len(key)))
			dst = append(cast.Value{Kind: cast.Text, Bytes: key}.AppendJSON(dst), ':')
		}
		dst = d.appendJSON(dst, of, depth+1)
	}
	switch t.kind {
	case null:
		return append(dst, "null"...)
	case union:
		if i, ok := d.index(len(t.members)); ok {
			return d.appendJSON(dst, t.members[i], depth)
		}
		return dst
	case record:
		dst = append(dst, '{')
		for i, field := range t.members {
			member([]byte(t.labels[i]), field)
		}
		return append(dst, '}')
	case dictionary:
		dst = append(dst, '{')
		for range d.items {
			member(d.sized(-1), t.members[0])
		}
		return append(dst, '}')
	case list:
		dst = append(dst, '[')
		for range d.items {
			member(nil, t.members[0])
		}
		return append(dst, ']')
	}
	switch t.kind {
	case long:
		return strconv.AppendInt(dst, d.long(), 10)
	case text:
		v := d.sized(-1)
		d.grow(int64(len(v)))
		return jsonscan.Quote(dst, v)
	}
	// Through an array, a value is spelled as it is in any other column.
	b := array.NewBuilder(memory.DefaultAllocator, t.scalar)
	if d.scalar(t, b); d.err != nil {
		return dst
	}
	return cast.ValueAt(b.NewArray(), 0).AppendJSON(dst)
}
