package unity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
)

// update changes the columns in place where the server can. Only its routes under /delta do, which older servers lack.
func (c *client) update(ctx context.Context, t catalog.Table, present tableInfo, columns []column) error {
	err := c.setColumns(ctx, t, present.ID, columns)
	if err == nil || errors.Is(err, catalog.ErrUnavailable) || errors.Is(err, entry.ErrRace) {
		return err
	}
	if present.RowFilter != nil || slices.ContainsFunc(present.Columns, func(c column) bool { return c.Mask != nil }) {
		return fmt.Errorf("the server did not change the columns in place (%v), and a new entry would lack this one's row filter or column mask; "+
			"in Databricks, run MSCK REPAIR TABLE %s.%s.%s SYNC METADATA", err, c.config.Name, t.Database, t.Name)
	}
	return c.replace(ctx, c.fullName(t.Database, t.Name), present.table, columns)
}

// dashed turns the keys of Delta's schema into those of the routes under /delta. Within a name, the quotes would be escaped.
var dashed = strings.NewReplacer(`,"elementType":`, `,"element-type":`, `,"containsNull":`, `,"contains-null":`,
	`,"keyType":`, `,"key-type":`, `,"valueType":`, `,"value-type":`, `,"valueContainsNull":`, `,"value-contains-null":`)

type field struct {
	Name     string            `json:"name"`
	Type     json.RawMessage   `json:"type"`
	Nullable bool              `json:"nullable"`
	Metadata map[string]string `json:"metadata"`
}

func (c *client) setColumns(ctx context.Context, t catalog.Table, id string, columns []column) error {
	fields := make([]field, len(columns))
	for i, column := range columns {
		if err := json.Unmarshal([]byte(dashed.Replace(column.TypeJSON)), &fields[i]); err != nil {
			return err
		}
		if column.Comment != "" {
			fields[i].Metadata = map[string]string{"comment": column.Comment}
		}
	}
	type object = map[string]any
	path := "/delta/v1/catalogs/" + url.PathEscape(c.config.Name) + "/schemas/" + url.PathEscape(t.Database) + "/tables/" + url.PathEscape(t.Name)
	return c.call(ctx, http.MethodPost, path, object{
		"requirements": []object{{"type": "assert-table-uuid", "uuid": id}},
		"updates": []object{
			{"action": "set-columns", "columns": object{"type": "struct", "fields": fields}},
			{"action": "set-partition-columns", "partition-columns": append([]string{}, t.PartitionColumns...)},
		},
	}, nil)
}

type grant struct {
	Principal string   `json:"principal"`
	Add       []string `json:"add"`
	Remove    []string `json:"remove"`
}

// replace drops an entry and makes it anew, with its comments, properties and grants.
func (c *client) replace(ctx context.Context, name string, old table, columns []column) error {
	grants, err := c.grants(ctx, name)
	if err != nil {
		return err
	}
	// From here on, stopping would leave the table without an entry.
	const longest = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longest)
	defer cancel()
	if err := c.call(ctx, http.MethodDelete, "/tables/"+name, nil, nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fresh := old
	fresh.Columns = columns
	failed := c.call(ctx, http.MethodPost, "/tables", fresh, nil)
	if failed != nil && !errors.Is(failed, entry.ErrRace) {
		// An entry with old columns still serves its readers.
		if c.call(ctx, http.MethodPost, "/tables", old, nil) != nil {
			return fmt.Errorf("the entry was dropped to change its columns, and could not be made again; it had the grants %s: %w", spell(grants), failed)
		}
	}
	if len(grants) > 0 {
		if err := c.call(ctx, http.MethodPatch, "/permissions/table/"+name, map[string][]grant{"changes": grants}, nil); err != nil {
			return fmt.Errorf("the entry was made anew to change its columns, and needs its grants %s again: %w", spell(grants), err)
		}
	}
	return failed
}

func (c *client) grants(ctx context.Context, name string) (grants []grant, err error) {
	var list struct {
		Assignments []struct {
			Principal  string
			Privileges []string
		} `json:"privilege_assignments"`
	}
	err = c.call(ctx, http.MethodGet, "/permissions/table/"+name, nil, &list)
	// The first releases of the open server have no grants.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	for _, a := range list.Assignments {
		if len(a.Privileges) > 0 {
			grants = append(grants, grant{a.Principal, a.Privileges, []string{}})
		}
	}
	return grants, err
}

func spell(grants []grant) string {
	var parts []string
	for _, g := range grants {
		parts = append(parts, strings.Join(g.Add, ", ")+" to "+g.Principal)
	}
	return "[" + strings.Join(parts, "; ") + "]"
}
