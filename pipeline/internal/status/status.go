// Package status keeps in the bucket how each resource's runs have gone. No load depends on it.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
)

const (
	format = 1
	folder = journal.Folder + "status/"
)

// Record is the stored form.
type Record struct {
	Format      int       `json:"format"`
	LastRun     time.Time `json:"last_run"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	// LastChange is the time of the load that the id and the counts are of.
	LastChange time.Time `json:"last_change,omitzero"`
	LoadID     string    `json:"load_id,omitempty"`
	Inserted   int64     `json:"inserted"`
	Updated    int64     `json:"updated"`
	Deleted    int64     `json:"deleted"`
	Rejected   int64     `json:"rejected"`
	// AllRejected counts those of every load so far.
	AllRejected int64 `json:"all_rejected"`
	// Tables names the root tables.
	Tables []string `json:"tables,omitempty"`
	// Complete is the last moment of which a stream's tables are known to have all changes.
	Complete    time.Time `json:"complete,omitzero"`
	Behind      *int64    `json:"behind,omitempty"`
	RetainedWAL *int64    `json:"retained_wal,omitempty"`
	LastFailure time.Time `json:"last_failure,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
}

// Key names a record.
type Key struct{ Pipeline, Resource string }

func (k Key) name() string {
	return folder + url.QueryEscape(k.Pipeline) + "/" + url.QueryEscape(k.Resource) + ".json"
}

// ErrDamaged is a record that cannot be read. The next run starts it anew.
var ErrDamaged = errors.New("it is damaged, and the next run writes it anew")

// Read returns the zero Record if there is none.
func Read(ctx context.Context, store storage.Store, k Key) (Record, error) {
	data, err := storage.ReadAll(ctx, store, k.name())
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil
	} else if err != nil {
		return Record{}, err
	}
	var r Record
	if err := json.Unmarshal(data, &r); r.Format > format {
		return Record{}, fault.Unsupportedf("%s/%s has format %d, and this silt reads up to %d; upgrade silt", store.URL(), k.name(), r.Format, format)
	} else if err != nil || r.Format < 1 {
		return Record{}, fmt.Errorf("%s/%s: %w", store.URL(), k.name(), ErrDamaged)
	}
	return r, nil
}

// Update reads a record, and stores it changed. Of two processes that do so at once, the later wins.
func Update(ctx context.Context, store storage.Store, k Key, change func(*Record)) error {
	r, err := Read(ctx, store, k)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	r.Format = format
	change(&r)
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return storage.Put(ctx, store, k.name(), data)
}

// List names the records of all pipelines.
func List(ctx context.Context, store storage.Store) (keys []Key, _ error) {
	for o, err := range store.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		pipeline, resource, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(o.Name, folder), ".json"), "/")
		var k Key
		// A name that is no record's does not come back from name.
		k.Pipeline, _ = url.QueryUnescape(pipeline)
		k.Resource, _ = url.QueryUnescape(resource)
		if k.name() == o.Name {
			keys = append(keys, k)
		}
	}
	return keys, nil
}
