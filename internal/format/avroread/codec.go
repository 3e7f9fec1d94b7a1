package avroread

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/silt/silt/internal/base/fault"
)

// codec decompresses a block into an empty buffer, or returns errTooLarge past the limit.
type codec func(plain *bytes.Buffer, stored []byte, limit int64) error

var errTooLarge = errors.New("too large")

// newCodec returns nil for blocks that are stored as they are.
func newCodec(name string) (codec, error) {
	switch name {
	case "", "null":
		return nil, nil
	case "snappy":
		return unsnap, nil
	case "deflate":
		r := flate.NewReader(nil)
		return streamed(func(stored io.Reader) (io.Reader, error) { return r, r.(flate.Resetter).Reset(stored, nil) }), nil
	case "zstandard":
		// With one decoder it starts no goroutine, and so needs no closing.
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		return streamed(func(stored io.Reader) (io.Reader, error) { return r, r.Reset(stored) }), err
	case "bzip2":
		return streamed(func(stored io.Reader) (io.Reader, error) { return bzip2.NewReader(stored), nil }), nil
	case "xz":
		return streamed(func(stored io.Reader) (io.Reader, error) { return xz.NewReader(stored) }), nil
	}
	return nil, fault.Dataf("the Avro codec %.40q is not deflate, snappy, zstandard, bzip2 or xz; write the file with one of those", name)
}

func streamed(open func(stored io.Reader) (io.Reader, error)) codec {
	return func(plain *bytes.Buffer, stored []byte, limit int64) error {
		r, err := open(bytes.NewReader(stored))
		if err != nil {
			return err
		}
		size, err := plain.ReadFrom(io.LimitReader(r, limit+1))
		if size > limit {
			return errTooLarge
		}
		return err
	}
}

func unsnap(plain *bytes.Buffer, stored []byte, limit int64) error {
	if len(stored) < crc32.Size {
		return io.ErrUnexpectedEOF
	}
	stored, sum := stored[:len(stored)-crc32.Size], stored[len(stored)-crc32.Size:]
	size, err := snappy.DecodedLen(stored)
	if err != nil {
		return err
	} else if int64(size) > limit {
		return errTooLarge
	}
	plain.Grow(size)
	data, err := snappy.Decode(plain.AvailableBuffer()[:size], stored)
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		return errors.New("its checksum is wrong")
	}
	plain.Write(data)
	return err
}
