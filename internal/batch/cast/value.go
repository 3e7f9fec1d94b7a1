package cast

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/silt/silt/internal/base/jsonscan"
)

// Kind says which fields of a Value count.
type Kind uint8

// The kinds of Value.
const (
	Null           Kind = iota
	Bool                // Int is 0 or 1
	Int                 // Int
	Float               // Float
	Float32             // Float, widened
	Number              // Bytes hold it as JSON does
	Text                // Bytes
	Binary              // Bytes
	JSON                // Bytes hold a checked object or list, or on the way to a variant any JSON
	Date                // Int counts days
	Timestamp           // Int counts microseconds, and Nanos the rest
	LocalTimestamp      // the same, without a zone
)

// Value is one value on its way into a column. It is not boxed, and borrows its bytes.
type Value struct {
	Kind  Kind
	Nanos int16
	Int   int64
	Float float64
	Bytes []byte
}

// BoolValue wraps b.
func BoolValue(b bool) Value {
	if b {
		return Value{Kind: Bool, Int: 1}
	}
	return Value{Kind: Bool}
}

// FromJSON wraps one checked JSON value.
func FromJSON(raw []byte) Value {
	switch raw[0] {
	case 'n':
		return Value{}
	case 't', 'f':
		return BoolValue(raw[0] == 't')
	case '"':
		return Value{Kind: Text, Bytes: jsonscan.Unquote(raw)}
	case '{', '[':
		return Value{Kind: JSON, Bytes: raw}
	}
	return Value{Kind: Number, Bytes: raw}
}

// ParseBool reads true or false, in any case.
func ParseBool(s []byte) (value, ok bool) {
	value = len(s) == 4 && bytes.EqualFold(s, []byte("true"))
	return value, value || len(s) == 5 && bytes.EqualFold(s, []byte("false"))
}

// AppendText formats v as a text column holds it. Binary is base64.
func (v Value) AppendText(dst []byte) []byte {
	switch v.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return strconv.AppendBool(dst, v.Int != 0)
	case Int:
		return strconv.AppendInt(dst, v.Int, 10)
	case Float:
		return AppendFloat(dst, v.Float, 64)
	case Float32:
		return AppendFloat(dst, v.Float, 32)
	case Binary:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes)
	case JSON:
		return jsonscan.Compact(dst, v.Bytes)
	case Date:
		return time.Unix(v.Int*86_400, 0).UTC().AppendFormat(dst, time.DateOnly)
	case Timestamp, LocalTimestamp:
		dst = appendTime(dst, time.UnixMicro(v.Int).Add(time.Duration(v.Nanos)), "2006-01-02T15:04:05")
		if v.Kind == Timestamp {
			dst = append(dst, "+00:00"...)
		}
		return dst
	}
	return append(dst, v.Bytes...)
}

// AppendJSON formats v as compact JSON.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case Text:
		return jsonscan.Quote(dst, v.Bytes)
	case Binary, Date, Timestamp, LocalTimestamp:
		return append(v.AppendText(append(dst, '"')), '"')
	}
	return v.AppendText(dst)
}

// String formats v for an error message.
func (v Value) String() string {
	const most = 80
	text := v.AppendText(nil)
	if len(text) > most {
		end := most
		for end > 0 && !utf8.RuneStart(text[end]) {
			end--
		}
		text = append(text[:end], "..."...)
	}
	if v.Kind == Text {
		return strconv.Quote(string(text))
	}
	return string(text)
}

func (v Value) boolean() (value, ok bool) {
	if v.Kind == Text {
		return ParseBool(v.Bytes)
	}
	return v.Int != 0, v.Kind == Bool
}
