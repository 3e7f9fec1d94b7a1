package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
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
	tables, err := withoutExcluded(ctx, s, all)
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

// withoutExcluded applies exclude_tables. A glob matches a table's name with or without its schema,
// and in any case unless a table has just that spelling.
func withoutExcluded(ctx context.Context, s config.Section, all []sqlread.Table) ([]sqlread.Table, error) {
	kept := slices.Clone(all)
	for _, glob := range s.Names("exclude_tables") {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, fault.Configf("%s: %q is no glob; put \\ before a [ that is part of a name", s.Place("exclude_tables"), glob)
		}
		matches := func(t sqlread.Table) bool {
			return slices.ContainsFunc([]string{t.Name, t.Schema + "." + t.Name}, func(name string) bool {
				// To path.Match a slash is special.
				plain := strings.NewReplacer("/", "\x00")
				matched, _ := path.Match(plain.Replace(strings.ToLower(glob)), plain.Replace(strings.ToLower(name)))
				return matched && (name == t.Name || strings.Contains(glob, "."))
			})
		}
		isExactly := func(t sqlread.Table) bool { return t.Name == glob || t.Schema+"."+t.Name == glob }
		switch {
		case slices.ContainsFunc(all, isExactly):
			kept = slices.DeleteFunc(kept, isExactly)
		case slices.ContainsFunc(all, matches):
			kept = slices.DeleteFunc(kept, matches)
		case strings.ContainsAny(glob, "*?["):
			slog.WarnContext(ctx, fmt.Sprintf("%s: no table matches %q", s.Place("exclude_tables"), glob))
		default:
			// A misspelt name would load the very table that was to be kept out.
			var names []string
			for _, t := range all {
				names = append(names, t.Name)
			}
			return nil, fault.Configf("%s: there is no table %q%s", s.Place("exclude_tables"), glob, config.Suggest(glob, names))
		}
	}
	return kept, s.Err()
}
