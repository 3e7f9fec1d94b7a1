package merge

import (
	"bytes"
	"math/bits"
	"unsafe"
)

// maxTableBytes keeps offsets within 32 bits.
const maxTableBytes = 3 << 30

// keyTable is a hash table without pointers, so that the garbage collector never walks it.
type keyTable struct {
	// A slot holds the low half of a key's hash above its entry's number plus one.
	slots []uint64
	// filter has a byte for each slot, with a bit set for each key whose home that is. Most of a table's
	// rows match nothing, and it turns them away while still in the core's cache.
	filter  []byte
	entries []entry
	arena   []byte
}

type entry struct {
	row                            int64
	keyAt, keyLen, rankAt, rankLen uint32
}

func (t *keyTable) key(e *entry) []byte  { return t.arena[e.keyAt:][:e.keyLen] }
func (t *keyTable) rank(e *entry) []byte { return t.arena[e.rankAt:][:e.rankLen] }

func filterBit(hash uint64) byte { return 1 << (hash >> 29 & 7) }

// sift lists, in room, the places of the hashes that the filter lets through.
func (t *keyTable) sift(hashes []uint64, room []uint8) []uint8 {
	if len(t.slots) == 0 {
		return nil
	}
	n, mask := 0, uint64(len(t.filter)-1)
	for i, hash := range hashes {
		room[n] = uint8(i)
		n += bits.OnesCount8(t.filter[hash&mask] & filterBit(hash))
	}
	return room[:n]
}

func (t *keyTable) find(hash uint64, key []byte) *entry {
	if len(t.slots) == 0 {
		return nil
	}
	mask := uint64(len(t.slots) - 1)
	if t.filter[hash&mask]&filterBit(hash) == 0 {
		return nil
	}
	for at := hash & mask; t.slots[at] != 0; at = (at + 1) & mask {
		if slot := t.slots[at]; uint32(slot>>32) == uint32(hash) {
			if e := &t.entries[uint32(slot)-1]; bytes.Equal(t.key(e), key) {
				return e
			}
		}
	}
	return nil
}

func (t *keyTable) insert(hash uint64, key, rank []byte, row int64) {
	if 2*len(t.entries) >= len(t.slots) {
		old := t.slots
		t.slots = make([]uint64, max(16, 2*len(old)))
		t.filter = make([]byte, len(t.slots))
		for _, slot := range old {
			if slot != 0 {
				t.place(slot)
			}
		}
	}
	e := entry{row: row, keyAt: uint32(len(t.arena)), keyLen: uint32(len(key))}
	t.arena = append(t.arena, key...)
	t.setRank(&e, rank)
	t.entries = append(t.entries, e)
	t.place(hash<<32 | uint64(len(t.entries)))
}

func (t *keyTable) place(slot uint64) {
	mask := uint64(len(t.slots) - 1)
	at := slot >> 32 & mask
	t.filter[at] |= filterBit(slot >> 32)
	for t.slots[at] != 0 {
		at = (at + 1) & mask
	}
	t.slots[at] = slot
}

func (t *keyTable) setRank(e *entry, rank []byte) {
	if len(rank) > int(e.rankLen) {
		e.rankAt = uint32(len(t.arena))
		t.arena = append(t.arena, rank...)
	}
	e.rankLen = uint32(copy(t.arena[e.rankAt:], rank))
}

// peakSize allows for the copy that growing needs.
func (t *keyTable) peakSize() int64 {
	return 2 * int64(len(t.arena)+len(t.entries)*(int(unsafe.Sizeof(entry{}))+3*9))
}

func (t *keyTable) emptied() keyTable {
	clear(t.slots)
	clear(t.filter)
	return keyTable{t.slots, t.filter, t.entries[:0], t.arena[:0]}
}
