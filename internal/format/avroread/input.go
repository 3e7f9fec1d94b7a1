package avroread

import (
	"encoding/binary"

	"github.com/silt/silt/internal/base/fault"
)

var errDamaged = fault.Dataf("the Avro data does not match its schema")

// input reads Avro's binary encoding. After its first error it gives only zeros.
type input struct {
	data []byte
	at   int
	err  error
}

func (in *input) fail(err error) {
	if in.at = len(in.data); in.err == nil {
		in.err = err
	}
}

func (in *input) long() int64 {
	v, size := binary.Varint(in.data[in.at:])
	if size <= 0 {
		in.fail(errDamaged)
		return 0
	}
	in.at += size
	return v
}

func (in *input) within(least, most int64) int64 {
	v := in.long()
	if v < least || v > most {
		in.fail(fault.Dataf("the value %d is outside the range of its type", v))
		return 0
	}
	return v
}

// index reads the choice of a union or an enum.
func (in *input) index(choices int) (int, bool) {
	i := in.long()
	if i < 0 || i >= int64(choices) {
		in.fail(errDamaged)
	}
	return int(i), in.err == nil
}

// sized reads so many bytes or, if size is negative, a length and its bytes.
func (in *input) sized(size int) []byte {
	length := int64(size)
	if size < 0 {
		length = in.long()
	}
	if length < 0 || length > int64(len(in.data)-in.at) {
		in.fail(errDamaged)
		return nil
	}
	in.at += int(length)
	return in.data[in.at-int(length) : in.at]
}

// weightless is how many values that take no bytes, such as nulls, one count may announce.
const weightless = 1 << 12

// items yields once for each item of an array or a map.
func (in *input) items(yield func() bool) {
	for count := in.long(); count != 0; count = in.long() {
		if count < 0 {
			count = -count
			in.long() // The size in bytes, for those who skip.
		}
		if count < 0 || count > int64(len(in.data)-in.at+weightless) {
			in.fail(errDamaged)
		}
		for ; count > 0 && in.err == nil; count-- {
			if !yield() {
				return
			}
		}
	}
}
