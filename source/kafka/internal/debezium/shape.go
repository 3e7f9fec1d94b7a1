package debezium

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// Shape is the columns of a table, as an event's schema has them. It is a codec.Layout for rows in checked JSON.
type Shape struct {
	schema   *arrow.Schema
	index    map[string]int
	readers  []reader
	builders []*cast.Builder
	rows     int
}

// shapeOf returns nil if the envelope's rows are no structs, as with MongoDB.
func (p *Parser) shapeOf(envelope field) *Shape {
	var row []field
	for _, f := range envelope.Fields {
		if f.Field == "after" || f.Field == "before" && row == nil {
			row = f.Fields
		}
	}
	if len(row) == 0 {
		return nil
	}
	s := &Shape{index: map[string]int{}}
	var fields []arrow.Field
	for i, f := range row {
		typ, read := f.column()
		// Text holds any value, and becomes the hinted type later.
		if id := typ.ID(); (id == arrow.DECIMAL128 || id == arrow.TIMESTAMP || id == arrow.DATE32) && p.Hinted(f.Field) {
			typ = arrow.BinaryTypes.String
		}
		fields, s.readers = append(fields, arrow.Field{Name: f.Field, Type: typ, Nullable: true}), append(s.readers, read)
		s.index[f.Field] = i
	}
	s.schema, s.builders = arrow.NewSchema(fields, nil), make([]*cast.Builder, len(fields))
	s.reset()
	return s
}

func (s *Shape) reset() {
	for i := range s.builders {
		typ := s.schema.Field(i).Type
		if typ == nanosType {
			typ = arrow.PrimitiveTypes.Int64
		}
		s.builders[i] = cast.NewBuilder(typ, 0, 0)
	}
	s.rows = 0
}

// Schema is that of the batches.
func (s *Shape) Schema() *arrow.Schema { return s.schema }

// Append adds a row, which may lack columns.
func (s *Shape) Append(row []byte) error {
	for name, raw := range jsonscan.Members(row) {
		if err := s.appendValue(name, raw); err != nil {
			s.reset()
			return err
		}
	}
	s.rows++
	return nil
}

func (s *Shape) appendValue(name, raw []byte) error {
	i, known := s.index[string(name)]
	if !known || s.builders[i].Len() > s.rows {
		return fault.Dataf("it has a column %q that its schema lacks, or has it twice", name)
	}
	if orNil(raw) == nil {
		return nil
	}
	b, typ := s.builders[i], s.schema.Field(i).Type
	v, ok := s.readers[i](raw)
	if typ == nanosType && v.Kind == cast.LocalTimestamp {
		v = cast.Value{Kind: cast.Int, Int: v.Int*1000 + int64(v.Nanos)}
	}
	if b.PadTo(s.rows); !ok {
		return fault.Dataf("column %q: the value %s is not what its schema says", name, cast.FromJSON(raw))
	} else if !b.Append(v) {
		return fault.Dataf("column %q: the value %s does not fit %s; give the column another type in type_hints", name, v, cast.TypeName(typ))
	}
	return nil
}

// Batch takes the rows out.
func (s *Shape) Batch() arrow.RecordBatch {
	arrays := make([]arrow.Array, len(s.builders))
	for i, b := range s.builders {
		b.PadTo(s.rows)
		if arrays[i] = b.Array(); s.schema.Field(i).Type == nanosType {
			arrays[i] = array.MakeFromData(array.NewData(nanosType, s.rows, arrays[i].Data().Buffers(), nil, arrays[i].NullN(), 0))
		}
	}
	defer s.reset()
	return array.NewRecordBatch(s.schema, arrays, int64(s.rows))
}
