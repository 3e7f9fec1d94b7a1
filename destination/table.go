// Package destination is the handle on one Delta table: write to it, scan it, read its history, and maintain it.
package destination

import (
	"context"
	"iter"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Table is a Delta table, written by any engine. Each method works on the newest version.
// It is safe for concurrent use.
type Table struct {
	target load.Target
	store  storage.Store
	log    *txlog.Log
	// misuse is the error for an option that New does not take.
	misuse error
	// afterAlter may be nil.
	afterAlter func(context.Context, []string)
}

// New returns the table in the folder name of dataset, where its child tables lie too. It reads nothing.
// It takes MemoryLimit, Resolver and AfterAlter.
func New(dataset storage.Store, name string, opts ...Option) *Table {
	t := &Table{target: load.Target{Dataset: dataset, Table: name, Memory: budget.Fixed(config.DefaultMemory)}, store: storage.Sub(dataset, name)}
	t.log = txlog.Open(t.store)
	s, err := t.settings("New", opts, "AfterAlter")
	t.target, t.misuse, t.afterAlter = s.target, err, s.afterAlter
	return t
}

// Open returns the table at a path or URL, which need not exist yet. It reads nothing, and no configuration file.
// It takes MemoryLimit, Resolver and StoreConfig. A URL other than s3:// needs its package of storage imported.
func Open(ctx context.Context, location string, opts ...Option) (*Table, error) {
	if location == "" {
		return nil, fault.Configf("a table needs a path or a URL")
	}
	s, err := New(storage.Local("."), "").settings("Open", opts, "StoreConfig")
	if err != nil {
		return nil, err
	}
	folder, name := connect.SplitTable(location)
	dataset, err := connect.Open(ctx, folder, s.store)
	if err != nil {
		return nil, err
	}
	t := New(dataset, name)
	t.target.Memory, t.target.Resolve = s.target.Memory, s.target.Resolve
	if t.target.Resolve == nil {
		t.target.Resolve = connect.Resolver(s.store)
	}
	return t, nil
}

// Name returns the table's name.
func (t *Table) Name() string { return t.target.Table }

// URL returns the table's location.
func (t *Table) URL() string { return t.store.URL() }

// Snapshot returns the newest version. If there is no table, the error matches txlog.ErrNoTable.
func (t *Table) Snapshot(ctx context.Context) (*txlog.Snapshot, error) { return t.log.Latest(ctx) }

// History yields the commits that the log still has, newest first.
func (t *Table) History(ctx context.Context) iter.Seq2[txlog.Commit, error] {
	return t.log.History(ctx)
}

func (t *Table) reader(s *txlog.Snapshot, target load.Target) scan.Table {
	return scan.Table{Store: t.store, Metadata: s.Metadata(), Resolve: target.Resolve, Memory: target.Memory.For(budget.Scanning).Bytes()}
}
