package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/source/sqlread"
)

func sourceTable(name string, s config.Section) (sqlread.Table, error) {
	return sqlread.ParseTable(cmp.Or(s.String("source_table"), name))
}

func tablePattern(s config.Section) string { return cmp.Or(s.String("table_name"), "*") }

func init() {
	extract.Register(extract.Kind{Name: sqlread.Kind, Keys: sqlread.Keys, Declare: declare, Changing: func(env *extract.Env) bool {
		t, _ := sourceTable(env.Resource, env.Settings) // Declare reports a name that does not parse.
		return t.All
	}})
}

// declare makes one resource, or for schema.* one per table that is not excluded and has no section of its own.
func declare(ctx context.Context, env *extract.Env) ([]extract.Declared, error) {
	name, s := env.Resource, env.Settings
	wanted, err := sourceTable(name, s)
	if err != nil || !wanted.All {
		return []extract.Declared{{Name: name, Reader: sqlread.Source{}}}, err
	}
	address, err := sqlread.AddressOf(env)
	if err != nil {
		return nil, err
	}
	others, err := otherSections(env, address)
	if err != nil {
		return nil, err
	}
	failing := func(err error) ([]extract.Declared, error) {
		return []extract.Declared{{Name: name, Reader: sqlread.Source{Err: err}}}, nil
	}
	all, err := sqlread.Tables(ctx, address, wanted.Schema)
	if err != nil {
		return failing(err)
	}
	tables, err := sqlread.WithoutExcluded(s, all, func(message string) { slog.WarnContext(ctx, message) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(sqlread.CheckExcluded(ctx, address, all, s.Names("sql_exclude_columns")), placeSections(ctx, others, all)); err != nil {
		return failing(err)
	}
	taken := map[string]bool{}
	for _, other := range others {
		taken[other.name], taken[other.target] = true, true
	}
	var resources []extract.Declared
	for _, t := range tables {
		target := hints.Spell(s, strings.ReplaceAll(tablePattern(s), "*", t.Name))
		if i := slices.IndexFunc(others, func(other section) bool { return other.standsFor(t, target) }); i >= 0 {
			if !slices.ContainsFunc(others, func(other section) bool { return other.target == target }) {
				slog.WarnContext(ctx, fmt.Sprintf("[resources.%s] takes the place of %s, so [resources.%s] does not load it into %s; "+
					"list it in exclude_tables to confirm that", others[i].name, t, name, target))
			}
			continue
		}
		if taken[target] {
			return nil, fault.Configf(`[resources.%s]: %s would be loaded into %s, as another source is; list it in exclude_tables, `+
				`or to load both, give it a section with its own table_name, or set table_name = "prefix_*"`, name, t, target)
		}
		taken[target] = true
		settings := map[string]string{"source_table": t.String(), "table_name": target}
		resources = append(resources, extract.Declared{Name: target, Reader: sqlread.Source{Parent: &s}, Settings: settings})
	}
	return resources, s.Err()
}
