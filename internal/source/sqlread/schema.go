package sqlread

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
)

// SameDatabase reports that two addresses name one database, whoever logs in.
func (a Address) SameDatabase(b Address) bool {
	place := func(a Address) [3]string {
		host, port := a.hostAndPort()
		if host = strings.ToLower(host); slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host) {
			host = ""
		}
		if port == "5432" || port == "3306" {
			port = ""
		}
		switch a.kind {
		case postgresKind:
			return [3]string{host, port, a.database}
		case mysqlKind:
			// There a database is a schema, and every connection reaches them all.
			return [3]string{host, port}
		}
		path, _ := filepath.Abs(a.database) // Without a working folder, neither file opens.
		return [3]string{path}
	}
	return a.kind == b.kind && place(a) == place(b)
}

// OwnSchema returns the schema of a table that is named without one.
func OwnSchema(ctx context.Context, a Address) (string, error) {
	switch a.kind {
	case postgresKind:
		db, err := connect(ctx, a, false)
		if err != nil {
			return "", err
		}
		defer db.close()
		names, err := db.(*postgres).texts(ctx, "SELECT coalesce(current_schema(), $1)", "public")
		return strings.Join(names, ""), err
	case mysqlKind:
		return a.database, nil
	}
	return "main", nil
}

// CheckExcluded refuses a name in sql_exclude_columns that none of the tables has.
func CheckExcluded(ctx context.Context, a Address, tables []Table, excluded []string) error {
	if len(excluded) == 0 {
		return nil
	}
	db, err := connect(ctx, a, false)
	if err != nil {
		return err
	}
	defer db.close()
	var known []string
	missing := slices.Clone(excluded)
	for _, t := range tables {
		columns, _ := db.describe(ctx, t) // The table's own load reports that.
		for _, c := range columns {
			known = append(known, c.name)
			missing = slices.DeleteFunc(missing, func(name string) bool { return sameName(name, c.name) })
		}
		if len(missing) == 0 {
			return nil
		}
	}
	return fault.Configf("sql_exclude_columns: no table has a column %q%s", missing[0], config.Suggest(missing[0], known))
}

// WithoutExcluded applies exclude_tables. A glob matches a table's name with or without its schema,
// and in any case unless a table has just that spelling. The tables come with the error for a name that none has.
func WithoutExcluded(s config.Section, all []Table, warn func(string)) ([]Table, error) {
	kept := slices.Clone(all)
	var unknown error
	for _, glob := range s.Names("exclude_tables") {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, fault.Configf("%s: %q is no glob; put \\ before a [ that is part of a name", s.Place("exclude_tables"), glob)
		}
		matches := func(t Table) bool {
			return slices.ContainsFunc([]string{t.Name, t.Schema + "." + t.Name}, func(name string) bool {
				// To path.Match a slash is special.
				plain := strings.NewReplacer("/", "\x00")
				matched, _ := path.Match(plain.Replace(strings.ToLower(glob)), plain.Replace(strings.ToLower(name)))
				return matched && (name == t.Name || strings.Contains(glob, "."))
			})
		}
		isExactly := func(t Table) bool { return t.Name == glob || t.Schema+"."+t.Name == glob }
		switch {
		case slices.ContainsFunc(all, isExactly):
			kept = slices.DeleteFunc(kept, isExactly)
		case slices.ContainsFunc(all, matches):
			kept = slices.DeleteFunc(kept, matches)
		case strings.ContainsAny(glob, "*?["):
			warn(fmt.Sprintf("%s: no table matches %q", s.Place("exclude_tables"), glob))
		default:
			// A misspelt name would load the very table that was to be kept out.
			var names []string
			for _, t := range all {
				names = append(names, t.Name)
			}
			unknown = fault.Configf("%s: there is no table %q%s", s.Place("exclude_tables"), glob, config.Suggest(glob, names))
		}
	}
	return kept, cmp.Or(s.Err(), unknown)
}
