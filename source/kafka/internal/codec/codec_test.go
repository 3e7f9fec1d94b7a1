package codec

import (
	"testing"

	"github.com/silt/silt/internal/base/jsonscan"
)

// check holds a schema to its promises: a row for each value that passes, and none left after one that fails.
func check(t *testing.T, s Schema, value []byte) {
	var want int64
	for range 2 {
		if want++; s.Append(value) != nil {
			want = 0
		}
	}
	if got := s.Batch().NumRows(); got != want {
		t.Fatalf("%d rows, want %d", got, want)
	}
	if _, err := s.JSON(value); err != nil && want > 0 {
		t.Fatalf("a row has no JSON: %v", err)
	}
}

func FuzzProtobuf(f *testing.F) {
	const schema = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto"; import "google/type/date.proto";
		message M { int32 a = 1; repeated M b = 2; map<int32, google.type.Date> c = 3; google.protobuf.Timestamp d = 4; google.protobuf.Value e = 5;
		oneof f { string g = 6; bytes h = 7; } message N {} }`
	for _, data := range []string{"\x00\x08\x01", "\x00\x12\x02\x08\x01\x1a\x02\x08\x01", "\x04\x00\x00", "\x00\x22\x02\x10\x7f\x2a\x00", "\x01"} {
		f.Add(schema, []byte(data))
	}
	f.Add(`syntax = "proto2"; message M { required group G = 1 { optional Missing m = 2; } }`, []byte{0})
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		file, err := compileProto(schema, nil, func(string) {})
		if err != nil {
			return
		}
		if layout, value, err := file.message(data); err == nil {
			check(t, layout, value)
		}
	})
}

func FuzzAvro(f *testing.F) {
	f.Add(`{"type":"record","name":"R","fields":[{"name":"a","type":["null","P"]},{"name":"b","type":"long"}]}`, []byte{2, 2, 4})
	f.Add(`{"type":"array","items":"P"}`, []byte{2, 2, 0})
	f.Fuzz(func(t *testing.T, schema string, value []byte) {
		avro, err := newAvro(schema, []reference{{"P", `{"type":"record","name":"P","fields":[{"name":"x","type":"int"}]}`}}, 1<<20)
		if err == nil && jsonscan.Valid([]byte(schema)) {
			check(t, avro, value)
		}
	})
}
