// Package deletion reads and writes deletion vectors: the sets of a data file's rows that are deleted.
package deletion

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"path"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

const (
	fileVersion = 1
	encodedUUID = 20
	// frame is the size before a bitmap and the checksum after it.
	frame = 8
)

// Suffix is what a vector, which may be nil, adds to its file's path to tell it from the same file with another.
func Suffix(dv *txlog.DeletionVector) string {
	if dv == nil {
		return ""
	}
	suffix := "\x00" + dv.PathOrInlineDV
	if dv.Offset != nil {
		suffix += "@" + strconv.Itoa(int(*dv.Offset))
	}
	return suffix
}

// Path returns where a vector is stored, in the form of txlog.File.Path, or "" if it is inline.
func Path(dv *txlog.DeletionVector) (string, error) {
	text := dv.PathOrInlineDV
	switch dv.StorageType {
	case "i":
		return "", nil
	case "p":
		if text != "" {
			return text, nil
		}
	case "u":
		split := max(0, len(text)-encodedUUID)
		if id, err := decodeZ85(text[split:]); err == nil && len(id) == len(uuid.UUID{}) {
			return path.Join(tablepath.Encode(text[:split]), fileName(uuid.UUID(id))), nil
		}
	}
	return "", fault.Dataf("the log has a damaged deletion vector, of type %q at %q", dv.StorageType, text)
}

func fileName(id uuid.UUID) string { return "deletion_vector_" + id.String() + ".bin" }

// Read returns the deleted rows, which are none for a nil dv. Without resolve, the vector must lie inside store.
func Read(ctx context.Context, store storage.Store, resolve tablepath.Resolver, dv *txlog.DeletionVector) (*roaring64.Bitmap, error) {
	if dv == nil {
		return roaring64.New(), nil
	}
	logged, err := Path(dv)
	if err != nil {
		return nil, err
	}
	if logged == "" {
		return readInline(store, dv)
	}
	store, name, err := tablepath.Locate(ctx, store, resolve, logged)
	if err != nil {
		return nil, err
	}
	// A vector without an offset starts where the first can: after the version byte.
	offset := int64(1)
	if dv.Offset != nil {
		offset = max(offset, int64(*dv.Offset))
	}
	var data []byte
	r, err := store.Get(ctx, name, offset, int64(max(dv.SizeInBytes, 0))+frame)
	if err == nil {
		defer func() { _ = r.Close() }()
		data, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, fmt.Errorf("read the deletion vector %s/%s: %w", store.URL(), name, err)
	}
	rows, err := decodeFrame(data, dv)
	if err != nil {
		return nil, fault.Dataf("the deletion vector at byte %d of %s/%s is damaged: %w", offset, store.URL(), name, err)
	}
	return rows, nil
}

func readInline(store storage.Store, dv *txlog.DeletionVector) (rows *roaring64.Bitmap, err error) {
	data, err := decodeZ85(dv.PathOrInlineDV)
	if err == nil && (dv.SizeInBytes < 0 || int(dv.SizeInBytes) > len(data)) {
		err = errCut
	}
	if err == nil {
		rows, err = decodeBitmap(data[:dv.SizeInBytes], dv.Cardinality)
	}
	if err != nil {
		return nil, fault.Dataf("an inline deletion vector in the log of %s is damaged: %w", store.URL(), err)
	}
	return rows, nil
}

func decodeFrame(data []byte, dv *txlog.DeletionVector) (*roaring64.Bitmap, error) {
	size := int(dv.SizeInBytes)
	if size < 0 || len(data) < size+frame {
		return nil, errCut
	}
	if binary.BigEndian.Uint32(data) != uint32(size) {
		return nil, errors.New("its size is not the one in the log")
	}
	bitmap := data[4 : 4+size]
	if binary.BigEndian.Uint32(data[4+size:]) != crc32.ChecksumIEEE(bitmap) {
		return nil, errors.New("its checksum is wrong")
	}
	return decodeBitmap(bitmap, dv.Cardinality)
}

// Write stores the sets in one new file at the root of store, and describes each in turn.
func Write(ctx context.Context, store storage.Store, sets []*roaring64.Bitmap) ([]*txlog.DeletionVector, error) {
	if len(sets) == 0 {
		return nil, nil
	}
	id := uuid.New()
	file := []byte{fileVersion}
	vectors := make([]*txlog.DeletionVector, len(sets))
	for i, rows := range sets {
		bitmap, err := encodeBitmap(rows)
		if err != nil {
			return nil, err
		}
		if len(file)+len(bitmap)+frame > math.MaxInt32 {
			return nil, fault.Unsupportedf("the deletion vectors of one commit exceed 2 GiB; load less at a time")
		}
		vectors[i] = &txlog.DeletionVector{StorageType: "u", PathOrInlineDV: encodeZ85(id[:]), Offset: new(int32(len(file))),
			SizeInBytes: int32(len(bitmap)), Cardinality: int64(rows.GetCardinality())}
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(bitmap))), bitmap...)
		file = binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(bitmap))
	}
	if err := storage.Put(ctx, store, fileName(id), file); err != nil {
		return nil, fmt.Errorf("write %s/%s: %w", store.URL(), fileName(id), err)
	}
	return vectors, nil
}

// FileSize returns the size of the file that Write has made for vectors.
func FileSize(vectors []*txlog.DeletionVector) int64 {
	last := vectors[len(vectors)-1]
	return int64(*last.Offset) + int64(last.SizeInBytes) + frame
}
