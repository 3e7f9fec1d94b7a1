package consume

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/source/kafka/internal/codec"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

const (
	keySchemaHeader   = "__key_schema_id"
	valueSchemaHeader = "__value_schema_id"
)

func header(record *kgo.Record, name string) []byte {
	for _, h := range slices.Backward(record.Headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}

// key is a record's. It has text, or else is binary or null.
type key struct {
	text []byte
	// decoded is the JSON that a schema has made of it, or nil.
	decoded []byte
}

func (r *run) keyOf(ctx context.Context, record *kgo.Record) (k key, err error) {
	data, id := record.Key, header(record, keySchemaHeader)
	switch {
	case data == nil || r.keyFormat == formatBytes:
		return key{}, nil
	case r.keyFormat != "" || !codec.IsFramed(data, id):
	case r.registry == nil:
		if bare := codec.BareJSON(data); jsonscan.At(bare, 0) == '{' && jsonscan.Valid(bare) {
			data = bare
		}
	default:
		var schema codec.Schema
		if schema, data, err = r.registry.Unframe(ctx, data, id); err == nil && schema != nil {
			data, err = schema.JSON(data)
		}
		if err == nil && !jsonscan.Valid(data) {
			err = fault.Dataf("it does not match its schema")
		}
		if err != nil {
			return k, fmt.Errorf(`its key (if the registry has not framed that, set key_format = "bytes"): %w`, err)
		}
		data = bytes.TrimSpace(data)
		return key{text: cast.FromJSON(data).AppendText([]byte{}), decoded: data}, nil
	}
	// A zero byte shows a number or a frame.
	if utf8.Valid(data) && (r.keyFormat == formatText || bytes.IndexByte(data, 0) < 0) {
		return key{text: data}, nil
	}
	if r.keyFormat == formatText {
		return k, fault.Dataf(`its key is not valid UTF-8; set key_format = "bytes"`)
	}
	return key{}, nil
}

// json returns the key as checked JSON, or nil if it is none.
func (k key) json() []byte {
	if k.decoded != nil {
		return k.decoded
	}
	if text := bytes.TrimSpace(k.text); jsonscan.Valid(text) {
		_, payload, _ := debezium.Unwrap(text)
		return payload
	}
	return nil
}

// plain returns a key that is one value, as text. It returns nil for any other.
func (k key) plain() []byte {
	switch text := k.json(); jsonscan.At(text, 0) {
	case '{', '[':
		return nil
	case '"':
		return jsonscan.Unquote(text)
	case 0:
		if bytes.ContainsFunc(k.text, unicode.IsControl) {
			return nil
		}
		return k.text
	default:
		if k.decoded != nil && string(text) == "null" {
			return nil
		} else if k.decoded == nil && jsonscan.At(k.text, 0) != '{' {
			return k.text
		}
		return text
	}
}

// handle makes rows of the record at the head of the queue. An error that is fault.ErrData leaves none.
func (r *run) handle(ctx context.Context, p *partition, record *kgo.Record) (err error) {
	if r.debezium {
		return r.handleChange(ctx, p, record)
	}
	row := row{record: record}
	if row.key, err = r.keyOf(ctx, record); err != nil {
		return err
	}
	t := p.topic
	if record.Value == nil {
		return r.handleTombstone(p, row)
	}
	if row.layout, row.value, err = r.decode(ctx, t, record); err != nil {
		return err
	}
	if t.layout = row.layout; t.table.merges && record.Key != nil {
		t.complete(&row)
	}
	return r.add(p, row)
}

// decode returns a value with its layout, which is nil for JSON.
func (r *run) decode(ctx context.Context, t *topic, record *kgo.Record) (codec.Layout, []byte, error) {
	switch r.format {
	case formatJSON:
		return nil, codec.BareJSON(record.Value), nil
	case formatText, formatBytes:
		return r.plainLayout(t), record.Value, nil
	}
	id := header(record, valueSchemaHeader)
	if r.format == "" && (r.registry == nil || !codec.IsFramed(record.Value, id)) {
		return nil, codec.BareJSON(record.Value), nil
	}
	schema, value, err := r.registry.Unframe(ctx, record.Value, id)
	if err != nil {
		return nil, nil, err
	}
	actual := formatProtobuf
	if _, isAvro := schema.(*codec.Avro); isAvro {
		actual = formatAvro
	} else if schema == nil {
		actual = formatJSON
	}
	if r.format != "" && actual != r.format || r.format == "" && actual == formatProtobuf {
		return nil, nil, fault.Dataf("its schema is one for %s, which is not the value_format", actual)
	}
	if schema == nil {
		return nil, value, nil
	}
	return schema, value, nil
}

func (r *run) plainLayout(t *topic) codec.Layout {
	if t.layout == nil && r.format == formatText {
		t.layout = codec.Plain(columnData, arrow.BinaryTypes.String)
	} else if t.layout == nil {
		t.layout = codec.Plain(columnData, arrow.BinaryTypes.Binary)
	}
	return t.layout
}

// appendHeaders spells headers as an object. A repeated name has a list, and a value that is no text is {"base64": ...}.
func appendHeaders(dst []byte, headers []kgo.RecordHeader) []byte {
	var names []string
	values := map[string][][]byte{}
	for _, h := range headers {
		value := []byte("null")
		if !utf8.Valid(h.Value) {
			value = fmt.Appendf(nil, `{"base64":%q}`, base64.StdEncoding.EncodeToString(h.Value))
		} else if h.Value != nil {
			value = jsonscan.Quote(nil, h.Value)
		}
		name := strings.ToValidUTF8(h.Key, string(utf8.RuneError))
		if values[name] = append(values[name], value); len(values[name]) == 1 {
			names = append(names, name)
		}
	}
	for _, name := range names {
		value := bytes.Join(values[name], []byte(","))
		if len(values[name]) > 1 {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		dst = debezium.AppendMember(dst, name, value)
	}
	return append(dst, '}')
}
