package altering

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/sql/expr"
)

// managed are the properties that only a commit itself may set.
var managed = []string{
	property.MaxColumnID, property.InCommitSinceVersion, property.InCommitSinceTime, property.RowIDColumn, property.RowVersionColumn,
}

func checkSettable(flag, name string) error {
	switch lower := strings.ToLower(name); {
	case name == "":
		return fault.Configf("%s: a property needs a name", flag)
	case strings.EqualFold(name, property.ClusterBy):
		return fault.Configf("%s: use --cluster-by for %s", flag, name)
	case strings.HasPrefix(lower, "silt.") || containsFold(managed, name):
		return fault.Configf("%s: %s is kept by the table's writers, and cannot be changed", flag, name)
	}
	return nil
}

func isSize(text string) bool {
	size, err := units.ParseBytes(text)
	return err == nil && size > 0
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// remove takes a property out, and reports whether it was there. Only Delta's own are the same in any case.
func remove(config map[string]string, name string) bool {
	before := len(config)
	maps.DeleteFunc(config, func(key, _ string) bool {
		return key == name || strings.HasPrefix(strings.ToLower(name), "delta.") && strings.EqualFold(key, name)
	})
	return len(config) < before
}

func (c *Change) setProperties() error {
	config := c.Meta.Configuration
	for _, name := range c.UnsetProperties {
		if err := checkSettable("--unset-property", name); err != nil {
			return err
		}
		if !remove(config, name) {
			return fault.Configf("--unset-property: the table has no property %q; silt show lists those that it has", name)
		}
	}
	var named []string
	for _, p := range c.SetProperties {
		if err := checkSettable("--set-property", p.Name); err != nil {
			return err
		}
		had := remove(config, p.Name)
		name, known := property.Spell(p.Name)
		switch {
		case slices.Contains(named, name) || slices.Contains(c.UnsetProperties, p.Name):
			return fault.Configf("--set-property: %s is named twice", name)
		case name == "delta.targetFileSize" && !isSize(p.Value):
			return fault.Configf("--set-property: %s is a size, such as 134217728 or 128MiB, and not %q", name, p.Value)
		case !known && !had && strings.HasPrefix(strings.ToLower(name), "delta."):
			return fault.Configf("--set-property: Delta has no property %s that silt knows of; check its spelling, or start a name of your own with another word", name)
		}
		config[name], named = p.Value, append(named, name)
	}
	for name, has := range map[string]int32{property.MinReaderVersion: c.snap.Protocol().MinReaderVersion, property.MinWriterVersion: c.snap.Protocol().MinWriterVersion} {
		if slices.Contains(named, name) && property.Int(config, name, int64(has)) < int64(has) {
			return fault.Configf("--set-property: %s is %d, and a protocol cannot be lowered", name, has)
		}
	}
	_, err := property.Normalize(config)
	return err
}

func (c *Change) setConstraints() error {
	config := c.Meta.Configuration
	for _, name := range c.DropConstraints {
		if !remove(config, property.ConstraintPrefix+name) {
			return fault.Configf("--drop-constraint: the table has no constraint %q", name)
		}
	}
	for _, p := range c.AddConstraints {
		// Spark keeps these names in lower case.
		key := property.ConstraintPrefix + strings.ToLower(p.Name)
		if p.Name == "" {
			return fault.Configf("--add-constraint: a constraint needs a name")
		}
		if config[key] != p.Value && remove(config, key) {
			return fault.Configf("--add-constraint: the table has another constraint %q; add --drop-constraint %s to replace it", p.Name, p.Name)
		}
		config[key] = p.Value
	}
	for key, text := range c.newConstraints() {
		parsed, err := expr.Parse(text)
		if err == nil {
			_, err = parsed.BindCondition(c.Meta.Schema)
		}
		if err != nil {
			return fmt.Errorf("the constraint %s: %w", strings.TrimPrefix(key, property.ConstraintPrefix), err)
		}
	}
	if len(c.touched)+len(c.names) == 0 {
		return nil
	}
	if err := tablewrite.CheckRules(c.Meta); err != nil {
		return fault.Configf("after this change, %v; add --drop-constraint for a constraint, or --drop-column for a generated column", err)
	}
	return nil
}

// newConstraints returns the properties of those that the rows have not been checked against.
func (c *Change) newConstraints() map[string]string {
	added := maps.Clone(c.Meta.Configuration)
	maps.DeleteFunc(added, func(key, text string) bool {
		was, had := c.old.Configuration[key]
		return !strings.HasPrefix(key, property.ConstraintPrefix) || had && was == text
	})
	return added
}
