package altering

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/txlog"
)

// While the columns are worked on, each field carries marks in its metadata.
const (
	// storedMark has the field's name in the old files, and nameMark its old logical one. A new field has neither.
	storedMark = "silt.alter.stored"
	nameMark   = "silt.alter.name"
	// typeMark has the type that the field is to get.
	typeMark = "silt.alter.type"
	// nowhere is the name in old files of a field that they lack.
	nowhere = "silt.nowhere"
)

func mapped(m txlog.Metadata) bool { return property.Mapping(m.Configuration) != "" }

func indexOf(fields []arrow.Field, name string) int {
	return columns.Index(arrow.NewSchema(fields, nil), name)
}

// within calls edit with the fields of the struct that a dotted name ends in, and with the rest of the name. It goes
// through the element of an array, and the key or the value of a map.
func within(fields []arrow.Field, name string, edit func(fields []arrow.Field, name string) ([]arrow.Field, error)) ([]arrow.Field, error) {
	outer, rest, dotted := strings.Cut(name, ".")
	at := indexOf(fields, outer)
	if !dotted || at < 0 || indexOf(fields, name) >= 0 || deltaschema.Children(fields[at].Type) == nil {
		return edit(fields, name)
	}
	t := fields[at].Type
	if t.ID() != arrow.STRUCT && !strings.Contains(rest, ".") {
		return nil, fault.Configf("%s is no struct; name a field as in list.element.field or map.value.field, or the whole column", outer)
	}
	inner, err := within(deltaschema.Children(t), rest, edit)
	if err != nil {
		return nil, err
	}
	if len(inner) == 0 {
		return nil, fault.Configf("a struct needs at least one field; drop %s as a whole", outer)
	}
	fields[at].Type = deltaschema.WithChildren(t, inner)
	return fields, nil
}

// draft is a table's columns, with marks.
type draft []arrow.Field

var errNoColumn = fault.Configf("the table has no such column")

// edit replaces the field with a name by what change makes of it.
func (d *draft) edit(flag, name string, change func(f arrow.Field) ([]arrow.Field, error)) error {
	fields, err := within(slices.Clone(*d), name, func(fields []arrow.Field, name string) ([]arrow.Field, error) {
		at := indexOf(fields, name)
		if at < 0 {
			return nil, errNoColumn
		}
		changed, err := change(fields[at])
		return slices.Replace(fields, at, at+1, changed...), err
	})
	if err != nil {
		return fmt.Errorf("%s %s: %w", flag, name, err)
	}
	*d = fields
	return nil
}

// checkAlterable refuses the columns that loads fill in and rely on.
func checkAlterable(f arrow.Field, drops bool) error {
	if transform, derived := tablewrite.Transform(f); derived {
		return fault.Configf("the column holds the partition %s; change that with --partition", transform)
	}
	own := []string{normalize.ColumnID, normalize.ColumnParentID, normalize.ColumnRootID, normalize.ColumnListIdx, merging.ValidFrom, merging.ValidTo}
	if slices.Contains(own, f.Name) || deltaschema.Has(f, merging.ValidToKey) || f.Name == normalize.ColumnLoadID && !drops {
		return fault.Configf("loads fill that column in, and tell rows, their children and their versions apart by it")
	}
	return nil
}

func (d *draft) drop(names []string) error {
	for _, name := range names {
		if err := d.edit("--drop-column", name, func(f arrow.Field) ([]arrow.Field, error) { return nil, checkAlterable(f, true) }); err != nil {
			return err
		}
	}
	return nil
}

