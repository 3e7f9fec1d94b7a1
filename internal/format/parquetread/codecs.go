package parquetread

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/pierrec/lz4/v4"
)

// arrow-go has one list of codecs for the whole program. These only add to what it can read.
func init() {
	all := compress.Codecs
	for _, id := range []compress.Compression{all.Snappy, all.Gzip, all.Brotli} {
		codec, _ := compress.GetCodec(id)
		if codec, ok := codec.(streamingCodec); ok {
			compress.RegisterCodec(id, takesEmpty{codec})
		}
	}
	if _, err := compress.GetCodec(all.Lz4); err != nil {
		raw, _ := compress.GetCodec(all.Lz4Raw)
		compress.RegisterCodec(all.Lz4, oldLZ4{raw})
	}
}

type streamingCodec interface {
	compress.Codec
	compress.StreamingCodec
}

// takesEmpty reads a version 2 page without values, for which some writers store no compressed bytes at all.
type takesEmpty struct{ streamingCodec }

func (c takesEmpty) DecodeWithError(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return compress.Decode(c.streamingCodec, dst, src)
}

// oldLZ4 is the codec that Hadoop wrote in frames, and others as one bare block.
type oldLZ4 struct{ compress.Codec }

func (c oldLZ4) DecodeWithError(dst, src []byte) ([]byte, error) {
	if size, ok := decodeHadoop(dst, src); ok {
		return dst[:size], nil
	}
	return compress.Decode(c.Codec, dst, src)
}

// decodeHadoop reads frames, each of which is its decoded size and then blocks that follow their own sizes.
func decodeHadoop(dst, src []byte) (size int, ok bool) {
	length := func(most int) (int, bool) {
		if len(src) < 4 {
			return 0, false
		}
		n := int64(binary.BigEndian.Uint32(src))
		src = src[4:]
		return int(n), n <= int64(most)
	}
	for len(src) > 0 {
		frame, ok := length(len(dst) - size)
		if !ok {
			return 0, false
		}
		for end := size + frame; size < end; {
			block, ok := length(len(src) - 4)
			if !ok {
				return 0, false
			}
			n, err := lz4.UncompressBlock(src[:block], dst[size:end])
			if err != nil {
				return 0, false
			}
			size, src = size+n, src[block:]
		}
	}
	return size, true
}
