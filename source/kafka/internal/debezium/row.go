package debezium

import (
	"bytes"
	"crypto/md5" //nolint:gosec // Java's name-based UUIDs are made with it.
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

// DefaultPlaceholder stands for a value that an update has left alone, and the database's log does not have.
const DefaultPlaceholder = "__debezium_unavailable_value"

// Placeholder has the spellings of one in a column of each type, as compact JSON. It may be nil.
type Placeholder [][]byte

// NewPlaceholder returns nil for an empty text.
func NewPlaceholder(text string) (p Placeholder) {
	if text == "" {
		return nil
	}
	binary, id := base64.StdEncoding.EncodeToString([]byte(text)), uuid.UUID(md5.Sum([]byte(text))) //nolint:gosec // As above.
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	var numbers []int8
	for _, c := range []byte(text) {
		numbers = append(numbers, int8(c))
	}
	add := func(value any) []byte {
		spelled, _ := json.Marshal(value) // These all have a spelling.
		p = append(p, jsonscan.Compact(nil, spelled))
		return p[len(p)-1]
	}
	for _, value := range []any{text, binary, []string{text}, []string{binary}, []string{id.String()}, numbers} {
		add(value)
	}
	// An hstore is a map, or JSON text.
	add(string(add(map[string]string{text: text})))
	return p
}

func (p Placeholder) is(raw []byte) bool {
	if p == nil || len(raw) < len(p[0]) || len(raw) > 16*len(p[0]) {
		return false
	}
	if raw[0] != '"' {
		raw = jsonscan.Compact(nil, raw)
	}
	return slices.ContainsFunc(p, func(spelling []byte) bool { return bytes.Equal(raw, spelling) })
}

// AppendMember adds a member to an object that is not closed yet, and may be nil.
func AppendMember[T string | []byte](object []byte, name T, value []byte) []byte {
	separator := byte(',')
	if len(object) == 0 {
		separator = '{'
	}
	return append(append(jsonscan.Quote(append(object, separator), name), ':'), value...)
}

// Row returns the row after the event. If that leaves some columns as they are, it names them, and all columns.
func (e *Event) Row(p Placeholder) (row []byte, unavailable, all []string, err error) {
	if jsonscan.At(e.After, 0) != '{' || jsonscan.At(e.After, jsonscan.Space(e.After, 1)) == '}' {
		return nil, nil, nil, fault.Dataf(`it has no row in "after"`)
	}
	row = make([]byte, 0, len(e.After)+16)
	for name, value := range jsonscan.Members(e.After) {
		if p.is(value) {
			// Without a schema it must stay until it is filled in, since only a value shows that there is such a column.
			if unavailable = append(unavailable, string(name)); e.Shape != nil {
				continue
			}
		}
		// A child table could not be left as it is.
		if e.Shape == nil && (value[0] == '{' || value[0] == '[') {
			value = jsonscan.Quote(nil, jsonscan.Compact(nil, value))
		}
		row = AppendMember(row, name, value)
	}
	if len(row) == 0 {
		row = append(row, '{')
	}
	if unavailable != nil {
		for name := range jsonscan.Members(e.After) {
			all = append(all, string(name))
		}
	}
	return append(row, '}'), unavailable, all, nil
}

// DocumentKey is the key of MongoDB's documents.
const DocumentKey = "_id"

// IsDocument reports an event of MongoDB, whose rows are JSON inside a text.
func (e *Event) IsDocument() bool {
	return jsonscan.At(e.After, 0) == '"' || e.After == nil && e.From("mongodb")
}

// DocumentID returns the key of a document as an object, given that of its record.
func DocumentID(key []byte) []byte {
	id := Member(key, "id")
	if jsonscan.At(id, 0) != '"' {
		return nil
	}
	if inner := bytes.TrimSpace(jsonscan.Unquote(id)); jsonscan.Valid(inner) {
		if id = Member(inner, "$oid"); id == nil && inner[0] == '"' {
			id = inner
		} else if id == nil {
			id = jsonscan.Quote(nil, jsonscan.Compact(nil, inner))
		}
	}
	return append(AppendMember(nil, DocumentKey, id), '}')
}

// Document returns that after the event, with the id that DocumentID has returned in place of its own.
func (e *Event) Document(id []byte) ([]byte, error) {
	if e.After == nil {
		return nil, fault.Dataf(`it has no document in "after"; set the connector's capture.mode to change_streams_update_full`)
	}
	document := bytes.TrimSpace(jsonscan.Unquote(e.After))
	if id == nil || jsonscan.At(document, 0) != '{' || !jsonscan.Valid(document) {
		return nil, fault.Dataf(`it has no document in "after", or no id in its key`)
	}
	row := slices.Clone(id[:len(id)-1])
	for name, value := range jsonscan.Members(document) {
		if string(name) != DocumentKey {
			row = AppendMember(row, name, value)
		}
	}
	return append(row, '}'), nil
}
