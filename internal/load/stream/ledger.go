package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/seal"
	"github.com/silt/silt/source"
	"github.com/silt/silt/storage"
)

const ledgerFormat = 1

// ledger says how far all tables of a stream have come. A family stores a position only when it gets rows, so without
// the ledger one quiet table would hold the source back for good. It is written after the commits, and may lag them.
type ledger struct {
	Format int `json:"format"`
	// Complete has, by partition, the position up to which every table is complete.
	Complete map[string]source.Position `json:"complete"`
	// Tables has the offsets at which the families stood then, by the source's name for each and by partition.
	Tables map[string]map[string]int64 `json:"tables"`
	// Standings takes the place of Tables for a replica.
	Standings map[string]Standing `json:"standings,omitempty"`
}

func (e *engine) readLedger(ctx context.Context) (ledger, error) {
	var l ledger
	data, err := storage.ReadAll(ctx, e.Ledger, e.LedgerName)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return l, err
	}
	url := e.Ledger.URL() + "/" + e.LedgerName
	if err := json.Unmarshal(data, &l); l.Format > ledgerFormat {
		return l, fault.Unsupportedf("%s has format %d, and this silt reads up to %d; upgrade silt", url, l.Format, ledgerFormat)
	} else if err != nil || l.Format < 1 {
		return l, fmt.Errorf("%s is damaged; delete it, and the stream is read again from its start without doubling a row", url)
	}
	return l, nil
}

func (e *engine) writeLedger(ctx context.Context) error {
	l := ledger{Format: ledgerFormat, Complete: e.complete, Tables: map[string]map[string]int64{}}
	if r := e.replica; r != nil {
		l.Complete, l.Standings = map[string]source.Position{"": r.head}, r.standings
	}
	for _, f := range e.order {
		if f.has == nil || e.replica != nil {
			continue
		}
		l.Tables[f.name] = map[string]int64{}
		for partition, m := range f.has {
			l.Tables[f.name][partition] = m.Offset
		}
	}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := storage.Put(ctx, e.Ledger, e.LedgerName, data); err != nil {
		return err
	}
	e.listed = l.Tables
	return nil
}

// start finds out where the source must begin.
func (e *engine) start(ctx context.Context) (source.Positions, error) {
	from := positions{lowest: map[string]source.Position{}, tables: map[string]marks{}}
	if e.Ledger == nil {
		return from, nil
	}
	if e.partitions != nil {
		return from, e.partitions.start(ctx)
	}
	l, err := e.readLedger(ctx)
	if err != nil {
		return nil, err
	}
	if r := e.replica; r != nil {
		r.head, r.standings = l.Complete[""], l.Standings
		return from, nil
	}
	e.listed = l.Tables
	for _, name := range slices.Sorted(maps.Keys(l.Tables)) {
		table, err := e.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		f := e.family(table, name)
		if err := f.readPosition(ctx); err != nil {
			return nil, err
		}
		from.tables[name] = maps.Clone(f.has)
	}
	if !e.Replaces {
		from.lowest = lowest(l, from.tables)
	}
	e.complete, e.reached = maps.Clone(from.lowest), maps.Clone(from.lowest)
	return from, nil
}

// lowest moves the ledger's positions up by a commit that it has missed, and down for a table that has lost rows since,
// as by a restore.
func lowest(l ledger, tables map[string]marks) map[string]source.Position {
	start := map[string]source.Position{}
	maps.Copy(start, l.Complete)
	for name, has := range tables {
		for partition, m := range has {
			listed, wasListed := l.Tables[name][partition]
			at, known := start[partition]
			if m.Alone && (!wasListed || m.Offset > listed) && (!known || m.Offset > at.Offset) {
				start[partition] = m.Position
			}
		}
	}
	for name, offsets := range l.Tables {
		for partition, listed := range offsets {
			m, has := tables[name][partition]
			at, known := start[partition]
			if !has {
				delete(start, partition)
			} else if known && m.Offset < listed && m.Offset < at.Offset {
				start[partition] = m.Position
			}
		}
	}
	return start
}

type positions struct {
	seal.Type
	lowest map[string]source.Position
	tables map[string]marks
}

func (p positions) Lowest(partition string) (source.Position, bool) {
	at, ok := p.lowest[partition]
	return at, ok
}

func (p positions) Of(table, partition string) (source.Position, bool) {
	m, ok := p.tables[table][partition]
	return m.Position, ok
}
