package spill

import (
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Sums adds up digests by key. It is a hash table that moves to the disk when it outgrows its memory.
// Get is safe for concurrent use once adding has ended.
type Sums struct {
	memory     int64
	used, size uint64
	// slots is nil once they lie in file.
	slots []slot
	file  File
}

// slot is empty if its key is zero, which no digest is.
type slot struct{ key, sum xxh3.Uint128 }

const slotBytes = int64(unsafe.Sizeof(slot{}))

// NewSums returns an empty table. Close must follow.
func NewSums(memory int64) *Sums {
	const firstSize = 64
	return &Sums{memory: memory, size: firstSize, slots: make([]slot, firstSize)}
}

func bytesOf(slots []slot) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), int64(len(slots))*slotBytes)
}

// read returns up to n slots from a place on.
func (s *Sums) read(at, n uint64) ([]slot, error) {
	n = min(n, s.size-at)
	if s.slots != nil {
		return s.slots[at : at+n], nil
	}
	slots := make([]slot, n)
	_, err := s.file.file.ReadAt(bytesOf(slots), int64(at)*slotBytes)
	return slots, diskError(err)
}

// find returns the slot of a key, or the empty one where it belongs.
func (s *Sums) find(key xxh3.Uint128) (at uint64, found slot, err error) {
	const usualRun = 8
	for at = key.Lo % s.size; ; at %= s.size {
		run, err := s.read(at, usualRun)
		if err != nil {
			return 0, slot{}, err
		}
		for _, found := range run {
			if found.key == key || found.key == (xxh3.Uint128{}) {
				return at, found, nil
			}
			at++
		}
	}
}

// Get returns the sum for a key, and whether anything was added to it.
func (s *Sums) Get(key xxh3.Uint128) (xxh3.Uint128, bool, error) {
	_, found, err := s.find(key)
	return found.sum, found.key == key, err
}

// Add adds a digest to the sum for a key.
func (s *Sums) Add(key, digest xxh3.Uint128) error {
	if 2*s.used >= s.size {
		if err := s.grow(); err != nil {
			return err
		}
	}
	at, found, err := s.find(key)
	if err != nil {
		return err
	}
	if found.key != key {
		s.used++
	}
	next := slot{key, xxh3.Uint128{Hi: found.sum.Hi + digest.Hi, Lo: found.sum.Lo + digest.Lo}}
	if s.slots != nil {
		s.slots[at] = next
		return nil
	}
	_, err = s.file.file.WriteAt(bytesOf([]slot{next}), int64(at)*slotBytes)
	return diskError(err)
}

func (s *Sums) grow() error {
	old := *s
	defer old.Close()
	*s = Sums{memory: old.memory, size: 2 * old.size}
	if int64(s.size+old.size)*slotBytes <= s.memory {
		s.slots = make([]slot, s.size)
	} else {
		// Each move on the disk is dear, so there are fewer.
		s.size *= 4
		if err := s.file.create(); err != nil {
			return err
		}
		if err := s.file.file.Truncate(int64(s.size) * slotBytes); err != nil {
			return diskError(err)
		}
	}
	const block = 4096
	for at := uint64(0); at < old.size; at += block {
		slots, err := old.read(at, block)
		for i := 0; err == nil && i < len(slots); i++ {
			if slots[i].key != (xxh3.Uint128{}) {
				err = s.Add(slots[i].key, slots[i].sum)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close frees the table.
func (s *Sums) Close() { s.file.Close() }
