package debezium

import (
	"testing"

	"github.com/silt/silt/internal/base/jsonscan"
)

func FuzzEvent(f *testing.F) {
	f.Add([]byte(`{"op":"u","after":{"a":[1],"b":"__debezium_unavailable_value"},"source":{"lsn":1},"ts_ms":1}`))
	f.Add([]byte(`{"op":"c","after":"{\"_id\":1,\"a\":2}","id":"{\"$oid\":\"a\"}"}`))
	f.Add([]byte(`{"schema":{"type":"struct","fields":[{"field":"after","fields":[
		{"field":"a","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"-2"}},
		{"field":"b","type":"array","items":{"name":"io.debezium.time.Time"}},{"field":"c","name":"io.debezium.time.NanoTimestamp"},
		{"field":"d","name":"io.debezium.data.VariableScaleDecimal"}]}]},"payload":{"op":"c","after":{"a":"gA==","b":[-1],"c":-1,"d":{"scale":1,"value":"AA=="}}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		p := Parser{Hinted: func(string) bool { return false }}
		first, firstErr := p.JSON(text)
		// The second time, its schema is known.
		e, err := p.JSON(text)
		if (err == nil) != (firstErr == nil) || (e == nil) != (first == nil) {
			t.Fatalf("the same event gave %v, and then %v", firstErr, err)
		}
		if e == nil {
			return
		}
		avroSchema([][]byte{text})
		row, _, _, err := e.Row(NewPlaceholder(DefaultPlaceholder))
		if e.IsDocument() {
			row, err = e.Document(DocumentID(text))
		}
		if err == nil && !jsonscan.Valid(row) {
			t.Fatalf("the row is %s", row)
		}
		if err == nil && e.Shape != nil && e.Shape.Append(row) == nil && e.Shape.Batch().NumRows() != 1 {
			t.Fatal("the row is missing")
		}
	})
}

func TestEverySpellingOfThePlaceholder(t *testing.T) {
	p := NewPlaceholder(DefaultPlaceholder)
	for raw, want := range map[string]bool{
		`"__debezium_unavailable_value"`: true, `[ "__debezium_unavailable_value" ]`: true, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`: true,
		`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`: true,
		`"__debezium_unavailable_values"`:                                       false, `["__debezium_unavailable_value","x"]`: false,
	} {
		if p.is([]byte(raw)) != want {
			t.Errorf("%s: want %v", raw, want)
		}
	}
}
