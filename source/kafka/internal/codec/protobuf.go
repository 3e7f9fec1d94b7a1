package codec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// protoLayout has a column for each field of a message.
type protoLayout struct {
	message protoreflect.MessageDescriptor
	rows    *array.RecordBuilder
	count   int64
	warn    func(string)
	// fields counts a message once for each use, since a short schema can spell an enormous one.
	fields int
	// err is the first of the row that is being appended, or of the schema.
	err error
}

const (
	mostProtoFields = 100_000
	timestampName   = "google.protobuf.Timestamp"
)

func newProtoLayout(message protoreflect.MessageDescriptor, warn func(string)) (*protoLayout, error) {
	l := &protoLayout{message: message, warn: warn}
	fields := l.structOf(message, nil)
	if l.err != nil {
		return nil, l.err
	}
	l.rows = array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	return l, nil
}

func (l *protoLayout) structOf(m protoreflect.MessageDescriptor, above []protoreflect.FullName) (fields []arrow.Field) {
	above = append(above, m.FullName())
	for i := 0; i < m.Fields().Len() && l.err == nil; i++ {
		f := m.Fields().Get(i)
		if l.fields++; l.fields > mostProtoFields {
			l.err = fault.Dataf("the Protobuf schema has more than the limit of %d fields", mostProtoFields)
		}
		var typ arrow.DataType
		switch {
		case f.IsMap():
			typ = arrow.MapOf(l.typeOf(f.MapKey(), above), l.typeOf(f.MapValue(), above))
		case f.IsList():
			typ = arrow.ListOf(l.typeOf(f, above))
		default:
			typ = l.typeOf(f, above)
		}
		fields = append(fields, arrow.Field{Name: string(f.Name()), Type: typ, Nullable: true})
	}
	return fields
}

func isWrapper(m protoreflect.MessageDescriptor) bool {
	return m.ParentFile().Path() == "google/protobuf/wrappers.proto"
}

func (l *protoLayout) typeOf(f protoreflect.FieldDescriptor, above []protoreflect.FullName) arrow.DataType {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return arrow.FixedWidthTypes.Boolean
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return arrow.PrimitiveTypes.Int32
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return arrow.PrimitiveTypes.Int64
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return arrow.PrimitiveTypes.Uint32
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return arrow.PrimitiveTypes.Uint64
	case protoreflect.FloatKind:
		return arrow.PrimitiveTypes.Float32
	case protoreflect.DoubleKind:
		return arrow.PrimitiveTypes.Float64
	case protoreflect.BytesKind:
		return arrow.BinaryTypes.Binary
	case protoreflect.StringKind, protoreflect.EnumKind:
		return arrow.BinaryTypes.String
	}
	switch m := f.Message(); {
	case m == nil || m.IsPlaceholder():
		l.err = fault.Dataf("the Protobuf schema does not define the type of %s, and has no reference that does", f.FullName())
	case m.FullName() == timestampName && m.Fields().Len() == 2:
		return cast.TimestampType
	case isWrapper(m):
		return l.typeOf(m.Fields().Get(0), above)
	case m.Fields().Len() > 0 && !slices.Contains(above, m.FullName()) && m.ParentFile().Path() != "google/protobuf/struct.proto":
		return arrow.StructOf(l.structOf(m, above)...)
	}
	// What no struct can hold is JSON.
	return arrow.BinaryTypes.String
}

func (l *protoLayout) Schema() *arrow.Schema { return l.rows.Schema() }

func (l *protoLayout) Append(value []byte) error {
	m := dynamicpb.NewMessage(l.message)
	if l.err = (proto.UnmarshalOptions{RecursionLimit: jsonscan.MaxDepth}).Unmarshal(value, m); l.err == nil {
		l.appendFields(m, l.rows.Field)
	}
	if l.count++; l.err != nil {
		l.rows, l.count = array.NewRecordBuilder(memory.DefaultAllocator, l.Schema()), 0
		return fault.Dataf("it does not match its Protobuf schema: %v", l.err)
	}
	return nil
}

func (l *protoLayout) Batch() arrow.RecordBatch {
	columns := make([]arrow.Array, len(l.rows.Fields()))
	for i, b := range l.rows.Fields() {
		columns[i] = b.NewArray()
	}
	count := l.count
	l.count = 0
	return array.NewRecordBatch(l.Schema(), columns, count)
}

