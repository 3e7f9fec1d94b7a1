package parquetread

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// parseFooter reads the footer as it is, unless it has logical types from a later version of the format.
func (f *File) parseFooter() (footer *metadata.FileMetaData, err error) {
	defer func() {
		if p := recover(); p != nil {
			if footer, err = f.withoutUnknownTypes(); err != nil {
				err = fmt.Errorf("%v", p)
			}
		}
	}()
	reader, err := file.NewParquetReader(io.NewSectionReader(f.source, 0, f.size))
	if err != nil {
		return nil, err
	}
	return reader.MetaData(), nil
}

// withoutUnknownTypes leaves such columns their physical types. arrow-go has decoded the footer, and failed only on its schema.
func (f *File) withoutUnknownTypes() (*metadata.FileMetaData, error) {
	var tail [8]byte
	if _, err := f.source.ReadAt(tail[:], f.size-8); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	data := make([]byte, min(int64(binary.LittleEndian.Uint32(tail[:])), f.size))
	if _, err := f.source.ReadAt(data, f.size-8-int64(len(data))); err != nil {
		return nil, err
	}
	var stored format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), data, &stored); err != nil {
		return nil, err
	}
	// parquet-go skips the types that it does not know, and so does not write them again.
	data, err := thrift.Marshal(new(thrift.CompactProtocol), &stored)
	if err != nil {
		return nil, err
	}
	return f.decodeFooter(data)
}

func (f *File) decodeFooter(data []byte) (*metadata.FileMetaData, error) {
	footer, err := metadata.NewFileMetaData(data, nil)
	if err == nil {
		footer.SetSourceFileSize(f.size)
	}
	return footer, err
}

// modernizeLists gives the three levels of today to old lists whose repeated group is itself a list or a map,
// which arrow-go takes for a struct. A required group adds no level to the data.
func (f *File) modernizeLists() (changed bool) {
	old := f.footer.FileMetaData.Schema
	elements := slices.Clone(old[:0])
	var visit func(n schema.Node, inList bool)
	visit = func(n schema.Node, inList bool) {
		e := old[0]
		old = old[1:]
		group, ok := n.(*schema.GroupNode)
		if !ok {
			elements = append(elements, e)
			return
		}
		isList := n.LogicalType().Equals(schema.ListLogicalType{})
		if inList && isRepeated(n) && (isList || n.LogicalType().Equals(schema.MapLogicalType{})) && group.NumFields() == 1 && isRepeated(group.Field(0)) {
			repeated := *e
			repeated.Name, repeated.LogicalType, repeated.ConvertedType, repeated.FieldID = "list", nil, nil, nil
			// The repetition 0 is REQUIRED.
			elements, e.RepetitionType, changed = append(elements, &repeated), zeroLike(e.RepetitionType), true
		}
		elements = append(elements, e)
		for i := range group.NumFields() {
			visit(group.Field(i), isList)
		}
	}
	visit(f.footer.Schema.Root(), false)
	f.footer.FileMetaData.Schema = elements
	return changed
}

func isRepeated(n schema.Node) bool { return n.RepetitionType() == parquet.Repetitions.Repeated }
