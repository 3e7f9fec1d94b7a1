package csvscan

import (
	"reflect"
	"slices"
	"testing"
)

func FuzzMarkedRecordAgreesWithRecord(f *testing.F) {
	for _, seed := range []string{"1,a b,\r\n,\"c\"\"\n\" ,d\n", " \"a\",b\"c,\"d\"e\n#,\"\n", "a\tb\x00,é\rc,\"", "a \"b\" \\\" c\n\n"} {
		for dialect := range uint8(24) {
			f.Add([]byte(seed), dialect)
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, dialect uint8) {
		o := Options{Escape: `\`[:dialect&1], Comment: "#"[:dialect>>1&1], Quote: "none"[:dialect&4]}
		d := o.dialect(",\t "[dialect>>3%3])
		marks := d.Mark(text, 0)
		defer marks.Release()
		for i := range min(len(text), 200) {
			got, gotNext, gotErr := d.MarkedRecord(marks, nil, text, i)
			want, wantNext, wantErr := d.Record(nil, text, i)
			if !slices.Equal(got, want) || gotNext != wantNext || !reflect.DeepEqual(gotErr, wantErr) {
				t.Fatalf("at %d: got %v, %d, %v, want %v, %d, %v", i, got, gotNext, gotErr, want, wantNext, wantErr)
			}
		}
	})
}
