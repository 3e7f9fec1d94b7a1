// Package icecatalog finds an Iceberg table: in a folder, through a JDBC catalog's database, or through a REST server.
// It never writes to any of them.
package icecatalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/source/tablescan"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/source/iceberg/internal/icetable"
	"github.com/silt/silt/storage"
)

// The kinds of catalog.
const (
	filesystemKind = "filesystem"
	jdbcKind       = "jdbc"
	restKind       = "rest"
)

// Catalog is a resource's catalog, as its settings describe it.
type Catalog struct {
	// PreActions are run on the database of a JDBC catalog before it is read.
	PreActions []string

	run                                *extract.Env
	kind, name, uri, schema, warehouse string
	properties                         map[string]string
}

// New reads the settings, from the resource or else its connection. It sends no request.
func New(run *extract.Env) (*Catalog, error) {
	connection, named, err := run.Connection()
	if err != nil {
		return nil, err
	}
	s := run.Settings
	holder := func(key string) config.Section {
		if named && !s.Has(key) {
			return connection
		}
		return s
	}
	c := &Catalog{
		run: run, PreActions: run.PreActions(), properties: map[string]string{},
		kind: holder("catalog_type").Choice("catalog_type", filesystemKind, jdbcKind, restKind),
		uri:  holder("catalog_uri").Location("catalog_uri"), warehouse: holder("url").Location("url"),
		name: holder("catalog_name").String("catalog_name"), schema: holder("catalog_schema").String("catalog_schema"),
	}
	if named {
		maps.Copy(c.properties, connection.Map("properties"))
	}
	maps.Copy(c.properties, s.Map("properties"))
	if err := cmp.Or(s.Err(), connection.Err()); err != nil {
		return nil, err
	}
	isWeb := strings.HasPrefix(c.uri, "http://") || strings.HasPrefix(c.uri, "https://")
	switch {
	case c.kind != "":
	case c.uri == "":
		c.kind = filesystemKind
	case isWeb:
		c.kind = restKind
	default:
		c.kind = jdbcKind
	}
	switch {
	case c.kind == jdbcKind && c.uri == "":
		return nil, s.Missing("catalog_uri", "set it to the catalog's database, as in jdbc:postgresql://host/db or sqlite:///catalog.db")
	case c.kind == restKind && c.uri == "":
		return nil, s.Missing("catalog_uri", "set it to the catalog's server, as in https://catalog.example.com/api")
	case c.kind == restKind && !isWeb:
		s.Fail("catalog_uri", "that of a REST catalog starts with https:// or http://")
	case c.kind == filesystemKind && c.uri != "":
		s.Fail("catalog_uri", "a filesystem catalog has none; set url to the warehouse, or catalog_type to jdbc or rest")
	case c.kind != jdbcKind && c.schema != "":
		s.Fail("catalog_schema", "only a JDBC catalog has one, and this one's catalog_type is %s", c.kind)
	case c.kind != jdbcKind && len(c.PreActions) > 0:
		s.Fail("pre_actions", "they run on the database of a JDBC catalog, and this one's catalog_type is %s", c.kind)
	}
	c.warnOfUnknown()
	return c, s.Err()
}

// Load returns the table that q names, as it is now.
func (c *Catalog) Load(ctx context.Context, q *expr.Select) (t *icetable.Table, err error) {
	switch c.kind {
	case jdbcKind:
		t, err = c.fromDatabase(ctx, q)
	case restKind:
		t, err = c.fromServer(ctx, q)
	default:
		return c.fromFolder(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	t.Name = q.Dataset + "." + q.Table
	return t, nil
}

func readMetadata(ctx context.Context, store storage.Store, name string) (*icetable.Metadata, error) {
	url := store.URL() + "/" + name
	data, err := storage.ReadAll(ctx, store, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Configf("the catalog names the metadata file %s, which is not there; check the connection's endpoint and account", url)
	case err != nil:
		return nil, tablescan.Explain(url, fmt.Errorf("read the table's metadata: %w", err))
	}
	return icetable.Parse(url, data)
}
