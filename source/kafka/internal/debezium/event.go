// Package debezium reads the change events of Debezium's connectors.
package debezium

import (
	"bytes"
	"cmp"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/source/kafka/internal/codec"
)

// The kinds of event. Any other is a create.
const (
	Delete   = 'd'
	Truncate = 't'
	Message  = 'm'
	Update   = 'u'
	snapshot = 'r'
)

// The headers of the delete and the create that stand for the change of a key.
const (
	NewKeyHeader = "__debezium.newkey"
	OldKeyHeader = "__debezium.oldkey"
)

// Event is one change.
type Event struct {
	Op byte
	// Before and After are JSON, or nil. Source is the block that says where the change lies in the database's log.
	Before, After, Source []byte
	// Shape is nil if the event has no schema.
	Shape *Shape
	// made is when the connector made it, in Unix nanoseconds.
	made int64
}

// Order places an event among those of its table: by when the connector made it, and then by the database's log.
type Order struct {
	Made int64 `json:"made"`
	Log  int64 `json:"log"`
	// LSN says that Log is the place of a change in PostgreSQL's log.
	LSN bool `json:"lsn,omitempty"`
}

// Compare is negative if o came first.
func (o Order) Compare(other Order) int {
	return cmp.Or(cmp.Compare(o.Made, other.Made), cmp.Compare(o.Log, other.Log))
}

// Order has a zero Made if the event does not say.
func (e *Event) Order() Order {
	log, _ := cast.ParseInt(Member(e.Source, "lsn"))
	isLSN := log > 0 && e.Op != snapshot && e.From("postgresql")
	if log == 0 {
		log, _ = cast.ParseInt(Member(e.Source, "pos"))
	}
	return Order{e.made, log, isLSN}
}

// From reports the connector that has made the event.
func (e *Event) From(connector string) bool {
	return string(Member(e.Source, "connector")) == `"`+connector+`"`
}

// Member returns a member of checked JSON, or nil if it is null or missing, or the JSON is no object.
func Member(object []byte, name string) []byte {
	if jsonscan.At(object, 0) != '{' {
		return nil
	}
	for key, value := range jsonscan.Members(object) {
		if string(key) == name {
			return orNil(value)
		}
	}
	return nil
}

func orNil(value []byte) []byte {
	if string(value) == "null" {
		return nil
	}
	return value
}

// Unwrap takes Kafka Connect's schema off checked JSON, if it has one.
func Unwrap(text []byte) (schema, payload []byte, wrapped bool) {
	if jsonscan.At(text, 0) != '{' {
		return nil, text, false
	}
	found := 0
	for key, value := range jsonscan.Members(text) {
		switch found++; string(key) {
		case "schema":
			schema = orNil(value)
		case "payload":
			payload = orNil(value)
		default:
			return nil, text, false
		}
	}
	if found != 2 || schema != nil && Member(schema, "type") == nil {
		return nil, text, false
	}
	return schema, payload, true
}

// Parser reads the events of one table, and keeps their schemas.
type Parser struct {
	// Hinted reports a column whose type the user has set.
	Hinted func(name string) bool

	// last is the schema of the latest event in JSON, and avro has the others.
	last  []byte
	shape *Shape
	avro  map[*codec.Avro]*Shape
}

const schemaStart, payloadStart = `{"schema":`, `,"payload":`

// JSON reads an event with or without its schema. It returns nil for a tombstone inside a schema.
func (p *Parser) JSON(text []byte) (*Event, error) {
	text = bytes.TrimSpace(text)
	// A schema is most of an event, and mostly that of the one before.
	if rest, ok := bytes.CutPrefix(text, []byte(schemaStart)); ok && p.last != nil && bytes.HasPrefix(rest, p.last) {
		payload, ok := bytes.CutPrefix(rest[len(p.last):], []byte(payloadStart))
		if payload, closed := bytes.CutSuffix(payload, []byte("}")); ok && closed && jsonscan.At(payload, 0) == '{' && jsonscan.Valid(payload) {
			return parse(payload, p.shape)
		}
	}
	if end, bad := jsonscan.Skip(text, 0, 0); bad != nil {
		return nil, fault.Dataf("%s, at byte %d", bad.Problem, bad.Offset)
	} else if end < len(text) {
		return nil, fault.Dataf("%s", jsonscan.Expected(text, end, "the end of the record").Problem)
	}
	schema, payload, _ := Unwrap(text)
	switch {
	case orNil(payload) == nil:
		return nil, nil
	case schema == nil:
		return parse(payload, nil)
	case !bytes.Equal(schema, p.last):
		envelope, err := connectSchema(schema)
		if err != nil {
			return nil, err
		}
		p.last, p.shape = bytes.Clone(schema), p.shapeOf(envelope)
	}
	return parse(payload, p.shape)
}

// Avro reads an event by its writer's schema.
func (p *Parser) Avro(schema *codec.Avro, value []byte) (*Event, error) {
	text, err := schema.JSON(value)
	if err != nil {
		return nil, err
	}
	shape, known := p.avro[schema]
	if !known {
		const most = 100
		if p.avro == nil || len(p.avro) > most {
			p.avro = map[*codec.Avro]*Shape{}
		}
		shape = p.shapeOf(avroSchema(schema.Texts))
		p.avro[schema] = shape
	}
	if !jsonscan.Valid(text) {
		return nil, fault.Dataf("its text is not valid UTF-8")
	}
	return parse(text, shape)
}

var errNoEvent = fault.Dataf(`it is no change event of Debezium, which has an "op" of c, r, u, d, t or m; ` +
	`if the connector unwraps its events, leave envelope out`)

func parse(payload []byte, shape *Shape) (*Event, error) {
	if jsonscan.At(payload, 0) != '{' {
		return nil, errNoEvent
	}
	e := &Event{Shape: shape}
	made := func(value []byte, nanos int64) {
		if n, ok := cast.ParseInt(value); ok {
			e.made = max(e.made, n*nanos)
		}
	}
	for key, value := range jsonscan.Members(payload) {
		switch string(key) {
		case "op":
			if len(value) == len(`"c"`) && value[0] == '"' && bytes.ContainsAny(value[1:2], "crudtm") {
				e.Op = value[1]
			}
		case "before":
			e.Before = orNil(value)
		case "after":
			e.After = orNil(value)
		case "source":
			e.Source = orNil(value)
		case "ts_ms":
			made(value, 1e6)
		case "ts_us":
			made(value, 1e3)
		case "ts_ns":
			made(value, 1)
		}
	}
	if e.Op == 0 {
		return nil, errNoEvent
	}
	return e, nil
}
