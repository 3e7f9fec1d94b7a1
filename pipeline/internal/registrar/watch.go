package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Watch follows the tables of one resource, which lie in one folder. The zero Watch is ready for use. Only Sync sends
// requests, and one call of it may run beside the other methods.
type Watch struct {
	lock   sync.Mutex
	folder storage.Store
	// isDataset is false for the folder around a table_url, where silt keeps nothing of its own.
	isDataset bool
	// roots is true for those whose children have been looked for.
	roots  map[string]bool
	tables map[string]*watched
}

type watched struct {
	table
	// version is the newest that a load has told of, and due is set until the catalog has seen it. The lock guards both.
	version int64
	due     bool
	// missed is set if the dataset lists the table as missed.
	missed bool
}

// Add has the next Sync look at a family, whether or not a load changes it. rejects may be empty.
func (w *Watch) Add(folder storage.Store, isDataset bool, root, rejects string) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if w.folder == nil {
		w.folder, w.isDataset, w.roots, w.tables = folder, isDataset, map[string]bool{}, map[string]*watched{}
	}
	if _, known := w.roots[root]; known {
		return
	}
	w.roots[root] = false
	w.table(root)
	if rejects != "" {
		w.table(rejects)
	}
}

func (w *Watch) table(name string) *watched {
	if w.tables[name] == nil {
		w.tables[name] = &watched{table: table{store: storage.Sub(w.folder, name)}, version: -1, due: true}
	}
	return w.tables[name]
}

// Note has the next Sync look at the tables that loads have changed, or have found changed.
func (w *Watch) Note(results ...writer.Result) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if w.folder == nil {
		return
	}
	for _, result := range results {
		for _, loaded := range result.Tables {
			t := w.table(loaded.Name)
			t.version, t.due = loaded.Version, t.due || loaded.Committed || loaded.Version != t.version
		}
	}
}

// Sync brings the catalog in step, and returns warnings. What fails stays due.
func (w *Watch) Sync(ctx context.Context, r *Registrar) (warnings []string) {
	began := time.Now()
	if err := w.discover(ctx, r); err != nil {
		return []string{fmt.Sprintf("the catalog was not told of the tables, and the next run tries again: %v", err)}
	}
	const inFlight = 8
	var syncs errgroup.Group
	syncs.SetLimit(inFlight)
	failed := map[string][]string{}
	for name, t := range w.takeDue() {
		syncs.Go(func() error {
			if err := w.sync(ctx, r, name, t, began); err != nil {
				w.lock.Lock()
				defer w.lock.Unlock()
				t.due, failed[err.Error()] = true, append(failed[err.Error()], cmp.Or(name, t.store.URL()))
			}
			return nil
		})
	}
	_ = syncs.Wait() // None returns an error.
	for _, cause := range slices.Sorted(maps.Keys(failed)) {
		warnings = append(warnings, fmt.Sprintf("the catalog was not told of %s, and the next run tries again: %s: %s", some(failed[cause]), r.catalog, cause))
	}
	return warnings
}

func some(names []string) string {
	const most = 5
	if slices.Sort(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func (w *Watch) takeDue() map[string]*watched {
	w.lock.Lock()
	defer w.lock.Unlock()
	due := map[string]*watched{}
	for name, t := range w.tables {
		if t.due {
			due[name], t.due = t, false
		}
	}
	return due
}

func (w *Watch) sync(ctx context.Context, r *Registrar, name string, t *watched, began time.Time) error {
	_, err := r.sync(ctx, &t.table, began, false)
	if errors.Is(err, txlog.ErrNoTable) {
		err = nil
	}
	// A name that is taken concerns only the loads of its own table, which find no marker.
	missed := err != nil && !errors.Is(err, catalog.ErrTaken)
	if w.isDataset && missed != t.missed && r.setMissed(ctx, w.folder, name, missed) == nil {
		t.missed = missed
	}
	return err
}

// discover finds the children of new roots, and the tables that earlier runs have missed.
func (w *Watch) discover(ctx context.Context, r *Registrar) error {
	w.lock.Lock()
	fresh := maps.Clone(w.roots)
	w.lock.Unlock()
	if maps.DeleteFunc(fresh, func(root string, searched bool) bool { return searched || root == "" }); len(fresh) == 0 {
		return nil
	}
	// After a load that has given up on the store, this must not wait as long again.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	folders, err := w.folder.Folders(ctx, "")
	var missed []string
	if err == nil && w.isDataset {
		missed, err = r.missed(ctx, w.folder)
	}
	// Whoever loads a table_url may have no rights beside it.
	if err != nil && (w.isDataset || !errors.Is(err, fs.ErrPermission)) {
		return err
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	for root := range fresh {
		w.roots[root] = true
		for _, name := range folders {
			if strings.HasPrefix(name, root+naming.Separator) {
				w.table(name)
			}
		}
	}
	for _, name := range missed {
		t := w.table(name)
		t.missed, t.due = true, true
	}
	return nil
}
