package merge

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
)

// position is a row of the table.
type position struct {
	file int
	row  uint64
}

// join keeps the best of the load's rows for each key, and reports the table's rows that have that key.
// All calls of add come before the first probe. Past its memory it splits both sides by hash,
// and joins each part on its own in finish.
type join struct {
	memory    int64
	firstWins bool
	lost      func(source int64)
	// matched is told whether the two rows have the same version, which they never do unless the join is versioned.
	matched func(source int64, target position, same bool)
	// versioned says that each rank ends in the digest of its row's version.
	versioned bool
	lock      *sync.Mutex

	depth   uint64
	table   keyTable
	disk    spill.File
	buckets []bucket
}

const fanOut = 64

// versionBytes is enough, since a version is compared with one other only.
const versionBytes = 8

func (j *join) splitRank(rank []byte) (order, version []byte) {
	if !j.versioned {
		return rank, nil
	}
	return rank[:len(rank)-versionBytes], rank[len(rank)-versionBytes:]
}

func (j *join) same(e *entry, version []byte) bool {
	_, own := j.splitRank(j.table.rank(e))
	return j.versioned && string(own) == string(version)
}

// appendVersion takes nil for a join that is not versioned.
func appendVersion(dst []byte, versions []uint64, row int) []byte {
	if versions == nil {
		return dst
	}
	return binary.LittleEndian.AppendUint64(dst, versions[row])
}

type bucket struct {
	source, target recordLog
}

func (j *join) add(key, rank []byte, row int64) error {
	if j.buckets != nil {
		return j.bucketOf(key).source.add(j, key, rank, uint64(row))
	}
	hash := xxh3.Hash(key)
	e := j.table.find(hash, key)
	if e == nil {
		j.table.insert(hash, key, rank, row)
	} else {
		loser := row
		own, _ := j.splitRank(rank)
		held, _ := j.splitRank(j.table.rank(e))
		if order := bytes.Compare(own, held); order > 0 || order == 0 && !j.firstWins {
			loser, e.row = e.row, row
			j.table.setRank(e, rank)
		}
		if j.lost != nil {
			j.lost(loser)
		}
	}
	// Splitting a handful of keys would go on for ever.
	if len(j.table.entries) > fanOut && j.table.peakSize() > min(j.memory, maxTableBytes) {
		return j.split()
	}
	return nil
}

func (j *join) split() error {
	j.buckets = make([]bucket, fanOut)
	for i := range j.table.entries {
		e := &j.table.entries[i]
		if err := j.add(j.table.key(e), j.table.rank(e), e.row); err != nil {
			return err
		}
	}
	j.table = keyTable{}
	return nil
}

func (j *join) bucketOf(key []byte) *bucket {
	return &j.buckets[xxh3.HashSeed(key, j.depth+1)%fanOut]
}

func (j *join) probe(key, version []byte, at position) error {
	if j.buckets != nil {
		var extra [binary.MaxVarintLen64 + versionBytes]byte
		return j.bucketOf(key).target.add(j, key, append(binary.AppendUvarint(extra[:0], uint64(at.file)), version...), at.row)
	}
	if e := j.table.find(xxh3.Hash(key), key); e != nil {
		j.matched(e.row, at, j.same(e, version))
	}
	return nil
}

