package cast

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/variant"
)

// FromVariant wraps a variant. An object or an array comes as JSON.
func FromVariant(v variant.Value) Value {
	switch t := v.Type(); t {
	case variant.True, variant.False:
		return BoolValue(t == variant.True)
	case variant.Int8, variant.Int16, variant.Int32, variant.Int64:
		return intValue(v.Int())
	case variant.Double:
		return Value{Kind: Float, Float: v.Float()}
	case variant.Float:
		return Value{Kind: Float32, Float: v.Float()}
	case variant.Decimal4, variant.Decimal8, variant.Decimal16:
		return Value{Kind: Number, Bytes: []byte(columns.DecimalText(v.Exact()))}
	case variant.Date:
		return Value{Kind: Date, Int: v.Int()}
	case variant.Timestamp:
		return Value{Kind: Timestamp, Int: v.Int()}
	case variant.LocalTimestamp:
		return Value{Kind: LocalTimestamp, Int: v.Int()}
	case variant.TimestampNanos:
		return timestampValue(v.Int(), &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"})
	case variant.LocalTimestampNanos:
		return timestampValue(v.Int(), &arrow.TimestampType{Unit: arrow.Nanosecond})
	case variant.Time:
		return clockValue(v.Int(), arrow.Microsecond)
	case variant.Binary:
		return Value{Kind: Binary, Bytes: v.Bytes()}
	case variant.String:
		return Value{Kind: Text, Bytes: v.Bytes()}
	case variant.UUID:
		return Value{Kind: Text, Bytes: []byte(uuid.UUID(v.Bytes()).String())}
	case variant.Object, variant.Array:
		return Value{Kind: JSON, Bytes: AppendVariant(nil, v, Value.AppendJSON)}
	}
	return Value{}
}

// AppendVariant formats v as JSON, with scalar for its keys and for each value that is not nested.
func AppendVariant(dst []byte, v variant.Value, scalar func(Value, []byte) []byte) []byte {
	t, opener := v.Type(), len(dst)
	switch t {
	case variant.Object:
		dst = append(dst, '{')
	case variant.Array:
		dst = append(dst, '[')
	default:
		return scalar(FromVariant(v), dst)
	}
	for key, member := range v.Members() {
		if t == variant.Object {
			dst = append(scalar(Value{Kind: Text, Bytes: key}, dst), ':')
		}
		dst = append(AppendVariant(dst, member, scalar), ',')
	}
	return append(dst[:max(len(dst)-1, opener+1)], dst[opener]+2)
}
