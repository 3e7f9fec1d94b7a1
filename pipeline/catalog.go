package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/pipeline/internal/check"
	"github.com/silt/silt/pipeline/internal/registrar"
	"github.com/silt/silt/storage"
)

// Registration is what [Pipeline.Register] did for one table.
type Registration struct {
	Table string `json:"table_name"`
	// Entry is "database.table", and Location where that points.
	Entry    string `json:"entry"`
	Location string `json:"location"`
	// Outcome is empty if there is an Error.
	Outcome catalog.Outcome `json:"outcome,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// Register tells the catalog of the setting catalog about tables that exist, named as for [Pipeline.Table]. With no names, it takes
// all of [Pipeline.Tables]. Loads do this by themselves, but only Register mends an entry that was dropped or edited.
// A table that fails does not stop the others: the error joins theirs.
func (p *Pipeline) Register(ctx context.Context, names ...string) ([]Registration, error) {
	r, err := p.registrar()
	if err != nil {
		return nil, err
	}
	if r == nil {
		return nil, p.project.Destination.Missing("catalog", `set one, such as catalog = { type = "glue" }`)
	}
	tables, err := p.tablesByName(ctx, names)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	all := []Registration{}
	var failures []error
	for _, t := range tables {
		store, err := p.storeOf(ctx, t)
		var entry registrar.Entry
		if err == nil {
			entry, err = r.Register(ctx, store, began)
		}
		done := Registration{Table: t.Name(), Entry: entry.Name, Location: entry.Location, Outcome: entry.Outcome}
		if err != nil {
			done.Outcome, done.Error = "", err.Error()
			if !slices.ContainsFunc(all, func(other Registration) bool { return other.Error == done.Error }) {
				failures = append(failures, fmt.Errorf("table %s: %w", t.Name(), err))
			}
		}
		all = append(all, done)
	}
	return all, errors.Join(failures...)
}

func (p *Pipeline) tablesByName(ctx context.Context, names []string) (tables []*destination.Table, err error) {
	for _, name := range names {
		table, err := p.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	if len(names) > 0 {
		return tables, nil
	}
	all, err := p.Tables(ctx)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		tables = append(tables, all[name])
	}
	return tables, err
}

// storeOf opens a table's folder, through the pipeline's own bucket if it lies there.
func (p *Pipeline) storeOf(ctx context.Context, t *destination.Table) (storage.Store, error) {
	if bucket, err := p.folder(ctx, ""); err == nil {
		if path, inside := strings.CutPrefix(t.URL(), bucket.URL()+"/"); inside {
			return storage.Sub(bucket, path), nil
		}
	}
	return connect.Open(ctx, t.URL(), p.project.Store)
}

func openRegistrar(project *config.Project) func() (*registrar.Registrar, error) {
	return sync.OnceValues(func() (*registrar.Registrar, error) { return registrar.Open(context.Background(), project) })
}

func (s *setup) watchFamily(c writer.Config, h hints.Hints) {
	if !h.Native {
		s.watch.Add(c.Target.Dataset, h.TableURL == "", h.Table, h.Rejects.Table)
	}
}

// keepRegistered keeps the catalog in step during one read of the source, which finish must follow.
func (r *resourceRun) keepRegistered(ctx context.Context) (finish func(), err error) {
	keeper, err := r.registrar()
	if keeper == nil {
		return func() {}, err
	}
	var finishes []func()
	for _, m := range r.members() {
		// A read that ends has its summary to warn in.
		_, direct := m.reader.(extract.Direct)
		endless := m.endless() || m.follow > 0 && !direct
		last := m.watch.Keep(ctx, keeper, func(warning string) {
			if endless {
				slog.WarnContext(ctx, warning, "resource", m.env.Resource)
			}
		})
		finishes = append(finishes, func() {
			for _, warning := range last() {
				m.summary.warn(warning)
			}
		})
	}
	return func() {
		for _, finish := range finishes {
			finish()
		}
	}, nil
}

// registerCommitted follows the commit of a plan, and returns warnings.
func (p *Pipeline) registerCommitted(ctx context.Context, c writer.Config, plan taskfile.Plan, result writer.Result) []string {
	r, _ := p.registrar() // Commit has reported its error.
	if r == nil || len(result.Tables) == 0 {
		return nil
	}
	var watch registrar.Watch
	watch.Add(c.Target.Dataset, plan.TableURL == "", plan.Table, plan.Rejects.Table)
	watch.Note(result)
	return watch.Sync(ctx, r)
}

// registerAltered follows an alter or a restore. Any table can be altered, so one outside the dataset counts only if it was registered before.
func (p *Pipeline) registerAltered(ctx context.Context, folder storage.Store, tables []string) {
	r, err := p.registrar()
	if err != nil {
		slog.WarnContext(ctx, "the catalog was not told of the change", "error", err)
	}
	if r == nil {
		return
	}
	isDataset := slices.ContainsFunc([]string{p.project.Dataset, p.tablesFolder()}, func(name string) bool {
		dataset, err := p.folder(ctx, name)
		return err == nil && dataset.URL() == folder.URL()
	})
	var watch registrar.Watch
	for _, name := range tables {
		if isDataset || r.Knows(ctx, storage.Sub(folder, name)) {
			watch.Add(folder, isDataset, name, "")
		}
	}
	for _, warning := range watch.Sync(ctx, r) {
		slog.WarnContext(ctx, warning)
	}
}

func (p *Pipeline) checkCatalog(ctx context.Context) []check.Result {
	r, err := p.registrar()
	if r == nil && err == nil {
		return nil
	}
	result := check.Result{Step: "catalog", Err: err}
	if err == nil {
		result.Detail, result.Err = r.Check(ctx)
	}
	return []check.Result{result}
}
