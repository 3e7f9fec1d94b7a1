package sqlread

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/silt/silt/internal/dlt/normalize"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"postgresql+psycopg2://u:s3cret%2F@h:1/d?sslmode=disable": "postgresql://u@h:1/d s3cret/",
		"postgres://u:s3cret/#?@x@h/d?application_name=a@b":       "postgresql://u@h/d s3cret/#?@x",
		"postgres://h/d?user=a@b&password=s3cret":                 "postgresql://h/d s3cret",
		"mysql+pymysql://u:s3cret%@[::1]:2/d":                     "mysql://u@[::1]:2/d s3cret%",
		"sqlite:///a@b.db":                                        "sqlite:///a@b.db ",
		"sqlite:////tmp/a.db":                                     "sqlite:////tmp/a.db ",
		"sqlite://":                                               "",
		"oracle://u:s3cret@h/d":                                   "",
		"u:s3cret@h/d":                                            "",
		"postgres://u:s3cret/d":                                   "",
	} {
		a, err := ParseURL(text)
		got := ""
		if err == nil {
			got = a.String() + " " + *a.password
		}
		if got != want || strings.Contains(fmt.Sprintf("%v %#v %v", a, a, err), "s3cret") {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("p@ss/word")
	f.Fuzz(func(t *testing.T, password string) {
		_, _ = ParseURL("mysql://" + password)
		if strings.ContainsAny(password, "%?") {
			return
		}
		if a, err := ParseURL("mysql://u:" + password + "@h/d"); err != nil || *a.password != password || a.String() != "mysql://u@h/d" {
			t.Fatal(a, err)
		}
	})
}

func FuzzParseTable(f *testing.F) {
	for _, seed := range []string{"a", "a.b", `"a.""b".c`, "a.*", `"*"`, "a..b", "query:SELECT 1;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ParseTable(text)
		if err != nil || first.query != "" {
			return
		}
		if again, err := ParseTable(first.String()); err != nil || again.Schema != first.Schema || again.Name != first.Name || again.All {
			t.Fatalf("%q is %#v, and then %#v, %v", text, first, again, err)
		}
	})
}

func TestNumericText(t *testing.T) {
	// The count of digits, the weight, the sign, the scale, and the digits.
	for want, words := range map[string][]uint16{
		"0": {0, 0, 0, 0}, "0.00": {0, 0, 0, 2}, "-12345.678": {3, 1, 0x4000, 3, 1, 2345, 6780},
		"0.000000012": {2, 0xfffe, 0, 9, 1, 2000}, "700000000": {1, 2, 0, 0, 7}, "NaN": {0, 0, 0xC000, 0},
	} {
		raw, _ := binary.Append(nil, binary.BigEndian, words)
		if got, ok := appendNumeric(nil, raw); !ok || string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzPostgresValue(f *testing.F) {
	f.Add(uint16(numericOID), []byte{0, 1, 0, 0, 0, 0, 0, 2, 0, 7})
	f.Add(uint16(timestampOID), []byte{0x7f, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, oid uint16, raw []byte) {
		typ := postgresType(uint32(oid), -1)
		if typ == nil {
			return
		}
		var rows int64
		b := newBatcher([]*column{{natural: typ, typ: typ}}, 1, 1<<20, func(b arrow.RecordBatch, _ normalize.Misfits) error {
			rows += b.NumRows()
			return nil
		})
		d := postgresDecoder{into: b, oids: []uint32{uint32(oid)}}
		if err := d.row([][]byte{raw}); (err == nil) != (rows == 1) {
			t.Fatal(rows, err)
		}
	})
}

func TestBatchesStayWithinMemory(t *testing.T) {
	const memory = 1 << 20
	var rows int64
	b := newBatcher([]*column{{natural: textType, typ: textType}}, 0, memory, func(b arrow.RecordBatch, _ normalize.Misfits) error {
		if rows += b.NumRows(); b.NumRows()*10_000 > memory/2 {
			t.Errorf("a batch has %d rows", b.NumRows())
		}
		return nil
	})
	d := postgresDecoder{into: b, oids: []uint32{textOID}}
	for range 500 {
		if err := d.row([][]byte{make([]byte, 10_000)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := b.finish(); err != nil || rows != 500 {
		t.Fatal(rows, err)
	}
}
