package altering

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/txlog"
)

const liquidDomain = "delta.clustering"

// liquid is the configuration of that domain: paths of physical names.
type liquid struct {
	Columns [][]string `json:"clusteringColumns"`
	Domain  string     `json:"domainName,omitempty"`
}

// setClustering also has the properties that list columns follow their renames and drops.
func (c *Change) setClustering() error {
	config := c.Meta.Configuration
	if list, ok := config[property.StatsColumns]; ok && list == c.old.Configuration[property.StatsColumns] && len(c.names)+len(c.touched) > 0 {
		var kept []string
		for _, name := range tablewrite.SplitColumns(list) {
			if path := c.follow(strings.ReplaceAll(name, "`", ""), false); path != nil {
				kept = append(kept, "`"+strings.Join(path, "`.`")+"`")
			}
		}
		config[property.StatsColumns] = strings.Join(kept, ",")
	}
	if text, ok := c.snap.Domains()[liquidDomain]; ok {
		if err := c.setLiquid(text); err != nil {
			return err
		}
	}
	config = c.Meta.Configuration
	var before, names []string
	_ = json.Unmarshal([]byte(config[property.ClusterBy]), &before) // What cannot be read is none.
	for _, name := range before {
		if path := c.follow(name, false); path != nil {
			names = append(names, path.String())
		}
	}
	if c.ClusterBy != nil {
		paths, err := c.clusterPaths()
		if names = nil; err != nil {
			return err
		}
		for _, path := range paths {
			names = append(names, path.String())
		}
		if _, isLiquid := c.snap.Domains()[liquidDomain]; isLiquid {
			names = nil
		}
	}
	if len(names) > 0 {
		config[property.ClusterBy] = plan.JSONList(names)
	} else if before != nil {
		delete(config, property.ClusterBy)
	}
	return nil
}

func (c *Change) clusterPaths() (paths []columns.Path, err error) {
	for _, name := range c.ClusterBy {
		path, t, found := columns.FindPath(c.Meta.Schema, name)
		switch _, nested := t.(arrow.NestedType); {
		case !found:
			return nil, fault.Configf("--cluster-by: the table has no column %q", name)
		case nested || slices.Contains(c.Meta.PartitionColumns, path[0]):
			return nil, fault.Configf("--cluster-by: %s is nested or a partition column, and has no statistics to skip files by", name)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// setLiquid serves a table with liquid clustering, which other engines go by.
func (c *Change) setLiquid(text string) error {
	var before liquid
	if err := json.Unmarshal([]byte(text), &before); err != nil {
		return fault.Dataf("the table's %s domain is damaged: %v", liquidDomain, err)
	}
	if len(c.PartitionBy) > 0 {
		return fault.Configf("--partition: a table with liquid clustering cannot have partitions; use --cluster-by")
	}
	paths, err := c.clusterPaths()
	if err != nil {
		return err
	}
	for _, physical := range before.Columns {
		if c.ClusterBy != nil {
			break
		}
		path := c.follow(strings.Join(physical, "."), true)
		if path == nil {
			return fault.Configf("--drop-column: the table is clustered by that column; add --cluster-by with the ones that stay")
		}
		paths = append(paths, path)
	}
	// New fields need their physical names first.
	if c.Meta, err = txlog.PrepareMetadata(c.Meta); err != nil {
		return err
	}
	after := liquid{[][]string{}, before.Domain}
	for _, path := range paths {
		physical, fields := []string{}, c.Meta.Schema.Fields()
		for _, name := range path {
			f := fields[indexOf(fields, name)]
			physical, fields = append(physical, deltaschema.PhysicalName(f, mapped(c.Meta))), deltaschema.Children(f.Type)
		}
		after.Columns = append(after.Columns, physical)
	}
	if !slices.EqualFunc(before.Columns, after.Columns, slices.Equal) {
		config, _ := json.Marshal(after) // Strings always marshal.
		c.domains = map[string]string{liquidDomain: string(config)}
	}
	return nil
}

// follow returns the new path of a column or a field that the old table has, by its logical or its physical name. It is nil if that is dropped.
func (c *Change) follow(name string, physical bool) (path columns.Path) {
	old := c.old.Schema
	if physical {
		old = scan.PhysicalSchema(c.old)
	}
	oldPath, _, found := columns.FindPath(old, name)
	if !found {
		return nil
	}
	named, before, after := old.Fields(), c.old.Schema.Fields(), c.read.Schema.Fields()
	for _, part := range oldPath {
		at := indexOf(named, part)
		stored := deltaschema.PhysicalName(before[at], mapped(c.old))
		i := slices.IndexFunc(after, func(f arrow.Field) bool { return deltaschema.PhysicalName(f, true) == stored })
		if i < 0 {
			return nil
		}
		path = append(path, after[i].Name)
		named, before, after = deltaschema.Children(named[at].Type), deltaschema.Children(before[at].Type), deltaschema.Children(after[i].Type)
	}
	if _, _, found := columns.FindPath(c.Meta.Schema, path.String()); !found {
		return nil
	}
	return path
}
