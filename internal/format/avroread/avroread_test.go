package avroread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

const chain = `{"type":"record","name":"n","fields":[{"name":"next","type":["null","n"],"default":3}]}`

// values has a schema, a value's bytes, and its first column as JSON or else words of its error.
var values = [][3]string{
	{`["null","int","long"]`, "\x02\x05", "-3"},
	{`["float","double"]`, "\x00\x00\x00\xc0\x3f", "1.5"},
	{`["string","boolean"]`, "\x02\x01", `{"string":null,"boolean":true}`},
	{`{"type":"array","items":"int"}`, "\x01\x02\x02\x02\x04\x00", "[1,2]"},
	{`{"type":"map","values":["null","string"]}`, "\x02\x02k\x00\x00", `{"k":null}`},
	{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, "\x04\xff\x00", "-2.56"},
	{`{"type":"bytes","logicalType":"decimal","precision":2}`, "\x02\x7f", "more than the 2 digits"},
	{`{"type":"bytes","logicalType":"big-decimal"}`, "\x06\x02\xfb\x04", `"-0.05"`},
	{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, strings.Repeat("\x11", 16), `"11111111-1111-1111-1111-111111111111"`},
	{`{"type":"long","logicalType":"local-timestamp-nanos"}`, "\xd0\x0f", `"1970-01-01T00:00:00.000001"`},
	{`{"type":"int","logicalType":"time-millis"}`, "\x01", "outside the range"},
	{`{"type":"int","logicalType":"unheard-of"}`, "\x02", "1"},
	{`{"type":"array","items":"null"}`, "\xfe\xff\xff\xff\xff\x01", "does not match"},
	{`"string"`, "\x7ex", "does not match"},
	{chain, "\x02\x02\x00", `"{\"next\":{\"next\":null}}"`},
	{chain, strings.Repeat("\x02", 300) + "\x00", "limit of 200 levels"},
}

func TestValues(t *testing.T) {
	for _, c := range values {
		d, err := NewDecoder([]byte(c[0]), 1<<20)
		if err != nil {
			t.Fatal(c[0], err)
		}
		if rest, err := d.Append([]byte(c[1])); err != nil {
			if !errors.Is(err, fault.ErrData) || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%s: %v", c[0], err)
			}
		} else if got := cast.ValueAt(d.Batch().Column(0), 0).AppendJSON(nil); string(got) != c[2] || len(rest) > 0 {
			t.Errorf("%s: %s, and %q is left", c[0], got, rest)
		}
	}
}

func TestASchemaThatDoublesAtEachLevelIsRefused(t *testing.T) {
	schema := `{"type":"fixed","name":"t0","size":1}`
	for i := range 40 {
		schema = fmt.Sprintf(`{"type":"record","name":"t%d","fields":[{"name":"a","type":%s},{"name":"b","type":"t%d"}]}`, i+1, schema, i)
	}
	if _, err := NewDecoder([]byte(schema), 1<<20); !errors.Is(err, fault.ErrData) {
		t.Error(err)
	}
}

// counting has the numbers up to 300, in one block.
func counting(t testing.TB, opts ...ocf.WriterOpt) []byte {
	var out bytes.Buffer
	w, err := ocf.NewWriter(&out, avro.MustParse(`"long"`), opts...)
	for i := int64(1); i <= 300 && err == nil; i++ {
		err = w.Encode(i)
	}
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func sum(file []byte, block int64) (total int64, err error) {
	err = ReadContainer("f", bytes.NewReader(file), Limits{Batch: 100, Row: 1 << 20, Block: block}, func(b arrow.RecordBatch) error {
		if numbers, ok := b.Column(0).(*array.Int64); ok {
			for _, n := range numbers.Int64Values() {
				total += n
			}
		}
		return nil
	})
	return total, err
}

func TestContainers(t *testing.T) {
	for _, codec := range []ocf.Codec{nil, ocf.DeflateCodec(1), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		file := counting(t, ocf.WithCodec(codec))
		if total, err := sum(file, 1<<20); total != 45150 || err != nil {
			t.Error(codec, total, err)
		}
		if _, err := sum(file, 500); err == nil || !strings.Contains(err.Error(), "larger than the limit") {
			t.Error(codec, err)
		}
		header := bytes.Index(file, file[len(file)-syncBytes:]) + syncBytes
		for size := range file {
			if _, err := sum(file[:size], 1<<20); size != header && !errors.Is(err, fault.ErrData) {
				t.Fatalf("cut to %d bytes: %v", size, err)
			}
		}
	}
}

func FuzzContainer(f *testing.F) {
	for _, c := range values {
		f.Add(c[0], "null", []byte(c[1]))
	}
	f.Add(`"long"`, "snappy", []byte("\x01\x00\x00abcd"))
	f.Fuzz(func(t *testing.T, schema, codec string, block []byte) {
		file, marker := []byte(Magic+"\x04"), make([]byte, syncBytes)
		for _, text := range []string{"avro.schema", schema, "avro.codec", codec, ""} {
			file = append(binary.AppendVarint(file, int64(len(text))), text...)
		}
		file = binary.AppendVarint(append(append(file, marker...), 2), int64(len(block)))
		if _, err := sum(append(append(file, block...), marker...), 1<<20); err != nil && !errors.Is(err, fault.ErrData) {
			t.Fatal(err)
		}
	})
}
