package consume

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source/kafka/internal/codec"
)

// The columns that say where a row came from. But for the last two, they have dlt's names.
const (
	columnPrefix    = "_kafka__"
	columnTopic     = columnPrefix + "topic"
	columnPartition = columnPrefix + "partition"
	columnOffset    = columnPrefix + "offset"
	columnKey       = columnPrefix + "key"
	columnTime      = columnPrefix + "ts__value"
	columnData      = columnPrefix + "data"
	columnKeyBytes  = columnPrefix + "key_bytes"
	columnHeaders   = columnPrefix + "headers"
)

var standInKey = []string{normalize.ColumnID}

// recordBytes and fieldBytes are about what a row and a typed value take beyond their text.
const recordBytes, fieldBytes = 96, 8

// row is one for the table.
type row struct {
	record *kgo.Record
	key    key
	// rawKey and headers are the record's, as far as they may be stored.
	rawKey  []byte
	headers []kgo.RecordHeader
	// layout is nil for JSON. value is nil for a tombstone.
	layout codec.Layout
	value  []byte
	// supplied is an object with the columns that the record's key gives it, or nil.
	supplied []byte
	deleted  bool
	// unchanged is the mark of an update that leaves columns as they are.
	unchanged string
}

// batch is a run of rows from one partition, with one layout.
type batch struct {
	partition *partition
	layout    codec.Layout
	rows      []row
	// supplied has the types of the columns that keys supply to typed rows.
	supplied []arrow.Field
}

func (r *run) add(p *partition, row row) error {
	if err := r.screen(p.topic, &row); err != nil {
		return err
	}
	b := &r.rows
	if b.partition != p || b.layout != row.layout {
		r.flush()
		b.partition, b.layout = p, row.layout
	}
	if row.layout != nil {
		if err := r.addTyped(row); err != nil {
			return err
		}
		r.bytes += fieldBytes * int64(row.layout.Schema().NumFields())
	} else if row.value == nil || row.supplied != nil {
		row.value = withMembers(row.value, row.supplied)
	}
	b.rows = append(b.rows, row)
	r.bytes += int64(len(row.value)+len(row.record.Key)) + recordBytes
	for _, h := range row.record.Headers {
		r.bytes += int64(len(h.Key) + len(h.Value))
	}
	return nil
}

// withMembers joins two checked objects, either of which may be nil.
func withMembers(object, more []byte) []byte {
	switch {
	case object == nil && more == nil:
		return []byte("{}")
	case object == nil || object[0] == '{' && object[jsonscan.Space(object, 1)] == '}':
		return more
	case object[0] != '{':
		return object
	}
	return slices.Concat(object[:len(object)-1], []byte(","), more[1:])
}

func (r *run) addTyped(row row) error {
	b := &r.rows
	if row.supplied != nil {
		for name, raw := range jsonscan.Members(row.supplied) {
			f := b.suppliedField(string(name), raw)
			if v := cast.FromJSON(raw); !cast.NewBuilder(f.Type, 1, 0).Append(v) {
				return fault.Dataf("its key has %s for the column %q, which is %s", v, f.Name, cast.TypeName(f.Type))
			}
		}
	}
	if row.value == nil {
		return nil
	}
	err := b.layout.Append(row.value)
	if err != nil {
		// The layout has dropped the earlier rows too. Ending the batch keeps them from being decoded more than twice.
		for _, earlier := range b.rows {
			if earlier.value != nil {
				_ = b.layout.Append(earlier.value) // It has passed before.
			}
		}
		r.flush()
	}
	return err
}

// suppliedField returns the layout's column for a field of the key, or else one for values such as raw.
func (b *batch) suppliedField(name string, raw []byte) arrow.Field {
	table := b.partition.topic.table
	isIt := func(f arrow.Field) bool { return f.Name == name || table.spell(f.Name) == table.spell(name) }
	if i := slices.IndexFunc(b.supplied, isIt); i >= 0 {
		return b.supplied[i]
	}
	f := arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}
	if fields := b.layout.Schema().Fields(); slices.ContainsFunc(fields, isIt) {
		f = fields[slices.IndexFunc(fields, isIt)]
		if typ, err := cast.DeltaType(f.Type); err == nil {
			f.Type = typ
		}
	} else if _, isNumber := cast.ParseInt(raw); isNumber {
		f.Type = arrow.PrimitiveTypes.Int64
	}
	b.supplied = append(b.supplied, f)
	return f
}

// flush makes a piece of the batch.
func (r *run) flush() {
	b := &r.rows
	if len(b.rows) == 0 {
		b.supplied = nil
		return
	}
	records := normalize.Records{Log: b.partition.log, Offsets: make([]int64, len(b.rows))}
	for i := range b.rows {
		records.Offsets[i] = b.rows[i].record.Offset
	}
	if b.layout == nil {
		records.JSON, records.Columns = make([][]byte, len(b.rows)), array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, int64(len(b.rows)))
		for i := range b.rows {
			records.JSON[i] = b.rows[i].value
		}
	} else {
		records.Columns = b.typed()
	}
	records.Columns = r.withOrigin(records.Columns, records.Offsets)
	r.pieces = append(r.pieces, stream.Piece{Records: &records})
	clear(b.rows)
	b.rows, b.supplied = b.rows[:0], nil
}

