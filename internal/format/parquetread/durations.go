package parquetread

import (
	"encoding/base64"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	flatbuffers "github.com/google/flatbuffers/go"
)

const arrowSchemaKey = "ARROW:schema"

// Places in the tables of Arrow's Message.fbs and Schema.fbs, and the number of the type Duration.
const (
	messageHeader = 8
	schemaFields  = 6
	fieldTypeID   = 8
	fieldType     = 10
	fieldChildren = 14
	durationUnit  = 4
	durationID    = 18
)

// findDurations returns the units of the leaves that a stored Arrow schema calls durations. Parquet has them as plain numbers.
// The file's own fields lead the walk, since Arrow's reader would believe any count or cycle in a damaged schema.
func findDurations(stored *string, fields []pqarrow.SchemaField) (units map[int]arrow.TimeUnit) {
	if stored == nil {
		return nil
	}
	// The values of a file are sound without its stored schema.
	defer func() { _ = recover() }()
	data, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(*stored, "="))
	const continuation = 0xFFFFFFFF
	if flatbuffers.GetUint32(data) == continuation {
		data = data[4:]
	}
	data = data[4:] // its length
	units = map[int]arrow.TimeUnit{}
	message := flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}
	noteDurations(tableAt(message, messageHeader), schemaFields, fields, units)
	return units
}

func noteDurations(parent flatbuffers.Table, slot flatbuffers.VOffsetT, fields []pqarrow.SchemaField, units map[int]arrow.TimeUnit) {
	list := flatbuffers.UOffsetT(parent.Offset(slot))
	if list == 0 || parent.VectorLen(list) != len(fields) {
		return
	}
	for i := range fields {
		field := &fields[i]
		stored := flatbuffers.Table{Bytes: parent.Bytes, Pos: parent.Indirect(parent.Vector(list) + flatbuffers.UOffsetT(4*i))}
		if len(field.Children) > 0 {
			noteDurations(stored, fieldChildren, field.Children, units)
		} else if field.Field.Type.ID() == arrow.INT64 && stored.GetByteSlot(fieldTypeID, 0) == durationID {
			duration := tableAt(stored, fieldType)
			if unit := arrow.TimeUnit(duration.GetInt16Slot(durationUnit, int16(arrow.Millisecond))); unit >= arrow.Second && unit <= arrow.Nanosecond {
				units[field.ColIndex] = unit
			}
		}
	}
}

func tableAt(parent flatbuffers.Table, slot flatbuffers.VOffsetT) (inner flatbuffers.Table) {
	parent.Union(&inner, flatbuffers.UOffsetT(parent.Offset(slot)))
	return inner
}
