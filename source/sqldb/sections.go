package sqldb

import (
	"context"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/source/sqlread"
)

// section is another resource of the project, as schema.* sees it.
type section struct {
	// target is the table that it loads into.
	name, target string
	// near says that it reads the same database, or is too incomplete to tell. Then reads is what it names there.
	near    bool
	address *sqlread.Address
	reads   sqlread.Table
}

// standsFor reports that the section is t's own: it reads t, or has t's name in the database or in the lake.
func (s section) standsFor(t sqlread.Table, target string) bool {
	if !s.near {
		return false
	}
	return s.reads.Schema == t.Schema && s.reads.Name == t.Name ||
		slices.ContainsFunc([]string{s.name, s.target}, func(name string) bool {
			return name == target || naming.Normalize(name) == naming.Normalize(t.Name)
		})
}

// otherSections returns those that load one table each.
func otherSections(env *extract.Env, address sqlread.Address) ([]section, error) {
	s, all := env.Settings, env.Project.Root.Over().Sub("resources")
	if !strings.Contains(tablePattern(s), "*") {
		return nil, fault.Configf(`%s: with a * in source_table it needs one too, as in "shop_*"`, s.Place("table_name"))
	}
	var sections []section
	for _, name := range all.Keys() {
		settings := all.Sub(name)
		other := section{name: name, target: hints.TableName(settings, name)}
		if kind := settings.String("source"); kind == sqlread.Kind || kind == "" && !settings.Has("path") {
			// Its own run reports what is wrong with it.
			other.reads, _ = sourceTable(name, settings)
			own := extract.NewEnv(name, settings.Over(), env.Project, func(string) {})
			theirs, err := sqlread.AddressOf(&own)
			if other.near, other.address = err != nil || theirs.SameDatabase(address), &theirs; err != nil {
				other.address = &address
			}
		}
		switch {
		case name == env.Resource:
		case !other.reads.All:
			sections = append(sections, other)
		case tablePattern(settings) == tablePattern(s):
			return nil, fault.Configf(`[resources.%s] and [resources.%s] could load into the same tables; give one a table_name such as "%s_*"`,
				env.Resource, name, env.Resource)
		}
	}
	return sections, nil
}

// placeSections spells what each section reads as tables has it. One that reads a namesake in another schema is not near.
func placeSections(ctx context.Context, sections []section, tables []sqlread.Table) error {
	own := map[string]string{}
	for i := range sections {
		s := &sections[i]
		at := slices.IndexFunc(tables, func(t sqlread.Table) bool { return t.Name == s.reads.Name })
		if at < 0 {
			at = slices.IndexFunc(tables, func(t sqlread.Table) bool { return strings.EqualFold(t.Name, s.reads.Name) })
		}
		if !s.near || at < 0 {
			continue
		}
		if where := s.address.String(); s.reads.Schema == "" {
			if own[where] == "" {
				var err error
				if own[where], err = sqlread.OwnSchema(ctx, *s.address); err != nil {
					return err
				}
			}
			s.reads.Schema = own[where]
		}
		if strings.EqualFold(s.reads.Schema, tables[at].Schema) {
			s.reads = tables[at]
			continue
		}
		// A view is not listed, and may well be the table with a mask.
		there, _ := sqlread.Tables(ctx, *s.address, s.reads.Schema)
		s.near = !slices.ContainsFunc(there, func(t sqlread.Table) bool { return t.Name == s.reads.Name })
	}
	return nil
}
