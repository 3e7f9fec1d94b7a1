package pipeline

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Tables returns the Delta tables of the dataset, by name. With an [export] section, they are those of the export.
func (p *Pipeline) Tables(ctx context.Context) (map[string]*destination.Table, error) {
	dataset, err := p.folder(ctx, p.tablesFolder())
	if err != nil {
		return nil, err
	}
	folders, err := dataset.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	tables := map[string]*destination.Table{}
	const inFlight = 16
	for table, err := range ahead.Map(ctx, slices.Values(folders), inFlight, func(ctx context.Context, name string) (*destination.Table, error) {
		for _, err := range dataset.List(ctx, name+"/_delta_log/0", "") {
			return p.handle(dataset, name), err
		}
		return nil, nil
	}) {
		if err != nil {
			return nil, err
		}
		if table != nil {
			tables[table.Name()] = table
		}
	}
	return tables, nil
}

// Table returns one table by its name, by "dataset.name", or by the path or URL of any Delta table.
// If there is none, the error matches txlog.ErrNoTable.
func (p *Pipeline) Table(ctx context.Context, name string) (*destination.Table, error) {
	if strings.Contains(name, "/") || strings.ContainsRune(name, filepath.Separator) || name == "." || name == ".." {
		return p.tableAt(ctx, name)
	}
	datasetName, tableName := p.tablesFolder(), name
	if before, after, qualified := strings.Cut(name, "."); qualified {
		datasetName, tableName = before, after
	}
	table, err := p.namedTable(ctx, datasetName, tableName)
	if errors.Is(err, txlog.ErrNoTable) {
		// A name may be typed as it was before normalisation, or be a folder right here.
		if table, err := p.namedTable(ctx, naming.Normalize(datasetName), naming.Normalize(tableName)); err == nil {
			return table, nil
		}
		if table, err := p.namedTable(ctx, p.project.Dataset, name); err == nil {
			return table, nil
		}
		if table, err := p.tableAt(ctx, name); err == nil {
			return table, nil
		}
	}
	return table, err
}

func (p *Pipeline) namedTable(ctx context.Context, datasetName, name string) (*destination.Table, error) {
	dataset, err := p.folder(ctx, datasetName)
	if err != nil {
		return nil, err
	}
	return p.open(ctx, dataset, name)
}

func (p *Pipeline) tableAt(ctx context.Context, location string) (*destination.Table, error) {
	dataset, name, err := p.folderOf(ctx, location, "")
	if err != nil {
		return nil, err
	}
	return p.open(ctx, dataset, name)
}

func (p *Pipeline) open(ctx context.Context, dataset storage.Store, name string) (*destination.Table, error) {
	table := p.handle(dataset, name)
	if _, err := table.Snapshot(ctx); err != nil {
		return nil, err
	}
	return table, nil
}

func (p *Pipeline) handle(dataset storage.Store, name string) *destination.Table {
	return destination.New(dataset, name, destination.MemoryLimit(p.project.Memory),
		destination.Resolver(connect.Resolver(p.project.Store)),
		destination.AfterAlter(func(ctx context.Context, tables []string) { p.registerAltered(ctx, dataset, tables) }))
}
