package codec

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

// plain keeps each value whole, in one column.
type plain struct {
	schema *arrow.Schema
	values *cast.Builder
}

// Plain returns the layout of values that are not taken apart. typ is text or binary.
func Plain(column string, typ arrow.DataType) Layout {
	return &plain{arrow.NewSchema([]arrow.Field{{Name: column, Type: typ, Nullable: true}}, nil), cast.NewBuilder(typ, 0, 0)}
}

func (p *plain) Schema() *arrow.Schema { return p.schema }

func (p *plain) Append(value []byte) error {
	if p.schema.Field(0).Type.ID() == arrow.STRING && !utf8.Valid(value) {
		p.Batch()
		return fault.Dataf(`it is not valid UTF-8; set value_format = "bytes"`)
	}
	p.values.AppendBytes(value)
	return nil
}

func (p *plain) Batch() arrow.RecordBatch {
	a := p.values.Array()
	p.values = cast.NewBuilder(a.DataType(), 0, 0)
	return array.NewRecordBatch(p.schema, []arrow.Array{a}, int64(a.Len()))
}
