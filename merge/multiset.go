package merge

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// multiset pairs rows that have no key by their digests. Both sides go to the buckets of a join, which spill as they grow.
type multiset struct {
	join
	decision *Decision
}

// tieColumn, where the table's rows bring it, orders those that are equal. Which of them go then depends on no file or timing.
const tieColumn = "_dlt_id"

func matchMultiset(ctx context.Context, spec Spec, source Source, target Target, memory int64) (*Decision, error) {
	m := &multiset{join{memory: memory, buckets: make([]bucket, fanOut), lock: new(sync.Mutex)}, &Decision{files: map[int]*Hits{}}}
	defer m.close()
	d := m.decision
	for b, err := range source(distinct(spec.Version, []string{spec.HardDelete})) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		digests, marks := columns.NewDigester(b, spec.Version), columns.Named(b, spec.HardDelete)
		for i := range int(b.NumRows()) {
			if key := digests.Row(i).Bytes(); marks != nil && columns.Marked(marks, i) {
				d.skipped.set(d.rows)
			} else if err := m.add(key[:], nil, d.rows); err != nil {
				return nil, err
			}
			d.rows++
		}
	}
	err := target(Search{
		Columns:  spec.Version,
		MayMatch: func(func(string) (lo, hi arrow.Array)) bool { return true },
		Visit: func(file int, first int64, b arrow.RecordBatch, rows []int32) error {
			return m.visit(columns.NewDigester(b, spec.Version), columns.Hashes(b, []string{tieColumn}), rows, position{file, uint64(first)})
		},
	})
	for i := 0; i < fanOut && err == nil; i++ {
		err = cmp.Or(ctx.Err(), m.pair(&m.buckets[i]))
	}
	return d, err
}

func (m *multiset) visit(digests *columns.Digester, ties []uint64, rows []int32, first position) error {
	keys, order := make([][16]byte, len(rows)), make([]byte, 0, len(rows)*versionBytes)
	for i, row := range rows {
		keys[i], order = digests.Row(int(row)).Bytes(), appendVersion(order, ties, int(row))
	}
	m.lock.Lock()
	defer m.lock.Unlock()
	for i, row := range rows {
		if err := m.probe(keys[i][:], order[i*versionBytes:][:versionBytes], position{first.file, first.row + uint64(row)}); err != nil {
			return err
		}
	}
	return nil
}

// pair decides on the rows of one bucket, in as many passes as its digests need to fit in memory.
func (m *multiset) pair(b *bucket) error {
	const bytesPerDigest = 64
	passes := uint64(b.source.records*bytesPerDigest/max(m.memory, 1) + 1)
	for pass := range passes {
		each := func(log *recordLog, visit func(digest [16]byte, extra []byte, row uint64)) error {
			return log.replay(&m.join, func(key, extra []byte, row uint64) error {
				if binary.LittleEndian.Uint64(key)%passes == pass {
					visit([16]byte(key), extra, row)
				}
				return nil
			})
		}
		if err := m.pairSome(b, each); err != nil {
			return err
		}
	}
	return nil
}

// copies counts how often each side has a row.
type copies struct{ source, target int64 }

// surplus is a row of the table, of which it has more copies than the load.
type surplus struct {
	tie uint64
	position
}

func (m *multiset) pairSome(b *bucket, each func(*recordLog, func(digest [16]byte, extra []byte, row uint64)) error) error {
	counts, tooMany := map[[16]byte]copies{}, map[[16]byte][]surplus{}
	err := each(&b.source, func(digest [16]byte, _ []byte, _ uint64) { counts[digest] = copies{source: counts[digest].source + 1} })
	if err != nil {
		return err
	}
	err = each(&b.target, func(digest [16]byte, _ []byte, _ uint64) {
		if c, loaded := counts[digest]; loaded {
			counts[digest] = copies{c.source, c.target + 1}
		}
	})
	if err != nil {
		return err
	}
	err = each(&b.target, func(digest [16]byte, extra []byte, row uint64) {
		file, size := binary.Uvarint(extra)
		if c := counts[digest]; c.source == 0 {
			m.decision.hits(int(file)).Deleted.Add(row)
		} else if c.target > c.source {
			tooMany[digest] = append(tooMany[digest], surplus{binary.LittleEndian.Uint64(extra[size:]), position{int(file), row}})
		}
	})
	if err != nil {
		return err
	}
	for digest, rows := range tooMany {
		slices.SortFunc(rows, func(a, b surplus) int {
			return cmp.Or(cmp.Compare(a.tie, b.tie), cmp.Compare(a.file, b.file), cmp.Compare(a.row, b.row))
		})
		for _, r := range rows[counts[digest].source:] {
			m.decision.hits(r.file).Deleted.Add(r.row)
		}
	}
	return each(&b.source, func(digest [16]byte, _ []byte, row uint64) {
		if c := counts[digest]; c.target > 0 {
			counts[digest] = copies{c.source, c.target - 1}
			m.decision.skipped.set(int64(row))
		}
	})
}
