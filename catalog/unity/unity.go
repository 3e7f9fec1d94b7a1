// Package unity registers tables in Unity Catalog, the open server or that of Databricks. Import it for its side effect.
package unity

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
)

func init() { catalog.Provide("unity", open) }

// table is what creates a table.
type table struct {
	Name       string            `json:"name"`
	Catalog    string            `json:"catalog_name"`
	Schema     string            `json:"schema_name"`
	Type       string            `json:"table_type"`
	Format     string            `json:"data_source_format"`
	Location   string            `json:"storage_location"`
	Columns    []column          `json:"columns"`
	Comment    string            `json:"comment,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

// tableInfo is a table as the server returns it.
type tableInfo struct {
	table
	ID        string    `json:"table_id"`
	RowFilter *struct{} `json:"row_filter"`
}

// fullName is a name within the catalog, as a part of a path.
func (c *client) fullName(names ...string) string {
	return url.PathEscape(c.config.Name + "." + strings.Join(names, "."))
}

func (c *client) HasDatabase(ctx context.Context, name string) (bool, error) {
	err := c.call(ctx, http.MethodGet, "/schemas/"+c.fullName(name), nil, &struct{}{})
	if errors.Is(err, fs.ErrNotExist) {
		// A wrong uri or catalog_name has the same answer.
		return false, c.call(ctx, http.MethodGet, "/catalogs/"+url.PathEscape(c.config.Name), nil, &struct{}{})
	}
	return err == nil, err
}

func (c *client) Register(ctx context.Context, t catalog.Table) (catalog.Outcome, error) {
	t.Location = entry.WithS3Scheme(t.Location)
	columns, err := columnsOf(t)
	if err != nil {
		return "", err
	}
	return entry.Settle(ctx, func() (catalog.Outcome, error) {
		var present tableInfo
		err := c.call(ctx, http.MethodGet, "/tables/"+c.fullName(t.Database, t.Name), nil, &present)
		if errors.Is(err, fs.ErrNotExist) {
			return catalog.Created, c.create(ctx, t, columns)
		}
		if err != nil {
			return "", err
		}
		if present.Name == "" {
			return "", errNotUnity
		}
		// Dropping a managed table would delete its files.
		if err := entry.Check(t, present.Type == "EXTERNAL" && present.Format == "DELTA", present.Location); err != nil {
			return "", err
		}
		slices.SortStableFunc(present.Columns, func(a, b column) int { return a.Position - b.Position })
		if slices.EqualFunc(columns, present.Columns, column.equal) {
			return catalog.Unchanged, nil
		}
		return catalog.Updated, c.update(ctx, t, present, withComments(columns, present.Columns))
	})
}

func (c *client) create(ctx context.Context, t catalog.Table, columns []column) error {
	// Asking first spares the right to create a schema where there is one.
	err := c.call(ctx, http.MethodGet, "/schemas/"+c.fullName(t.Database), nil, nil)
	if errors.Is(err, fs.ErrNotExist) {
		err = c.call(ctx, http.MethodPost, "/schemas", map[string]string{"name": t.Database, "catalog_name": c.config.Name}, nil)
	}
	if err != nil && !errors.Is(err, entry.ErrRace) {
		return err
	}
	// The open server parses a local path as a URI.
	if path, local := strings.CutPrefix(t.Location, "file://"); local {
		t.Location = (&url.URL{Scheme: "file", Path: path}).String()
	}
	return c.call(ctx, http.MethodPost, "/tables", table{
		Name: t.Name, Catalog: c.config.Name, Schema: t.Database, Type: "EXTERNAL", Format: "DELTA", Location: t.Location, Columns: columns,
	}, nil)
}
