package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/pipeline/internal/status"
	"github.com/silt/silt/txlog"
)

// Status is how one resource has fared. A time is nil if that has never happened.
type Status struct {
	Pipeline string     `json:"pipeline_name"`
	Resource string     `json:"resource"`
	LastRun  *time.Time `json:"last_run"`
	// LastSuccess is also that of a run which found nothing, and of a stream that is quiet.
	LastSuccess *time.Time `json:"last_success"`
	// LastChange is the time of the load that the id and the next four counts are of. They leave child tables out.
	LastChange *time.Time `json:"last_change"`
	LoadID     string     `json:"load_id,omitempty"`
	Inserted   int64      `json:"rows_inserted"`
	Updated    int64      `json:"rows_updated"`
	Deleted    int64      `json:"rows_deleted"`
	Rejected   int64      `json:"rejected_rows"`
	// TotalRejected adds up all loads.
	TotalRejected int64 `json:"total_rejected_rows"`
	// Tables are the root tables. Rows is what they hold now, or -1 if that is not known.
	Tables  []string             `json:"tables"`
	Rows    int64                `json:"rows"`
	Cursors []destination.Cursor `json:"cursors"`
	// LagSeconds is the age of the last moment of which a stream's tables have all changes. The next two are as of the last run.
	LagSeconds  *float64 `json:"lag_seconds,omitempty"`
	LagRecords  *int64   `json:"lag_records,omitempty"`
	RetainedWAL *int64   `json:"retained_wal_bytes,omitempty"`
	// LastError stays after a later success.
	LastError   string     `json:"last_error,omitempty"`
	LastFailure *time.Time `json:"last_failure,omitempty"`
}

// Failing reports that nothing has succeeded since the last failure.
func (s Status) Failing() bool {
	return s.LastFailure != nil && (s.LastSuccess == nil || s.LastFailure.After(*s.LastSuccess))
}

// Status reads what [KeepStatus] has stored, and writes nothing. Without names, it tells of the resources that the settings declare,
// or else of all that the dataset knows. One that cannot be read in full has its part in the error, and does not stop the others.
func (p *Pipeline) Status(ctx context.Context, resources ...string) ([]Status, error) {
	keys, err := p.statusKeys(ctx, resources)
	if err != nil {
		return nil, err
	}
	all := []Status{}
	var errs []error
	for _, key := range keys {
		s, err := p.readStatus(ctx, key)
		if all = append(all, s); err != nil {
			errs = append(errs, fmt.Errorf("resource %s: %w", key.Resource, err))
		}
	}
	return all, errors.Join(errs...)
}

func (p *Pipeline) statusKeys(ctx context.Context, wanted []string) ([]status.Key, error) {
	var declared []status.Key
	for _, name := range p.project.Root.Over().Sub("resources").Keys() {
		declared = append(declared, status.Key{Pipeline: p.project.Pipeline, Resource: name})
	}
	named := func(keys []status.Key, name string) []status.Key {
		return slices.DeleteFunc(slices.Clone(keys), func(k status.Key) bool { return k.Resource != name })
	}
	known := declared
	if len(declared) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return len(named(declared, name)) == 0 }) {
		stored, err := p.storedStatusKeys(ctx)
		if err != nil {
			return nil, err
		}
		known = append(known, slices.DeleteFunc(stored, func(k status.Key) bool { return slices.Contains(declared, k) })...)
	}
	if len(wanted) == 0 {
		return known, nil
	}
	var keys []status.Key
	for _, name := range wanted {
		found := named(known, name)
		if len(found) == 0 {
			var names []string
			for _, k := range known {
				names = append(names, k.Resource)
			}
			return nil, fault.Configf("there is no [resources.%s], and the dataset %s has no status of it%s", name, p.project.Dataset, config.Suggest(name, names))
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

// storedStatusKeys returns this pipeline's or, if it has none, those of the others.
func (p *Pipeline) storedStatusKeys(ctx context.Context) ([]status.Key, error) {
	folder, err := p.statusFolder(ctx, "")
	if err != nil {
		return nil, err
	}
	all, err := status.List(ctx, folder)
	if own := slices.DeleteFunc(slices.Clone(all), func(k status.Key) bool { return k.Pipeline != p.project.Pipeline }); len(own) > 0 {
		return own, err
	}
	return all, err
}

func (p *Pipeline) readStatus(ctx context.Context, key status.Key) (Status, error) {
	s := Status{Pipeline: key.Pipeline, Resource: key.Resource, Tables: []string{}, Rows: -1, Cursors: []destination.Cursor{}}
	tableURL := p.project.Root.Over().Sub("resources", key.Resource).Location("table_url")
	folder, err := p.statusFolder(ctx, tableURL)
	if err != nil {
		return s, err
	}
	r, err := status.Read(ctx, folder, key)
	if err != nil {
		return s, err
	}
	s.Rows = 0
	s.LastRun, s.LastSuccess, s.LastChange, s.LastFailure = ifEver(r.LastRun), ifEver(r.LastSuccess), ifEver(r.LastChange), ifEver(r.LastFailure)
	s.LoadID, s.Inserted, s.Updated, s.Deleted, s.Rejected, s.TotalRejected = r.LoadID, r.Inserted, r.Updated, r.Deleted, r.Rejected, r.AllRejected
	s.Tables, s.LagRecords, s.RetainedWAL, s.LastError = append(s.Tables, r.Tables...), r.Behind, r.RetainedWAL, r.LastError
	if !r.Complete.IsZero() {
		s.LagSeconds = new(max(clock.Now(ctx).Sub(r.Complete), 0).Round(time.Millisecond).Seconds())
	}
	return s, p.describeTables(ctx, &s, tableURL)
}

func ifEver(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// describeTables takes the rows and the cursors from the tables themselves, which a restore or an edit may have changed.
func (p *Pipeline) describeTables(ctx context.Context, s *Status, tableURL string) error {
	folder, own, err := p.folderOf(ctx, tableURL, p.tablesFolder())
	if err != nil {
		return err
	}
	const inFlight = 8
	for d, err := range ahead.Map(ctx, slices.Values(s.Tables), inFlight, func(ctx context.Context, name string) (destination.Description, error) {
		d, err := p.handle(folder, cmp.Or(own, name)).Describe(ctx)
		if errors.Is(err, txlog.ErrNoTable) && s.LastChange != nil && len(s.Tables) == 1 {
			return destination.Description{Rows: -1}, nil
		} else if errors.Is(err, txlog.ErrNoTable) {
			return d, nil
		}
		return d, err
	}) {
		if err != nil || d.Rows < 0 || s.Rows < 0 {
			s.Rows, d.Rows = -1, 0
		}
		if err != nil {
			return err
		}
		s.Rows += d.Rows
		for _, c := range d.Cursors {
			// The resources of a schema.* are named after their tables.
			own := c.Resource == s.Pipeline+"/"+s.Resource || c.Resource == s.Pipeline+"/"+d.Name
			// What silt and its sources keep for themselves tells nothing at a glance.
			if own && !strings.HasPrefix(c.Value, "{") && !strings.HasPrefix(c.Column, "silt.") {
				s.Cursors = append(s.Cursors, c)
			}
		}
	}
	return nil
}
