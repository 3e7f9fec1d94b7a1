package merging

import (
	"context"
	"errors"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/txlog"
)

// sameRows reports that a merge would put back exactly the rows that it takes out, in every table,
// but for their load id. Such a merge rewrites nothing.
func (m *Merge) sameRows(ctx context.Context) (bool, error) {
	root := m.Tables[0]
	if m.rootMatch == nil || m.compares() {
		return false, nil
	}
	inserts, updates := m.rootMatch.Counts()
	if m.Partial || m.scd2() || root.Clear || inserts+updates != root.leavingCount() {
		return false, nil
	}
	for _, t := range m.Tables {
		if same, err := m.sameRowsIn(ctx, t); !same || err != nil {
			return false, err
		}
	}
	return true, nil
}

var errFound = errors.New("found")

func (m *Merge) sameRowsIn(ctx context.Context, t *Table) (bool, error) {
	if t.Staged.Columns == nil {
		return !t.losesRows(), nil
	}
	meta, err := t.MatchMetadata()
	if err != nil {
		return false, err
	}
	names := m.sameBy(t, meta)
	eachArriving := func(visit func(xxh3.Uint128) error) error { return m.eachArriving(ctx, t, meta, names, visit) }
	var balance digestSum
	for b, err := range m.leaving(ctx, t, meta, names) {
		if err != nil {
			return false, err
		}
		err = eachDigest(b, names, func(leaves xxh3.Uint128) error {
			// Nearly every merge is told apart by its first row, without reading the table's other files.
			if balance.rows == 0 {
				err := eachArriving(func(arrives xxh3.Uint128) error {
					if arrives == leaves {
						return errFound
					}
					return nil
				})
				if !errors.Is(err, errFound) {
					return errors.Join(err, errDiffers)
				}
			}
			balance.add(leaves)
			return nil
		})
		if err != nil {
			// A real error comes up again when the rows are written.
			return false, ctx.Err()
		}
	}
	var arrived digestSum
	err = eachArriving(func(d xxh3.Uint128) error {
		arrived.add(d)
		return nil
	})
	return arrived == balance, err
}

// sameBy names the columns by which sameRows compares the rows of t, for which the load has columns.
func (m *Merge) sameBy(t *Table, meta txlog.Metadata) []string {
	names := m.contentColumns(meta.Schema, t.Staged.Columns)
	// Ids can be random. They matter only where children point at them.
	if len(m.Tables) == 1 {
		names = slices.DeleteFunc(names, func(name string) bool { return name == normalize.ColumnID })
	}
	return names
}

func (m *Merge) eachArriving(ctx context.Context, t *Table, meta txlog.Metadata, names []string, visit func(xxh3.Uint128) error) error {
	return t.Decision.Arrivals(ctx, func(a Arrival) error {
		b, err := tablewrite.Fit(a.RecordBatch, meta.Schema, m.Record.Variants)
		if err != nil {
			return err
		}
		return eachDigest(b, names, visit)
	})
}

var errDiffers = errors.New("the rows differ")

func eachDigest(b arrow.RecordBatch, names []string, visit func(xxh3.Uint128) error) error {
	digests := columns.NewDigester(b, names)
	for row := range int(b.NumRows()) {
		if err := visit(digests.Row(row)); err != nil {
			return err
		}
	}
	return nil
}

// digestSum stands for a set of rows, whatever their order.
type digestSum struct {
	rows   int64
	hi, lo uint64
}

func (s *digestSum) add(d xxh3.Uint128) { s.join(digestSum{1, d.Hi, d.Lo}) }

func (s *digestSum) join(other digestSum) {
	var carry uint64
	s.lo, carry = bits.Add64(s.lo, other.lo, 0)
	s.hi += other.hi + carry
	s.rows += other.rows
}
