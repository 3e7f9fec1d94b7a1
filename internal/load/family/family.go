// Package family opens a root table and its child tables, and tells which errors rule a load out for every writer.
package family

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Target is the family that a load goes to.
type Target struct {
	// Dataset is the folder that holds the tables.
	Dataset storage.Store
	// Table is empty for a table at the top of a bucket, which can have no children.
	Table string
	// Resolve opens files that a table names by an absolute URL. It may be nil.
	Resolve func(ctx context.Context, url string) (storage.Store, string, error)
	// Memory is the load's part of the limit.
	Memory budget.Allowance
	// GiveUp abandons an unfinished load that this writer refuses. It is for a refresh or a restore, which discard its rows anyway.
	GiveUp bool
}

// Family is a root table and those of its descendants that have been opened.
type Family struct {
	Target
	Root    *Member
	Journal journal.Journal
	// Finished is the newest state that this writer has stored, or nil.
	Finished *journal.State

	lock sync.Mutex
	// Members may be read only while no call of Member can run.
	Members map[string]*Member
	// dltParents is read once, and only for a table that might be one of dlt's child tables.
	dltParents map[string]string
}

// Open reads the root table, which need not exist.
func Open(ctx context.Context, target Target) (*Family, error) {
	f := &Family{Target: target, Members: map[string]*Member{}}
	root, err := f.Member(ctx, target.Table)
	if err != nil {
		return nil, err
	}
	f.Root, f.Journal = root, journal.Journal{Store: root.Store}
	return f, nil
}

// OpenAround opens the family in which target's table is the root or a child, and returns that table too.
func OpenAround(ctx context.Context, target Target) (*Family, *Member, error) {
	f, err := Open(ctx, target)
	if err != nil {
		return nil, nil, err
	}
	own := f.Root
	for {
		parent, err := f.ParentOf(ctx, f.Root)
		if err != nil || parent == "" || len(parent) >= len(f.Table) {
			return f, own, err
		}
		// A child that was copied elsewhere stands alone.
		m, err := f.Member(ctx, parent)
		if err != nil || m.Snap == nil {
			return f, own, err
		}
		f.Table, f.Root, f.Journal = parent, m, journal.Journal{Store: m.Store}
		if err := own.Update(ctx); err != nil {
			return nil, nil, err
		}
	}
}

// Member opens a table once. It is safe for concurrent use.
func (f *Family) Member(ctx context.Context, name string) (*Member, error) {
	f.lock.Lock()
	defer f.lock.Unlock()
	if m := f.Members[name]; m != nil {
		return m, nil
	}
	if name == "" && f.Table != "" || name == "." || name == ".." || strings.ContainsAny(name, `/\`) {
		return nil, fmt.Errorf("%q cannot be the name of a table in %s", name, f.Dataset.URL())
	}
	store := storage.Sub(f.Dataset, name)
	m := &Member{Name: name, Store: tableStore{store}, Log: txlog.Open(store)}
	if err := m.Update(ctx); err != nil {
		return nil, err
	}
	f.Members[name] = m
	return m, nil
}

// Update reads what has been committed since. The root comes first: a child that is read later
// can only be ahead of it, which the txn actions show.
func (f *Family) Update(ctx context.Context) error {
	if err := f.Root.Update(ctx); err != nil {
		return err
	}
	var updates errgroup.Group
	updates.SetLimit(8)
	for _, m := range f.Members {
		if m != f.Root {
			updates.Go(func() error { return m.Update(ctx) })
		}
	}
	return updates.Wait()
}

// ReaderOf reads files of m as meta describes them.
func (f *Family) ReaderOf(m *Member, meta txlog.Metadata) scan.Table {
	return scan.Table{Store: m.Store, Metadata: meta, Resolve: f.Resolve, Memory: f.Memory.For(budget.Rereading).Bytes()}
}

// Children finds the root's descendants in the dataset, and returns the parent of each by name.
func (f *Family) Children(ctx context.Context) (map[string]string, error) {
	parents := map[string]string{}
	if f.Table == "" || f.Root.Snap != nil && LastRecord(f.Root.Snap) == 0 && columns.Index(f.Root.Snap.Metadata().Schema, normalize.ColumnID) < 0 {
		return parents, nil
	}
	folders, err := f.Dataset.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, name := range folders {
		if !strings.HasPrefix(name, f.Table+"__") {
			continue
		}
		m, err := f.Member(ctx, name)
		if err != nil {
			return nil, err
		}
		if parents[name], err = f.ParentOf(ctx, m); err != nil {
			return nil, err
		}
	}
	// A parent's name is shorter than its child's.
	for _, name := range ByDepth(parents) {
		if parent := parents[name]; parent != f.Table && (parents[parent] == "" || len(parent) >= len(name)) {
			delete(parents, name)
		}
	}
	return parents, nil
}

// ByDepth returns the names with parents before their children.
func ByDepth[V any](tables map[string]V) []string {
	return slices.SortedFunc(maps.Keys(tables), func(a, b string) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	})
}

// ParentOf returns "" for a table that is no child. Its name alone proves nothing.
func (f *Family) ParentOf(ctx context.Context, m *Member) (string, error) {
	if m.Snap == nil {
		return "", nil
	}
	meta := m.Snap.Metadata()
	if parent := meta.Configuration[property.ParentTable]; parent != "" || columns.Index(meta.Schema, normalize.ColumnParentID) < 0 {
		return parent, nil
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.dltParents == nil {
		parents, err := dltmeta.Parents(ctx, f.Dataset)
		if err != nil {
			return "", err
		}
		f.dltParents = parents
	}
	return f.dltParents[m.Name], nil
}
