package debezium

import (
	"encoding/json"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

// field is a schema of Kafka Connect, as its JSON converter writes it.
type field struct {
	Field string `json:"field"`
	Type  string `json:"type"`
	// Name is that of the logical type.
	Name       string            `json:"name"`
	Parameters map[string]string `json:"parameters"`
	Fields     []field           `json:"fields"`
	Items      *field            `json:"items"`
	// spelled marks a decimal that Avro's decoder has made digits of.
	spelled bool
}

func connectSchema(text []byte) (f field, err error) {
	if err := json.Unmarshal(text, &f); err != nil {
		return f, fault.Dataf("its schema is not one of Kafka Connect: %v", err)
	}
	return f, nil
}

// avroSchema undoes what Connect's Avro converter made of a schema. The last of the texts is the event's, and all are valid.
func avroSchema(texts [][]byte) (f field) {
	named := avroNames{}
	for _, text := range texts {
		f = named.convert(jsonscan.Compact(nil, text))
	}
	return f
}

// avroNames has the records that have been defined, by their names without a namespace.
type avroNames map[string]field

var avroTypes = map[string]string{
	"int": "int32", "long": "int64", "enum": "string", "fixed": "bytes", "record": "struct",
}

var avroLogicalTypes = map[string]string{
	"decimal": decimalName, "date": "io.debezium.time.Date", "time-millis": "io.debezium.time.Time", "time-micros": "io.debezium.time.MicroTime",
	"timestamp-millis": zonedName, "timestamp-micros": zonedName,
}

func textOf(object []byte, name string) string {
	value := Member(object, name)
	if jsonscan.At(value, 0) == '"' {
		value = jsonscan.Unquote(value)
	}
	return string(value)
}

func lastPart(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

func (named avroNames) byName(name string) field {
	if f, ok := named[lastPart(name)]; ok {
		return f
	}
	if connect, ok := avroTypes[name]; ok {
		name = connect
	}
	return field{Type: name}
}

func (named avroNames) convert(schema []byte) field {
	switch jsonscan.At(schema, 0) {
	case '"':
		return named.byName(string(jsonscan.Unquote(schema)))
	case '[':
		var branches []field
		for _, branch := range jsonscan.Members(schema) {
			if f := named.convert(branch); f.Type != "null" {
				branches = append(branches, f)
			}
		}
		if len(branches) == 1 {
			return branches[0]
		}
		return field{}
	case 0:
		return field{}
	}
	f := named.convert(Member(schema, "type"))
	if narrow := textOf(schema, "connect.type"); narrow != "" {
		f.Type = narrow
	}
	logical := textOf(schema, "logicalType")
	if f.Name = textOf(schema, "connect.name"); f.Name == "" {
		f.Name = avroLogicalTypes[logical]
	}
	_ = json.Unmarshal(Member(schema, "connect.parameters"), &f.Parameters) // Most types have none.
	if f.spelled = logical == "decimal"; f.spelled && f.Parameters["scale"] == "" {
		f.Parameters = map[string]string{"scale": textOf(schema, "scale"), precisionKey: textOf(schema, "precision")}
	}
	if items := Member(schema, "items"); items != nil {
		f.Items = new(named.convert(items))
	}
	if fields := Member(schema, "fields"); jsonscan.At(fields, 0) == '[' {
		for _, member := range jsonscan.Members(fields) {
			inner := named.convert(Member(member, "type"))
			inner.Field = textOf(member, "name")
			f.Fields = append(f.Fields, inner)
		}
	}
	if name := textOf(schema, "name"); name != "" {
		named[lastPart(name)] = f
	}
	return f
}
