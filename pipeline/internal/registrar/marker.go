package registrar

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
)

const (
	markerFormat = 1
	markerFolder = journal.Folder + "catalog/"
)

// marker lies in a table's folder, and says what the catalog was last told. Without a digest it lies in the
// dataset's folder, and names a table that the catalog has missed.
type marker struct {
	Format int    `json:"format"`
	Digest string `json:"digest,omitempty"`
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (r *Registrar) markerName() string { return markerFolder + r.id + ".json" }

func (r *Registrar) missedFolder() string { return markerFolder + r.id + "/" }

// readMarker returns "" for a marker that is missing or damaged, which only costs a request to the catalog.
func (r *Registrar) readMarker(ctx context.Context, table storage.Store) (string, error) {
	data, err := storage.ReadAll(ctx, table, r.markerName())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var m marker
	if err != nil || json.Unmarshal(data, &m) != nil {
		return "", err
	}
	if m.Format > markerFormat {
		return "", fault.Unsupportedf("%s/%s has format %d, from a newer silt; upgrade this one", table.URL(), r.markerName(), m.Format)
	}
	return m.Digest, nil
}

func writeMarker(ctx context.Context, s storage.Store, name, digest string) error {
	data, err := json.Marshal(marker{markerFormat, digest})
	if err != nil {
		return err
	}
	return storage.Put(ctx, s, name, data)
}

// missed lists the tables of a dataset that some run has failed to register. It gives them to one caller in a minute:
// during an outage, each resource of a run would otherwise try the tables of all before it.
func (r *Registrar) missed(ctx context.Context, dataset storage.Store) (names []string, err error) {
	if last, listed := r.listed.Load(dataset.URL()); listed && time.Since(last.(time.Time)) < time.Minute {
		return nil, nil
	}
	r.listed.Store(dataset.URL(), time.Now())
	for o, err := range dataset.List(ctx, r.missedFolder(), "") {
		if err != nil {
			r.listed.Delete(dataset.URL())
			return nil, err
		}
		if name, ok := strings.CutSuffix(strings.TrimPrefix(o.Name, r.missedFolder()), ".json"); ok && fs.ValidPath(name) && !strings.Contains(name, "/") {
			names = append(names, name)
		}
	}
	return names, nil
}

func (r *Registrar) setMissed(ctx context.Context, dataset storage.Store, table string, missed bool) error {
	name := r.missedFolder() + table + ".json"
	if missed {
		return writeMarker(ctx, dataset, name, "")
	}
	return dataset.Delete(ctx, name)
}
