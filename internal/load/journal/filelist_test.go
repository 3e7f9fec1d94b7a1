package journal

import (
	"bytes"
	"reflect"
	"testing"
)

func FuzzFileList(f *testing.F) {
	f.Add(appendFile(nil, File{Path: "a", Size: 7, Stats: "{}", PartitionValues: map[string]*string{"p": nil, "q": new("")}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(data []byte) (f File, err error) {
			err = (&FileList{Count: 1}).decode(t.Context(), bytes.NewReader(data), func(found File) bool { f = found; return true })
			return f, err
		}
		if first, err := read(data); err == nil {
			if again, err := read(appendFile(nil, first)); err != nil || !reflect.DeepEqual(first, again) {
				t.Fatalf("%+v came back as %+v: %v", first, again, err)
			}
		}
	})
}
