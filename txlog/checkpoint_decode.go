package txlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
)

// decodeFiles reads the add or the remove column of a checkpoint.
func decodeFiles(column arrow.Array, removed bool) (actions []fileAction, err error) {
	// A field of the wrong type fails an assertion below, and is damage like any other.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a file action has a field of the wrong type: %v", p)
		}
	}()
	s := column.(*array.Struct)
	path, partitions, size := child(s, "path"), child(s, "partitionValues"), child(s, "size")
	modified, deleted := child(s, "modificationTime"), child(s, "deletionTimestamp")
	stats, parsedStats, tags := child(s, "stats"), child(s, "stats_parsed"), child(s, "tags")
	vector, provider := child(s, "deletionVector"), child(s, "clusteringProvider")
	baseRow, rowVersion := child(s, "baseRowId"), child(s, "defaultRowCommitVersion")

	actions = make([]fileAction, 0, s.Len()-s.NullN())
	for i := range s.Len() {
		if s.IsNull(i) {
			continue
		}
		f := File{Path: textAt(path, i), PartitionValues: mapAt(partitions, i), Size: intAt(size, i),
			ModificationTime: intAt(modified, i), DeletionTimestamp: intAt(deleted, i), Stats: textAt(stats, i),
			ClusteringProvider: textAt(provider, i), BaseRowID: optionalIntAt(baseRow, i),
			DefaultRowCommitVersion: optionalIntAt(rowVersion, i)}
		if f.Path == "" || f.Size < 0 {
			return nil, errors.New("a file action has no path or a negative size")
		}
		if partitions == nil && !removed {
			f.PartitionValues = map[string]*string{}
		}
		if f.Stats == "" && present(parsedStats, i) {
			f.Stats = string(appendJSON(nil, parsedStats, i))
		}
		for key, value := range mapAt(tags, i) {
			f.Tags = orEmpty(f.Tags)
			if value != nil {
				f.Tags[key] = *value
			}
		}
		if present(vector, i) {
			f.DeletionVector = decodeVector(vector.(*array.Struct), i)
		}
		actions = append(actions, fileAction{f, removed})
	}
	return actions, nil
}

func decodeVector(s *array.Struct, i int) *DeletionVector {
	dv := &DeletionVector{StorageType: textAt(child(s, "storageType"), i), PathOrInlineDV: textAt(child(s, "pathOrInlineDv"), i),
		SizeInBytes: int32(intAt(child(s, "sizeInBytes"), i)), Cardinality: intAt(child(s, "cardinality"), i)}
	// Some writers fill the struct with empty values in place of a null.
	if dv.StorageType == "" {
		return nil
	}
	if offset := optionalIntAt(child(s, "offset"), i); offset != nil {
		dv.Offset = new(int32(*offset))
	}
	return dv
}

func child(s *array.Struct, name string) arrow.Array {
	if i, ok := s.DataType().(*arrow.StructType).FieldIdx(name); ok {
		return s.Field(i)
	}
	return nil
}

func present(a arrow.Array, i int) bool {
	return a != nil && a.DataType().ID() != arrow.NULL && a.IsValid(i)
}

// textAt copies, so that one File that is kept does not keep a whole batch.
func textAt(a arrow.Array, i int) string {
	if !present(a, i) {
		return ""
	}
	if b, ok := a.(*array.Binary); ok {
		return string(b.Value(i))
	}
	return strings.Clone(a.(*array.String).Value(i))
}

func intAt(a arrow.Array, i int) int64 {
	if !present(a, i) {
		return 0
	}
	return columns.Int(a, i)
}

func optionalIntAt(a arrow.Array, i int) *int64 {
	if !present(a, i) {
		return nil
	}
	return new(columns.Int(a, i))
}

func mapAt(a arrow.Array, i int) map[string]*string {
	if !present(a, i) {
		return nil
	}
	m := a.(*array.Map)
	from, to := m.ValueOffsets(i)
	out := make(map[string]*string, to-from)
	for j := int(from); j < int(to); j++ {
		var value *string
		if present(m.Items(), j) {
			value = new(textAt(m.Items(), j))
		}
		out[textAt(m.Keys(), j)] = value
	}
	return out
}

// appendJSON serialises a value of a checkpoint as a commit would. What JSON cannot hold is null,
// and null fields are left out, which for a statistic means unknown.
func appendJSON(dst []byte, a arrow.Array, i int) []byte {
	if !present(a, i) || columns.IsVariant(a.DataType()) {
		return append(dst, "null"...)
	}
	switch a := a.(type) {
	case *array.Struct:
		dst = append(dst, '{')
		for f := range a.NumField() {
			if value := appendJSON(nil, a.Field(f), i); string(value) != "null" {
				dst = appendQuoted(separate(dst), a.DataType().(*arrow.StructType).Field(f).Name)
				dst = append(append(dst, ':'), value...)
			}
		}
		return append(dst, '}')
	case *array.Map:
		dst = append(dst, '{')
		for j, to := a.ValueOffsets(i); j < to; j++ {
			dst = append(appendJSON(separate(dst), a.Keys(), int(j)), ':')
			dst = appendJSON(dst, a.Items(), int(j))
		}
		return append(dst, '}')
	case *array.List:
		dst = append(dst, '[')
		for j, to := a.ValueOffsets(i); j < to; j++ {
			dst = appendJSON(separate(dst), a.ListValues(), int(j))
		}
		return append(dst, ']')
	case *array.String:
		return appendQuoted(dst, a.Value(i))
	case *array.Boolean, *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		return append(dst, a.ValueStr(i)...)
	case *array.Float32:
		return appendFloat(dst, float64(a.Value(i)))
	case *array.Float64:
		return appendFloat(dst, a.Value(i))
	case *array.Decimal128:
		return append(dst, columns.DecimalText(a.Value(i), a.DataType().(*arrow.Decimal128Type).Scale)...)
	case *array.Date32:
		return appendTime(dst, a.Value(i).ToTime(), time.DateOnly)
	case *array.Timestamp:
		t, layout := a.DataType().(*arrow.TimestampType), "2006-01-02T15:04:05.000"
		if t.TimeZone != "" {
			layout += "Z"
		}
		return appendTime(dst, a.Value(i).ToTime(t.Unit), layout)
	}
	return append(dst, "null"...)
}

func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last != '{' && last != '[' {
		return append(dst, ',')
	}
	return dst
}

func appendQuoted(dst []byte, s string) []byte {
	quoted, _ := json.Marshal(s)
	return append(dst, quoted...)
}

func appendFloat(dst []byte, v float64) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(dst, "null"...)
	}
	return strconv.AppendFloat(dst, v, 'g', -1, 64)
}

func appendTime(dst []byte, t time.Time, layout string) []byte {
	if t.Year() < 1 || t.Year() > 9999 {
		return append(dst, "null"...)
	}
	return appendQuoted(dst, t.UTC().Format(layout))
}
