// Package dltmeta reads and writes the files that dlt keeps beside a dataset's tables.
package dltmeta

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/storage"
)

const (
	loadsFolder    = "_dlt_loads/"
	versionsFolder = "_dlt_version/"
	statesFolder   = "_dlt_pipeline_state/"
)

// entry is a file named <owner>__<load id>__<hash>.jsonl.
type entry struct {
	name, owner, loadID string
	order               float64
}

// entries lists a folder's files, newest load first.
func entries(ctx context.Context, dataset storage.Store, folder string) ([]entry, error) {
	var found []entry
	for o, err := range dataset.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		parts := strings.Split(strings.TrimPrefix(o.Name, folder), "__")
		for i := 1; i < len(parts)-1; i++ {
			if order, err := strconv.ParseFloat(parts[i], 64); err == nil {
				found = append(found, entry{o.Name, strings.Join(parts[:i], "__"), parts[i], order})
				break
			}
		}
	}
	slices.SortStableFunc(found, func(a, b entry) int { return cmp.Compare(b.order, a.order) })
	return found, nil
}

func readJSON[T any](ctx context.Context, dataset storage.Store, name string, into *T) error {
	data, err := storage.ReadAll(ctx, dataset, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("read dlt's %s/%s: %w", dataset.URL(), name, err)
	}
	return nil
}

type storedSchema struct {
	Name   string `json:"schema_name"`
	Hash   string `json:"version_hash"`
	Schema string `json:"schema"`
}

type storedTable struct{ Parent, Resource string }

// schemas returns the tables of the newest version of each of dlt's schemas.
func schemas(ctx context.Context, dataset storage.Store) (map[string]map[string]storedTable, error) {
	versions, err := entries(ctx, dataset, versionsFolder)
	if err != nil {
		return nil, err
	}
	all := map[string]map[string]storedTable{}
	for _, e := range versions {
		if _, read := all[e.owner]; read {
			continue
		}
		var stored storedSchema
		if err := readJSON(ctx, dataset, e.name, &stored); err != nil {
			return nil, err
		}
		var schema struct{ Tables map[string]storedTable }
		if err := json.Unmarshal([]byte(stored.Schema), &schema); err != nil {
			return nil, fmt.Errorf("read dlt's schema in %s/%s: %w", dataset.URL(), e.name, err)
		}
		all[e.owner] = schema.Tables
	}
	return all, nil
}

// Parents returns every table that dlt has made in the dataset, with its parent, or with "" for a root.
func Parents(ctx context.Context, dataset storage.Store) (map[string]string, error) {
	all, err := schemas(ctx, dataset)
	parents := map[string]string{}
	for _, schema := range slices.Sorted(maps.Keys(all)) {
		for name, table := range all[schema] {
			parents[name] = cmp.Or(parents[name], table.Parent)
		}
	}
	return parents, err
}

// RecordLoad lists a load as complete, under the schema that dlt last used or else under the pipeline's name.
func RecordLoad(ctx context.Context, dataset storage.Store, pipeline, loadID string) error {
	versions, err := entries(ctx, dataset, versionsFolder)
	if err != nil {
		return err
	}
	schema := storedSchema{Name: naming.Normalize(pipeline)}
	if len(versions) > 0 {
		newest := versions[max(0, slices.IndexFunc(versions, func(e entry) bool { return e.owner == schema.Name }))]
		if err := readJSON(ctx, dataset, newest.name, &schema); err != nil {
			return err
		}
		schema.Name = newest.owner
	}
	line, err := json.Marshal(struct {
		LoadID     string `json:"load_id"`
		SchemaName string `json:"schema_name"`
		Status     int    `json:"status"`
		InsertedAt string `json:"inserted_at"`
		Hash       string `json:"schema_version_hash"`
	}{loadID, schema.Name, 0, clock.Now(ctx).UTC().Format("2006-01-02T15:04:05.000000+00:00"), schema.Hash})
	if err != nil {
		return err
	}
	return storage.Put(ctx, dataset, loadsFolder+schema.Name+"__"+loadID+".jsonl", append(line, '\n'))
}

// Pipelines names the dlt pipelines that have stored their state in the dataset.
func Pipelines(ctx context.Context, dataset storage.Store) ([]string, error) {
	states, err := entries(ctx, dataset, statesFolder)
	owners := map[string]bool{}
	for _, e := range states {
		owners[e.owner] = true
	}
	return slices.Sorted(maps.Keys(owners)), err
}