func (l *protoLayout) JSON(value []byte) ([]byte, error) {
	// The rows of the layout itself may be waiting for their batch.
	one := protoLayout{message: l.message, warn: l.warn, rows: array.NewRecordBuilder(memory.DefaultAllocator, l.Schema())}
	if err := one.Append(value); err != nil {
		return nil, err
	}
	return cast.ValueAt(array.RecordToStructArray(one.Batch()), 0).AppendJSON(nil), nil
}

func (l *protoLayout) appendFields(m protoreflect.Message, builder func(int) array.Builder) {
	if len(m.GetUnknown()) > 0 {
		l.warn("some Protobuf records have fields that their schema does not name, which were left out")
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch f, b := fields.Get(i), builder(i); {
		case f.IsMap():
			l.appendMap(b.(*array.MapBuilder), f, m.Get(f).Map())
		case f.IsList():
			b.(*array.ListBuilder).Append(true)
			for k, items := 0, m.Get(f).List(); k < items.Len(); k++ {
				l.appendValue(b.(*array.ListBuilder).ValueBuilder(), f, items.Get(k))
			}
		case f.HasPresence() && !m.Has(f):
			b.AppendNull()
		default:
			l.appendValue(b, f, m.Get(f))
		}
	}
}

func (l *protoLayout) appendMap(b *array.MapBuilder, f protoreflect.FieldDescriptor, entries protoreflect.Map) {
	var keys []protoreflect.MapKey
	for key := range entries.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
	b.Append(true)
	for _, key := range keys {
		l.appendValue(b.KeyBuilder(), f.MapKey(), key.Value())
		l.appendValue(b.ItemBuilder(), f.MapValue(), entries.Get(key))
	}
}

func (l *protoLayout) appendValue(builder array.Builder, f protoreflect.FieldDescriptor, v protoreflect.Value) {
	if m := f.Message(); m != nil && isWrapper(m) {
		f = m.Fields().Get(0)
		v = v.Message().Get(f)
	}
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Bool())
	case *array.Int32Builder:
		b.Append(int32(v.Int()))
	case *array.Int64Builder:
		b.Append(v.Int())
	case *array.Uint32Builder:
		b.Append(uint32(v.Uint()))
	case *array.Uint64Builder:
		b.Append(v.Uint())
	case *array.Float32Builder:
		b.Append(float32(v.Float()))
	case *array.Float64Builder:
		b.Append(v.Float())
	case *array.BinaryBuilder:
		b.Append(v.Bytes())
	case *array.StringBuilder:
		b.Append(l.text(f, v))
	case *array.TimestampBuilder:
		b.Append(l.timestamp(v.Message()))
	case *array.StructBuilder:
		b.Append(true)
		l.appendFields(v.Message(), b.FieldBuilder)
	}
}

func (l *protoLayout) text(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch f.Kind() {
	case protoreflect.StringKind:
		return v.String()
	case protoreflect.EnumKind:
		if known := f.Enum().Values().ByNumber(v.Enum()); known != nil {
			return string(known.Name())
		}
		return strconv.Itoa(int(v.Enum()))
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(v.Message().Interface())
	l.err = cmp.Or(l.err, err)
	return string(jsonscan.Compact(nil, text))
}

func (l *protoLayout) timestamp(m protoreflect.Message) arrow.Timestamp {
	const firstSecond, lastSecond = -62135596800, 253402300799
	fields := m.Descriptor().Fields()
	seconds, isLong := m.Get(fields.Get(0)).Interface().(int64)
	nanos, isInt := m.Get(fields.Get(1)).Interface().(int32)
	if !isLong || !isInt || seconds < firstSecond || seconds > lastSecond || nanos < 0 || nanos >= 1e9 {
		l.err = cmp.Or(l.err, fault.Dataf("a timestamp lies outside the years 1 to 9999"))
	}
	if nanos%1000 != 0 {
		l.warn("some timestamps had digits past the microsecond, which Delta cannot hold, and were cut")
	}
	return arrow.Timestamp(seconds*1e6 + int64(nanos/1000))
}