// probeRows is safe for concurrent use. It takes the lock only to record what it found. versions is nil unless the join is versioned.
func (j *join) probeRows(cols []arrow.Array, versions []uint64, rows []int32, first position) error {
	if j.buckets != nil {
		return j.spillRows(cols, versions, rows, first)
	}
	type match struct {
		source int64
		row    int32
		same   bool
	}
	var found []match
	var keys, version []byte
	encode := columns.KeyEncoder(cols)
	// Each step has a loop of its own, so that no row waits for the memory of the one before it.
	const block = 256
	var ends [block + 1]int
	var hashes [block]uint64
	var likely [block]uint8
	for rows := range slices.Chunk(rows, block) {
		keys = keys[:0]
		for i, row := range rows {
			keys = encode(keys, int(row))
			ends[i+1] = len(keys)
		}
		for i := range rows {
			hashes[i] = xxh3.Hash(keys[ends[i]:ends[i+1]])
		}
		for _, i := range j.table.sift(hashes[:len(rows)], likely[:]) {
			if e := j.table.find(hashes[i], keys[ends[i]:ends[int(i)+1]]); e != nil {
				version = appendVersion(version[:0], versions, int(rows[i]))
				found = append(found, match{e.row, rows[i], j.same(e, version)})
			}
		}
	}
	j.lock.Lock()
	defer j.lock.Unlock()
	for _, m := range found {
		j.matched(m.source, position{first.file, first.row + uint64(m.row)}, m.same)
	}
	return nil
}

func (j *join) spillRows(cols []arrow.Array, versions []uint64, rows []int32, first position) error {
	var key, version []byte
	encode := columns.KeyEncoder(cols)
	j.lock.Lock()
	defer j.lock.Unlock()
	for _, row := range rows {
		key, version = encode(key[:0], int(row)), appendVersion(version[:0], versions, int(row))
		if err := j.probe(key, version, position{first.file, first.row + uint64(row)}); err != nil {
			return err
		}
	}
	return nil
}

func (j *join) finish(ctx context.Context) error {
	defer j.close()
	var reused keyTable
	for i := range j.buckets {
		if err := ctx.Err(); err != nil {
			return err
		}
		part := &join{
			memory: j.memory, firstWins: j.firstWins, lost: j.lost, matched: j.matched, versioned: j.versioned, depth: j.depth + 1, table: reused,
		}
		err := j.buckets[i].source.replay(j, func(key, rank []byte, row uint64) error {
			return part.add(key, rank, int64(row))
		})
		if err == nil {
			err = j.buckets[i].target.replay(j, func(key, extra []byte, row uint64) error {
				number, size := binary.Uvarint(extra)
				return part.probe(key, extra[size:], position{int(number), row})
			})
		}
		if err != nil {
			part.close()
			return err
		}
		reused = part.table.emptied()
		if err := part.finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *join) close() {
	j.disk.Close()
	j.table, j.buckets = keyTable{}, nil
}

// recordLog is a list of records in its join's scratch file.
type recordLog struct {
	blocks  []spill.Extent
	tail    []byte
	records int64
}

func (l *recordLog) add(j *join, key, extra []byte, row uint64) error {
	l.tail = append(binary.AppendUvarint(l.tail, uint64(len(key))), key...)
	l.tail = append(binary.AppendUvarint(l.tail, uint64(len(extra))), extra...)
	l.tail, l.records = binary.AppendUvarint(l.tail, row), l.records+1
	if int64(len(l.tail)) < min(64<<10, j.memory/(16*fanOut)) {
		return nil
	}
	block, err := j.disk.Append(l.tail)
	l.blocks, l.tail = append(l.blocks, block), l.tail[:0]
	return err
}

func (l *recordLog) replay(j *join, visit func(key, extra []byte, row uint64) error) error {
	var buffer []byte
	for _, block := range l.blocks {
		var err error
		if buffer, err = j.disk.Read(block, buffer); err != nil {
			return err
		}
		if err := replayBlock(buffer, visit); err != nil {
			return err
		}
	}
	return replayBlock(l.tail, visit)
}

func replayBlock(block []byte, visit func(key, extra []byte, row uint64) error) error {
	number := func() uint64 {
		n, size := binary.Uvarint(block)
		block = block[size:]
		return n
	}
	field := func() []byte {
		n := number()
		value := block[:n]
		block = block[n:]
		return value
	}
	for len(block) > 0 {
		if err := visit(field(), field(), number()); err != nil {
			return err
		}
	}
	return nil
}
