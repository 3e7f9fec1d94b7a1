package cast

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/variant"
)

// Unshred checks a variant as Parquet or Arrow stores it, and puts any shredded parts back into its binary value.
func Unshred(a *array.Struct) (arrow.Array, error) { return unshredVisible(a, nil) }

// unshredVisible takes hidden as convert does.
func unshredVisible(a *array.Struct, hidden []bool) (arrow.Array, error) {
	out, err := unshred(a, hidden)
	if err != nil {
		return nil, fault.Dataf("a variant is malformed: %w", err)
	}
	return out, nil
}

func unshred(a *array.Struct, hidden []bool) (arrow.Array, error) {
	root, err := shredOf(a)
	if err != nil {
		return nil, err
	}
	if root.metadata == nil {
		return nil, errors.New("it has no metadata")
	}
	b := NewBuilder(deltaschema.Variant, 0, 0)
	// Values that are whole already need no copy.
	whole := root.typed == nil && root.value != nil && hidden == nil &&
		root.value.DataType().ID() == arrow.BINARY && root.metadata.DataType().ID() == arrow.BINARY
	for i := 0; whole && i < a.Len(); i++ {
		whole = a.IsNull(i) || root.value.IsValid(i)
	}
	for i := range a.Len() {
		if a.IsNull(i) || hidden != nil && hidden[i] {
			continue
		}
		keys, err := variant.ParseMetadata(ValueAt(root.metadata, i).Bytes)
		if err == nil && whole {
			_, err = keys.Parse(root.value.(*array.Binary).Value(i))
		} else if err == nil {
			b.PadTo(i)
			b.variant.Reset()
			if err = root.write(b.variant, keys, i); err == nil && !b.endVariant() {
				err = errors.New("one batch of them takes more than 2 GiB")
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if whole {
		parts := []arrow.ArrayData{root.metadata.Data(), root.value.Data()}
		return array.MakeFromData(array.NewData(deltaschema.Variant, a.Len(), []*memory.Buffer{validity(a)}, parts, a.NullN(), 0)), nil
	}
	b.PadTo(a.Len())
	return b.Array(), nil
}

// shred is one level of a stored variant. Each row is in value, in typed, or for an object in both. Either may be nil.
type shred struct {
	metadata, value, typed arrow.Array
	// inner has the fields of a typed object, or the one element of a typed list.
	inner []shred
	key   []byte
}

func shredOf(a arrow.Array) (s shred, err error) {
	group, ok := a.(*array.Struct)
	if !ok {
		return s, fmt.Errorf("it has %s in the place of a group", a.DataType())
	}
	for i, f := range group.DataType().(*arrow.StructType).Fields() {
		switch {
		case f.Name == "metadata":
			s.metadata = group.Field(i)
		case f.Name == "value":
			s.value = group.Field(i)
		case f.Name == "typed_value":
			s.typed = group.Field(i)
		case !strings.HasPrefix(f.Name, "_"):
			return s, fmt.Errorf("it has the unknown field %q", f.Name)
		}
	}
	switch typed := s.typed.(type) {
	case *array.Struct:
		s.inner = make([]shred, typed.NumField())
		for i, f := range typed.DataType().(*arrow.StructType).Fields() {
			if s.inner[i], err = shredOf(typed.Field(i)); err != nil {
				return s, err
			}
			s.inner[i].key = []byte(f.Name)
		}
	case array.ListLike:
		s.inner = make([]shred, 1)
		s.inner[0], err = shredOf(typed.ListValues())
	}
	return s, err
}

func holds(a arrow.Array, i int) bool {
	return a != nil && a.DataType().ID() != arrow.NULL && a.IsValid(i)
}

var errKeyTwice = errors.New("an object has a key twice")

// write makes a variant's null of a row that is in neither part.
func (s *shred) write(w *variantWriter, keys variant.Metadata, i int) (err error) {
	var rest variant.Value
	hasRest := holds(s.value, i)
	if hasRest {
		if rest, err = keys.Parse(ValueAt(s.value, i).Bytes); err != nil {
			return err
		}
	}
	_, isObject := s.typed.(*array.Struct)
	switch list, isList := s.typed.(array.ListLike); {
	case !holds(s.typed, i) && !hasRest:
		w.Word(variant.Null, 0)
	case !holds(s.typed, i):
		if !w.Copy(rest) {
			return errKeyTwice
		}
	case hasRest && (!isObject || rest.Type() != variant.Object):
		return errors.New("it has both a value and a typed_value")
	case isObject:
		return s.writeObject(w, keys, i, rest, hasRest)
	case isList:
		nest := w.Begin()
		for j, end := list.ValueOffsets(i); j < end && err == nil; j++ {
			w.Item()
			err = s.inner[0].write(w, keys, int(j))
		}
		if err == nil {
			w.End(nest, variant.Array)
		}
	case !w.shredded(s.typed, i):
		return fmt.Errorf("it cannot hold the typed_value %s", ValueAt(s.typed, i))
	}
	return err
}

func (s *shred) writeObject(w *variantWriter, keys variant.Metadata, i int, rest variant.Value, hasRest bool) error {
	nest := w.Begin()
	for f := range s.inner {
		if field := &s.inner[f]; holds(field.value, i) || holds(field.typed, i) {
			w.Key(field.key)
			if err := field.write(w, keys, i); err != nil {
				return err
			}
		}
	}
	if hasRest {
		for key, member := range rest.Members() {
			if w.Key(key); !w.Copy(member) {
				return errKeyTwice
			}
		}
	}
	if !w.End(nest, variant.Object) {
		return errKeyTwice
	}
	return nil
}

// shredded writes a typed scalar with the very type that it had in its variant.
func (w *variantWriter) shredded(a arrow.Array, i int) bool {
	switch a := a.(type) {
	case array.ExtensionArray:
		return w.shredded(a.Storage(), i)
	case *array.FixedSizeBinary:
		w.Scalar(variant.UUID, a.Value(i))
		return len(a.Value(i)) == 16
	case *array.Time64:
		w.Word(variant.Time, int64(a.Value(i)))
		return a.DataType().(*arrow.Time64Type).Unit == arrow.Microsecond
	case *array.Decimal128:
		scale := a.DataType().(*arrow.Decimal128Type).Scale
		w.Decimal(a.Value(i), scale)
		return scale >= 0 && scale <= variant.MaxDigits
	case *array.Timestamp:
		if t := a.DataType().(*arrow.TimestampType); t.Unit == arrow.Nanosecond && t.TimeZone == "" {
			w.Word(variant.LocalTimestampNanos, int64(a.Value(i)))
			return true
		} else if t.Unit == arrow.Nanosecond {
			w.Word(variant.TimestampNanos, int64(a.Value(i)))
			return true
		}
	}
	return w.value(ValueAt(a, i))
}

// isStoredVariant reports a struct that is laid out as a variant, though nothing marks it as one.
func isStoredVariant(t arrow.DataType) bool {
	s, ok := t.(*arrow.StructType)
	if !ok {
		return false
	}
	binaries := 0
	for _, f := range s.Fields() {
		if (f.Name == "metadata" || f.Name == "value") && f.Type.ID() == arrow.BINARY {
			binaries++
		} else if f.Name != "typed_value" {
			return false
		}
	}
	return binaries == 2
}
