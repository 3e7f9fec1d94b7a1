package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline/internal/status"
	"github.com/silt/silt/storage"
)

// KeepStatus has Run and Commit store how each resource has fared, for [Pipeline.Status]. It costs two requests for each load.
func KeepStatus() Option { return Option{func(o *options) { o.keepStatus = true }} }

// statusTime is how long a run waits for its status to be read or stored.
const statusTime = 10 * time.Second

// keeper stores the status of one section of the settings. The tables of a schema.* share one, which succeeds when they all have.
// A nil keeper stores nothing.
type keeper struct {
	*Pipeline
	resource, tableURL string

	lock sync.Mutex
	// waiting counts the resources of a shared keeper that have not ended. The others are what they have had to tell.
	shared  bool
	waiting int
	load    Load
	tables  []string
	errs    []error
	partial bool

	stored sync.Once
	before time.Time
	warned bool
}

func (p *Pipeline) assignKeepers(runs []*resourceRun) {
	if !p.keepStatus {
		return
	}
	keepers := map[string]*keeper{}
	for _, r := range runs {
		r.keeper = &keeper{Pipeline: p, resource: r.env.Resource, tableURL: r.env.Settings.Over().Location("table_url")}
		if child, ok := r.reader.(extract.Inheritor); ok && child.Inherits() != nil {
			name := child.Inherits().Name()
			if keepers[name] == nil {
				keepers[name] = &keeper{Pipeline: p, resource: name, shared: true}
			}
			r.keeper = keepers[name]
			r.keeper.waiting++
		}
	}
}

// statusFolder is the dataset, or the table itself if that has a place of its own.
func (p *Pipeline) statusFolder(ctx context.Context, tableURL string) (storage.Store, error) {
	folder, name, err := p.folderOf(ctx, tableURL, p.project.Dataset)
	if err != nil {
		return nil, err
	}
	return storage.Sub(folder, name), nil
}

func (k *keeper) key() status.Key {
	return status.Key{Pipeline: k.project.Pipeline, Resource: k.resource}
}

// scope names a schema.* as a whole, since a table that is dropped from it would never succeed again.
func (k *keeper) scope(ctx context.Context) context.Context {
	if !k.shared {
		return ctx
	}
	return observe.In(ctx, observe.Scope{Resource: k.resource, Table: "*"})
}

// lastSuccess is that of earlier processes, and zero if it cannot be read.
func (k *keeper) lastSuccess(ctx context.Context) time.Time {
	k.stored.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, statusTime)
		defer cancel()
		if folder, err := k.statusFolder(ctx, k.tableURL); err == nil {
			record, _ := status.Read(ctx, folder, k.key()) // The load reports a store that fails.
			k.before = record.LastSuccess
		}
	})
	return k.before
}

func (k *keeper) note(ctx context.Context, l Load, tables []string, n news) {
	if k == nil {
		return
	}
	k.lock.Lock()
	defer k.lock.Unlock()
	if k.shared {
		k.load.add(l)
		k.tables, k.partial = append(k.tables, tables...), k.partial || !n.succeeded
		if n.err != nil {
			k.errs = append(k.errs, fmt.Errorf("%s: %w", l.Resource, n.err))
		}
		if k.waiting--; k.waiting > 0 {
			return
		}
		l, tables, n = k.load, k.tables, news{err: errors.Join(k.errs...), succeeded: !k.partial, whole: true}
		if n.succeeded {
			reportSuccess(k.scope(ctx), time.Now())
		}
	}
	if n.err == nil && !n.succeeded && !l.changed() && n.lags == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTime)
	defer cancel()
	folder, err := k.statusFolder(ctx, k.tableURL)
	if err == nil {
		err = status.Update(ctx, folder, k.key(), func(r *status.Record) { n.apply(r, l, tables, clock.Now(ctx).UTC()) })
	}
	// A failed load has said what is wrong with the bucket already.
	if err != nil && n.err == nil && !k.warned {
		slog.WarnContext(ctx, "the status was not stored, so silt status is behind", "error", err)
	}
	k.warned = err != nil
}

func (n news) apply(r *status.Record, l Load, tables []string, now time.Time) {
	r.LastRun = now
	if n.err != nil {
		const longest = 4000
		text := n.err.Error()
		r.LastFailure, r.LastError = now, strings.ToValidUTF8(text[:min(len(text), longest)], "")
	} else if n.succeeded {
		r.LastSuccess = now
	}
	if l.changed() {
		r.LastChange, r.LoadID, r.Inserted, r.Updated, r.Deleted = now, l.LoadID, 0, 0, 0
		r.Rejected, r.AllRejected = l.RejectedRows, r.AllRejected+l.RejectedRows
		for _, t := range l.Tables {
			if slices.Contains(tables, t.Name) {
				r.Inserted, r.Updated, r.Deleted = r.Inserted+t.Inserted, r.Updated+t.Updated, r.Deleted+t.Deleted
			}
		}
	}
	// A stream tells only of the tables that have had rows.
	if n.whole && n.succeeded && len(tables) > 0 {
		r.Tables = nil
	}
	r.Tables = slices.Compact(slices.Sorted(slices.Values(append(r.Tables, tables...))))
	if l.RetainedWAL != nil {
		r.RetainedWAL = l.RetainedWAL
	}
	if len(n.lags) == 0 {
		return
	}
	r.Complete, r.Behind = now, nil
	for _, lag := range n.lags {
		if lag.Complete.Before(r.Complete) {
			r.Complete = lag.Complete.UTC()
		}
		if lag.Records != nil {
			r.Behind = cmp.Or(r.Behind, new(int64))
			*r.Behind += *lag.Records
		}
	}
}