// retype returns those of types whose columns it does not find.
func (d *draft) retype(types []journal.Pair) (missing []journal.Pair, err error) {
	for _, p := range types {
		err := d.edit("--change-type", p.Name, func(f arrow.Field) ([]arrow.Field, error) {
			t, err := ParseType(p.Value)
			switch {
			case err != nil:
				return nil, err
			case deltaschema.Has(f, typeMark):
				return nil, fault.Configf("the column is named twice")
			case deltaschema.TypeName(t) == deltaschema.TypeName(f.Type):
				return []arrow.Field{f}, nil
			case deltaschema.Has(f, deltaschema.Identity):
				return nil, fault.Configf("an identity column must stay a long")
			}
			return []arrow.Field{deltaschema.WithText(f, typeMark, p.Value)}, checkAlterable(f, false)
		})
		if errors.Is(err, errNoColumn) {
			missing = append(missing, p)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// rename finds all fields before it renames any, so that two can swap their names.
func (d *draft) rename(renames []journal.Pair) error {
	const mark = "silt.alter.rename"
	for _, p := range renames {
		err := d.edit("--rename-column", p.Name, func(f arrow.Field) ([]arrow.Field, error) {
			// A field's new name may repeat the path to it.
			name := strings.TrimPrefix(p.Value, p.Name[:max(0, len(p.Name)-len(f.Name))])
			switch {
			case deltaschema.Has(f, mark):
				return nil, fault.Configf("the column is named twice")
			case name == "" || strings.HasPrefix(name, "_dlt_") || strings.HasPrefix(name, "_silt_"):
				return nil, fault.Configf("the new name is empty, or starts as those of silt's own columns do")
			}
			return []arrow.Field{deltaschema.WithText(f, mark, name)}, checkAlterable(f, false)
		})
		if err != nil {
			return err
		}
	}
	*d = deltaschema.Rewrite(arrow.NewSchema(*d, nil), func(f arrow.Field) arrow.Field {
		if name, ok := deltaschema.Meta(f, mark); ok {
			f.Name = name
		}
		return deltaschema.WithoutMeta(f, mark)
	}).Fields()
	return nil
}

func (d *draft) add(added []journal.Pair) error {
	for _, p := range added {
		fields, err := within(*d, p.Name, func(fields []arrow.Field, name string) ([]arrow.Field, error) {
			if indexOf(fields, name) >= 0 {
				return nil, fault.Configf("the table has that column already; --change-type gives it another type")
			}
			if outer, _, dotted := strings.Cut(name, "."); dotted {
				return nil, fault.Configf("the table has no struct %s to add a field to", outer)
			}
			t, err := ParseType(p.Value)
			return append(fields, arrow.Field{Name: name, Type: t, Nullable: true}), err
		})
		if err != nil {
			return fmt.Errorf("--add-column %s: %w", p.Name, err)
		}
		*d = fields
	}
	return nil
}

// setColumns drops first, then renames, and then adds. A type goes by a column's old name, or else by its new one.
func (c *Change) setColumns() error {
	d := draft(deltaschema.Rewrite(c.old.Schema, func(f arrow.Field) arrow.Field {
		return deltaschema.WithText(deltaschema.WithText(f, nameMark, f.Name), storedMark, deltaschema.PhysicalName(f, mapped(c.old)))
	}).Fields())
	if err := d.drop(c.DropColumns); err != nil {
		return err
	}
	byNewName, err := d.retype(c.ChangeTypes)
	if err == nil {
		err = d.rename(c.RenameColumns)
	}
	if err == nil {
		byNewName, err = d.retype(byNewName)
	}
	if err != nil {
		return err
	}
	if len(byNewName) > 0 {
		return fmt.Errorf("--change-type %s: %w", byNewName[0].Name, errNoColumn)
	}
	if err := d.add(c.AddColumns); err != nil {
		return err
	}
	c.noteChanges(d)
	if d, err = c.choosePartitions(d); err != nil {
		return err
	}
	c.setRead(d)
	if err := c.setSchema(d); err != nil {
		return err
	}
	return c.addDerived()
}

// noteChanges finds what has become of each column.
func (c *Change) noteChanges(d draft) {
	for _, f := range c.old.Schema.Fields() {
		c.names[strings.ToLower(f.Name)] = ""
	}
	for _, f := range d {
		was, old := deltaschema.Meta(f, nameMark)
		if c.names[strings.ToLower(was)] = f.Name; !old || was == f.Name {
			delete(c.names, strings.ToLower(was))
		}
		for _, inner := range deltaschema.Walk(arrow.NewSchema([]arrow.Field{f}, nil)) {
			if deltaschema.Has(inner, typeMark) && !slices.Contains(c.retyped, f.Name) {
				c.retyped = append(c.retyped, f.Name)
			}
		}
		if was != f.Name || slices.Contains(c.retyped, f.Name) || !arrow.TypeEqual(f.Type, c.old.Schema.Field(columns.Index(c.old.Schema, was)).Type) {
			c.touched = append(c.touched, f.Name)
		}
	}
}

// newName returns what an old column is called afterwards, or "" if it is dropped.
func (c *Change) newName(old string) string {
	if name, changed := c.names[strings.ToLower(old)]; changed {
		return name
	}
	return old
}

// setRead has column mapping lead from the new names to those in the old files.
func (c *Change) setRead(d draft) {
	c.read = txlog.Metadata{Configuration: maps.Clone(c.old.Configuration), Schema: deltaschema.Rewrite(arrow.NewSchema(d, nil), func(f arrow.Field) arrow.Field {
		stored, _ := deltaschema.Meta(f, storedMark)
		return deltaschema.WithText(f, deltaschema.MappingName, cmp.Or(stored, nowhere))
	})}
	c.read.Configuration[property.ColumnMapping] = cmp.Or(property.Mapping(c.old.Configuration), "name")
	if !c.repartitions {
		c.read.PartitionColumns = c.Meta.PartitionColumns
	}
}

// setSchema takes the marks off, and decides whether the files can stay.
func (c *Change) setSchema(d draft) error {
	from, to := property.Mapping(c.old.Configuration), property.Mapping(c.Meta.Configuration)
	// Under a new mapping by name, the old names become the physical ones.
	keepsNames := to != "" && (from != "" || to == "name")
	moves := to == "" && len(c.DropColumns) > 0
	c.Meta.Schema = deltaschema.Rewrite(arrow.NewSchema(c.noteFormers(d, keepsNames && (to != "id" || from == "id"), &moves), nil), func(f arrow.Field) arrow.Field {
		if text, ok := deltaschema.Meta(f, typeMark); ok {
			t, _ := ParseType(text) // It has been read before.
			byMetadata := property.Bool(c.Meta.Configuration, property.TypeWidening) && cast.Widens(f.Type, t)
			f = withType(f, t, byMetadata)
			moves = moves || !byMetadata
		}
		if stored, old := deltaschema.Meta(f, storedMark); old && keepsNames {
			f = deltaschema.WithText(f, deltaschema.MappingName, stored)
		} else if from != to {
			f = deltaschema.WithoutMeta(f, deltaschema.MappingID, deltaschema.MappingName)
		}
		return deltaschema.WithoutMeta(f, storedMark, nameMark, typeMark)
	})
	if c.Rewrites = moves || c.repartitions || from != to && (from != "" || to != "name"); c.Rewrites {
		c.Meta.Schema = deltaschema.WithoutTypeChanges(c.Meta.Schema)
	}
	had := map[string]bool{}
	for path := range deltaschema.Walk(c.old.Schema) {
		had[path] = from == ""
	}
	for path, f := range deltaschema.Walk(c.Meta.Schema) {
		if to == "" && !had[path] && strings.ContainsAny(f.Name, deltaschema.NeedsMapping) {
			return fault.Configf("Delta cannot hold the column name %q without column mapping; choose another, or add --set-property %s=name", path, property.ColumnMapping)
		}
	}
	return nil
}

func withType(f arrow.Field, t arrow.DataType, byMetadata bool) arrow.Field {
	old := f.Type
	if f.Type = t; t.ID() != arrow.INT64 {
		f = deltaschema.WithoutMeta(f, deltaschema.DurationUnit)
	}
	if f = deltaschema.WithoutMeta(f, deltaschema.Dates, "__CHAR_VARCHAR_TYPE_STRING"); byMetadata {
		return deltaschema.WithTypeChanges(f, old)
	}
	return f
}

// noteFormers has renamed fields remember their names, for later loads and for the change feed of earlier versions.
// It sets moves if a field gets another name in the files.
func (c *Change) noteFormers(fields []arrow.Field, keepsNames bool, moves *bool) []arrow.Field {
	taken, stored := arrow.NewSchema(fields, nil), map[string]bool{}
	fields = slices.Clone(fields)
	for _, isNew := range []bool{false, true} {
		for i, f := range fields {
			was, old := deltaschema.Meta(f, nameMark)
			if old == isNew {
				continue
			}
			now := deltaschema.Former{Until: c.snap.Version() + 1, Name: was}
			if inFiles, _ := deltaschema.Meta(f, storedMark); old && !keepsNames && (inFiles != f.Name || mapped(c.Meta)) {
				now.Stored, *moves = inFiles, true
			} else if !old && stored[strings.ToLower(f.Name)] {
				now.Stored = nowhere
			}
			formers := append(deltaschema.Formers(f), now)
			for k, former := range formers {
				if stored[strings.ToLower(former.Stored)] = true; columns.Index(taken, former.Name) >= 0 {
					formers[k].Name = ""
				}
			}
			fields[i] = deltaschema.WithFormers(f, formers)
			fields[i].Type = c.formersWithin(f.Type, keepsNames, moves)
		}
	}
	return fields
}

func (c *Change) formersWithin(t arrow.DataType, keepsNames bool, moves *bool) arrow.DataType {
	inner := deltaschema.Children(t)
	switch {
	case inner == nil:
		return t
	case t.ID() == arrow.STRUCT:
		return arrow.StructOf(c.noteFormers(inner, keepsNames, moves)...)
	}
	for i, f := range inner {
		inner[i].Type = c.formersWithin(f.Type, keepsNames, moves)
	}
	return deltaschema.WithChildren(t, inner)
}
