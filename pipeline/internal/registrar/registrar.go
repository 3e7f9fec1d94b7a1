// Package registrar keeps a catalog in step with the tables that a pipeline changes.
package registrar

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// hangPause is for how many timeouts a catalog that has used one up is left alone, so that each resource does not wait again.
const hangPause = 6

// Registrar tells one database of one catalog about tables. It is safe for concurrent use.
type Registrar struct {
	catalog  catalog.Catalog
	database string
	timeout  time.Duration
	store    storage.Config
	// id keeps apart the markers of different catalogs and databases.
	id string
	// listed has the time at which each dataset's missed tables were last listed, by its URL.
	listed sync.Map

	// turn admits one call to the catalog at a time, and guards the rest.
	turn chan struct{}
	// outage is the answer to all who began before outageEnd.
	outage    error
	outageEnd time.Time
}

// Entry is a table's entry in the catalog.
type Entry struct {
	// Name is "database.table".
	Name, Location string
	Outcome        catalog.Outcome
}

// table is what is known of one table.
type table struct {
	store storage.Store
	// snap is nil until the table is read.
	snap *txlog.Snapshot
	// told is the digest in its marker.
	told string
}

// Register asks the catalog whatever the marker says, and so mends an entry that was dropped or edited.
// began is when the caller started on its tables, of which only one waits for a catalog that is down.
func (r *Registrar) Register(ctx context.Context, store storage.Store, began time.Time) (Entry, error) {
	return r.sync(ctx, &table{store: store}, began, true)
}

// Knows reports whether a table has been registered.
func (r *Registrar) Knows(ctx context.Context, store storage.Store) bool {
	told, _ := r.readMarker(ctx, store) // The table's next load meets the error again.
	return told != ""
}

// Check reaches the catalog, and says what it has found.
func (r *Registrar) Check(ctx context.Context) (string, error) {
	var exists bool
	err := r.ask(ctx, time.Now(), func(ctx context.Context) (err error) {
		exists, err = r.catalog.HasDatabase(ctx, r.database)
		return err
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("%s: %w", r.catalog, err)
	case exists:
		return fmt.Sprintf("%s has the database %s", r.catalog, r.database), nil
	}
	return fmt.Sprintf("%s answers; the first load will create the database %s", r.catalog, r.database), nil
}

// sync tells the catalog of a table whose marker is out of date.
func (r *Registrar) sync(ctx context.Context, t *table, began time.Time, always bool) (Entry, error) {
	location, err := r.locate(t.store.URL())
	if err != nil {
		return Entry{}, err
	}
	want := catalog.Table{Database: r.database, Name: entryName(path.Base(location)), Location: location}
	entry := Entry{Name: want.Database + "." + want.Name, Location: location, Outcome: catalog.Unchanged}
	// The table is read again after each call: a writer of a newer schema may have reached the catalog before this one.
	for ; ; always = false {
		current, err := t.read(ctx, &want)
		if err != nil || current == t.told && !always {
			return entry, err
		}
		if t.told, err = r.readMarker(ctx, t.store); err != nil || current == t.told && !always {
			return entry, err
		}
		// Should the outcome stay unknown, the old marker must not vouch for the entry after a restore.
		if t.told != "" && t.told != current {
			if err := t.store.Delete(ctx, r.markerName()); err != nil {
				return entry, err
			}
			t.told = ""
		}
		err = r.ask(ctx, began, func(ctx context.Context) error {
			outcome, err := r.catalog.Register(ctx, want)
			if err == nil && entry.Outcome == catalog.Unchanged {
				entry.Outcome = outcome
			}
			return err
		})
		if err == nil && t.told != current {
			err = writeMarker(ctx, t.store, r.markerName(), current)
		}
		if err != nil {
			return entry, err
		}
		t.told = current
	}
}

// read fills in the newest columns, and returns a digest of all that an entry says.
func (t *table) read(ctx context.Context, want *catalog.Table) (string, error) {
	snap, err := txlog.Open(t.store).Update(ctx, t.snap)
	if t.snap = snap; err != nil {
		return "", err
	}
	m := snap.Metadata()
	want.Schema, want.PartitionColumns = m.Schema, m.PartitionColumns
	parts := []string{m.ID, want.Location, fmt.Sprintf("%q", m.PartitionColumns)}
	for _, f := range m.Schema.Fields() {
		parts = append(parts, f.Name, deltaschema.TypeName(f.Type), fmt.Sprint(f.Nullable))
	}
	return digest(parts...), nil
}

// ask makes one call to the catalog, unless that is known to be down.
func (r *Registrar) ask(ctx context.Context, began time.Time, call func(context.Context) error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if began.Before(r.outageEnd) {
		return r.outage
	}
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	err := call(limited)
	switch {
	case err == nil, ctx.Err() != nil:
	case limited.Err() != nil && (errors.Is(err, catalog.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)):
		err = fault.Newf(catalog.ErrUnavailable, "no answer within the catalog's timeout of %s", r.timeout)
		r.outage, r.outageEnd = err, time.Now().Add(hangPause*r.timeout)
	case errors.Is(err, catalog.ErrUnavailable):
		r.outage, r.outageEnd = err, time.Now()
	}
	return err
}