// typed takes the values out of the layout, with nulls for the tombstones between them, and adds what the keys supply.
func (b *batch) typed() arrow.RecordBatch {
	values := b.layout.Batch()
	if int(values.NumRows()) < len(b.rows) {
		index, next := make([]int32, len(b.rows)), int32(0)
		for i := range b.rows {
			if index[i] = -1; b.rows[i].value != nil {
				index[i], next = next, next+1
			}
		}
		values = columns.TakeBatch(values, index)
	}
	for _, f := range b.supplied {
		own, filled := columns.Index(values.Schema(), f.Name), cast.NewBuilder(f.Type, len(b.rows), 0)
		for i := range b.rows {
			v := b.suppliedValue(b.rows[i].supplied, f.Name)
			if v.Kind == cast.Null && own >= 0 {
				v = cast.ValueAt(values.Column(own), i)
			}
			// A key that stays null makes a bad row.
			filled.Append(v)
			filled.PadTo(i + 1)
		}
		values = columns.With(values, f, filled.Array())
	}
	return values
}

func (b *batch) suppliedValue(object []byte, column string) cast.Value {
	if object != nil {
		for name, raw := range jsonscan.Members(object) {
			if b.suppliedField(string(name), raw).Name == column {
				return cast.FromJSON(raw)
			}
		}
	}
	return cast.Value{}
}

// withOrigin adds the columns that do not come from the values.
func (r *run) withOrigin(values arrow.RecordBatch, offsets []int64) arrow.RecordBatch {
	p, rows := r.rows.partition, r.rows.rows
	add := func(name string, a arrow.Array) {
		values = columns.With(values, arrow.Field{Name: name, Type: a.DataType(), Nullable: true}, a)
	}
	// some adds a column that most batches do without.
	some := func(name string, typ arrow.DataType, always bool, value func(*row) cast.Value) {
		var b *cast.Builder
		if always {
			b = cast.NewBuilder(typ, len(rows), 0)
		}
		for i := range rows {
			if v := value(&rows[i]); v.Kind != cast.Null {
				if b == nil {
					b = cast.NewBuilder(typ, len(rows), 0)
				}
				b.PadTo(i)
				b.Append(v)
			}
		}
		if b != nil {
			b.PadTo(len(rows))
			add(name, b.Array())
		}
	}
	keys, times := cast.NewBuilder(arrow.BinaryTypes.String, len(rows), len(rows)*len(rows[0].key.text)), cast.NewBuilder(cast.TimestampType, len(rows), 0)
	var binary, marked bool
	for i := range rows {
		row := &rows[i]
		if row.key.text != nil {
			keys.AppendBytes(row.key.text)
		} else {
			keys.PadTo(i + 1)
		}
		// A producer may leave the time out, as -1.
		if micros := row.record.Timestamp.UnixMicro(); row.record.Attrs.TimestampType() >= 0 && micros != -1000 {
			times.AppendWord(micros)
		} else {
			times.PadTo(i + 1)
		}
		binary, marked = binary || row.key.text == nil && row.rawKey != nil, marked || row.deleted || row.unchanged != ""
	}
	add(columnTopic, columns.Text(p.topic.Name, len(rows)))
	add(columnPartition, columns.Of(arrow.PrimitiveTypes.Int64, slices.Repeat([]int64{int64(p.id)}, len(rows))))
	add(columnOffset, columns.Of(arrow.PrimitiveTypes.Int64, offsets))
	add(columnKey, keys.Array())
	add(columnTime, times.Array())
	if binary {
		some(columnKeyBytes, arrow.BinaryTypes.Binary, false, func(row *row) cast.Value {
			return when(row.key.text == nil && row.rawKey != nil, cast.Value{Kind: cast.Binary, Bytes: row.rawKey})
		})
	}
	if r.headers {
		some(columnHeaders, arrow.BinaryTypes.String, true, func(row *row) cast.Value {
			return when(len(row.headers) > 0, cast.Value{Kind: cast.Text, Bytes: appendHeaders(nil, row.headers)})
		})
	}
	if marked {
		some(hints.DeletedColumn, arrow.FixedWidthTypes.Boolean, false, func(row *row) cast.Value { return when(row.deleted, cast.BoolValue(true)) })
		some(normalize.ColumnUnchanged, arrow.BinaryTypes.String, false, func(row *row) cast.Value {
			return when(row.unchanged != "", cast.Value{Kind: cast.Text, Bytes: []byte(row.unchanged)})
		})
	}
	return values
}

func when(present bool, v cast.Value) cast.Value {
	if present {
		return v
	}
	return cast.Value{}
}
