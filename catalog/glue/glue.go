// Package glue registers tables in the AWS Glue Data Catalog. Import it for its side effect.
package glue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
)

func init() { catalog.Provide("glue", open) }

// request has the members of all five operations.
type request struct {
	CatalogID          string    `json:"CatalogId,omitempty"`
	DatabaseName, Name string    `json:",omitempty"`
	DatabaseInput      *database `json:",omitempty"`
	TableInput         *table    `json:",omitempty"`
	VersionID          string    `json:"VersionId,omitempty"`
}

type database struct{ Name string }

// table has the members that both GetTable and UpdateTable know, so that an update keeps what others have set.
type table struct {
	Name               string
	Description, Owner string `json:",omitempty"`
	Retention          int32  `json:",omitempty"`
	TableType          string
	Parameters         map[string]string
	PartitionKeys      []column
	StorageDescriptor  descriptor
}

type descriptor struct {
	Columns                   []column
	Location                  string
	InputFormat, OutputFormat string            `json:",omitempty"`
	Parameters                map[string]string `json:",omitempty"`
	AdditionalLocations       json.RawMessage   `json:",omitempty"`
	SerdeInfo                 struct {
		Name, SerializationLibrary string `json:",omitempty"`
		Parameters                 map[string]string
	}
}

type column struct {
	Name, Type string
	Comment    string            `json:",omitempty"`
	Parameters map[string]string `json:",omitempty"`
}

func (c *client) HasDatabase(ctx context.Context, name string) (bool, error) {
	err := c.call(ctx, "GetDatabase", request{Name: name}, &struct{}{})
	if errors.Is(err, errNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *client) Register(ctx context.Context, t catalog.Table) (catalog.Outcome, error) {
	t.Location = entry.WithS3Scheme(t.Location)
	return entry.Settle(ctx, func() (catalog.Outcome, error) {
		var found struct {
			Table *struct {
				table
				VersionID string `json:"VersionId"`
			}
		}
		err := c.call(ctx, "GetTable", request{DatabaseName: t.Database, Name: t.Name}, &found)
		switch {
		case errors.Is(err, errNotFound):
			return catalog.Created, c.create(ctx, t)
		case err != nil:
			return "", err
		case found.Table == nil:
			return "", errNotGlue
		}
		return c.update(ctx, t, found.Table.table, found.Table.VersionID)
	})
}

func (c *client) create(ctx context.Context, t catalog.Table) error {
	// Asking first spares the right to create a database where there is one.
	exists, err := c.HasDatabase(ctx, t.Database)
	if err != nil {
		return err
	}
	if !exists {
		if err := c.call(ctx, "CreateDatabase", request{DatabaseInput: &database{t.Database}}, nil); err != nil {
			return err
		}
	}
	fresh := table{Name: t.Name, TableType: entry.External}
	d := &fresh.StorageDescriptor
	d.InputFormat, d.OutputFormat, d.SerdeInfo.SerializationLibrary = entry.InputFormat, entry.OutputFormat, entry.SerDe
	return c.call(ctx, "CreateTable", request{DatabaseName: t.Database, TableInput: inStep(fresh, t)}, nil)
}

func (c *client) update(ctx context.Context, t catalog.Table, present table, version string) (catalog.Outcome, error) {
	d := present.StorageDescriptor
	if err := entry.CheckHive(t, present.Parameters, d.SerdeInfo.Parameters["path"], d.Location); err != nil {
		return "", err
	}
	same := func(want entry.Column, have column) bool { return want.Is(have.Name, have.Type) }
	if len(present.PartitionKeys) == 0 && slices.EqualFunc(entry.HiveColumns(t.Schema), d.Columns, same) {
		return catalog.Unchanged, nil
	}
	// With the version, an entry that has been pointed elsewhere meanwhile is not overwritten.
	return catalog.Updated, c.call(ctx, "UpdateTable", request{DatabaseName: t.Database, TableInput: inStep(present, t), VersionID: version}, nil)
}

// inStep returns an entry with the columns of t, which keep their comments.
func inStep(e table, t catalog.Table) *table {
	d := &e.StorageDescriptor
	before := map[string]column{}
	for _, c := range slices.Concat(d.Columns, e.PartitionKeys) {
		before[strings.ToLower(c.Name)] = c
	}
	d.Columns, e.PartitionKeys = nil, []column{}
	for _, c := range entry.HiveColumns(t.Schema) {
		d.Columns = append(d.Columns, column{c.Name, c.Type, before[c.Name].Comment, before[c.Name].Parameters})
	}
	serde := map[string]string{"serialization.format": "1", "path": t.Location}
	maps.Copy(serde, d.SerdeInfo.Parameters)
	d.Location, d.SerdeInfo.Parameters, e.Parameters = cmp.Or(d.Location, t.Location), serde, entry.Parameters(e.Parameters)
	e.TableType = cmp.Or(e.TableType, entry.External)
	return &e
}
