package sqlread

import (
	"cmp"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/normalize"
)

const (
	defaultPageSize = 16_384
	// cellBytes is the most that a value takes in its builder, apart from its text.
	cellBytes = 16
	// largestBatch keeps a text column far from the 2 GiB that Arrow can address.
	largestBatch = 64 << 20
)

// batcher gathers rows into batches.
type batcher struct {
	columns  []*column
	builders []*cast.Builder
	schema   *arrow.Schema
	emit     func(arrow.RecordBatch, normalize.Misfits) error
	// rejects says that a value which does not fit spoils only its row. misfits has those of the batch.
	rejects  bool
	misfits  normalize.Misfits
	progress func(bytes int64)

	rows, bytes, mostRows, mostBytes int64
	cut, total                       int64
	emitted                          bool
}

func newBatcher(columns []*column, pageSize, memory int64, emit func(arrow.RecordBatch, normalize.Misfits) error) *batcher {
	b := &batcher{
		columns: columns, emit: emit, progress: func(int64) {},
		// A builder that grows holds its values twice for a moment.
		mostRows: cmp.Or(pageSize, defaultPageSize), mostBytes: min(memory/3, largestBatch),
	}
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = arrow.Field{Name: c.name, Type: c.typ, Nullable: true}
		if c.oid == timestampOID || c.oid == 0 && c.natural == cast.TimestampType {
			fields[i].Metadata = arrow.NewMetadata([]string{normalize.Zoneless}, []string{"true"})
		}
		if c.json {
			fields[i].Metadata = arrow.NewMetadata([]string{normalize.JSONText}, []string{"true"})
		}
		b.builders = append(b.builders, cast.NewBuilder(c.typ, 0, 0))
	}
	b.schema = arrow.NewSchema(fields, nil)
	return b
}

// add converts a value to the type of column i.
func (b *batcher) add(i int, v cast.Value) error {
	c := b.columns[i]
	b.bytes += int64(len(v.Bytes))
	if v.Kind == cast.Text {
		switch {
		case c.typ.ID() == arrow.BINARY || !utf8.Valid(v.Bytes):
			v.Kind = cast.Binary
		case c.json && c.typ.ID() == arrow.STRING && jsonscan.Valid(v.Bytes):
			v.Kind = cast.JSON
		case deltaschema.IsVariant(c.typ):
			var ok bool
			if v, ok = cast.ReadJSON(v); !ok {
				return misfit(c, v.String(), "text")
			}
		}
	}
	if inCalendar(v) && b.builders[i].Append(v) {
		return nil
	}
	hint := "text"
	if v.Kind == cast.Binary {
		hint = "binary"
	}
	return b.refuse(i, v, misfit(c, v.String(), hint))
}

// refuse deals with a value that column i cannot hold.
func (b *batcher) refuse(i int, v cast.Value, problem error) error {
	if !b.rejects {
		return normalize.OfRow(problem)
	}
	if b.misfits == nil {
		b.misfits = normalize.Misfits{}
	}
	row := int32(b.builders[i].Len())
	b.misfits[row] = append(b.misfits[row], normalize.Misfit{Column: i, JSON: v.AppendJSON(nil), Problem: problem})
	b.builders[i].PadTo(int(row) + 1)
	return nil
}

func misfit(c *column, value, hint string) error {
	other := ""
	if id := c.typ.ID(); id == arrow.DECIMAL128 || arrow.IsInteger(id) {
		other = `, or to a "decimal(p,s)" or "double" that holds it`
	}
	return fault.Schemaf("the column %q has the value %s, which a Delta %s cannot hold; set type_hints = { %q = %q }%s",
		c.name, value, cast.TypeName(c.typ), c.name, hint, other)
}

// endRow follows the last value of each row.
func (b *batcher) endRow() error {
	b.rows++
	if b.bytes += int64(cellBytes * len(b.columns)); b.rows < b.mostRows && b.bytes < b.mostBytes {
		return nil
	}
	return b.flush(true)
}

// finish emits the last rows. A table without any still has its columns.
func (b *batcher) finish() error {
	if b.rows == 0 && (b.emitted || len(b.columns) == 0) {
		return nil
	}
	return b.flush(false)
}

func (b *batcher) flush(more bool) error {
	arrays := make([]arrow.Array, len(b.columns))
	for i, builder := range b.builders {
		b.cut += builder.Cut()
		if arrays[i] = builder.Array(); more {
			size := 0
			if text, ok := arrays[i].(interface{ ValueBytes() []byte }); ok {
				size = len(text.ValueBytes())
			}
			b.builders[i] = cast.NewBuilder(b.columns[i].typ, int(b.rows), size+size/16)
		}
	}
	batch := array.NewRecordBatch(b.schema, arrays, b.rows)
	b.progress(b.bytes)
	b.total += b.rows
	misfits := b.misfits
	b.rows, b.bytes, b.emitted, b.misfits = 0, 0, true, nil
	return b.emit(batch, misfits)
}
