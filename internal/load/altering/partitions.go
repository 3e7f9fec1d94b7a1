package altering

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/partition"
)

// choosePartitions sets the partition columns. It returns d without the derived columns that go, or must be derived anew.
func (c *Change) choosePartitions(d draft) (draft, error) {
	specs, err := c.partitionSpecs(d)
	if err != nil {
		return nil, err
	}
	var kept []string
	d = slices.DeleteFunc(d, func(f arrow.Field) bool {
		text, derived := tablewrite.Transform(f)
		stays := slices.ContainsFunc(specs, func(spec partition.Spec) bool {
			return spec.String() == text && !containsFold(c.touched, spec.Source())
		})
		if stays {
			kept = append(kept, text)
		}
		return derived && !stays
	})
	c.Meta.PartitionColumns = nil
	for _, spec := range specs {
		source, own := indexOf(d, spec.Source()), indexOf(d, spec.Column())
		switch isTransform := spec.Column() != spec.Source(); {
		case source < 0:
			return nil, fault.Configf("--partition %s: %w", spec, errNoColumn)
		case isTransform && !slices.Contains(kept, spec.String()) && own >= 0:
			return nil, fault.Configf("--partition %s: the table has a column %s of its own; rename that", spec, spec.Column())
		case own < 0:
			c.derived, c.Meta.PartitionColumns = append(c.derived, spec), append(c.Meta.PartitionColumns, spec.Column())
		default:
			c.Meta.PartitionColumns = append(c.Meta.PartitionColumns, d[own].Name)
		}
	}
	c.repartitions = c.derived != nil || !slices.EqualFunc(c.old.PartitionColumns, c.Meta.PartitionColumns, func(old, name string) bool {
		return c.newName(old) == name && !slices.Contains(c.retyped, name)
	})
	return d, nil
}

// partitionSpecs reads the partitioning that is asked for, or else the table's own under the new names.
func (c *Change) partitionSpecs(d draft) (specs []partition.Spec, err error) {
	for _, text := range c.PartitionBy {
		if at := indexOf(d, strings.Trim(text, "`")); at >= 0 {
			if transform, derived := tablewrite.Transform(d[at]); derived {
				text = transform
			} else {
				specs = append(specs, partition.Identity(d[at].Name))
				continue
			}
		}
		// ParseSpec would put the name in snake case.
		start := strings.LastIndexAny(text, "(,") + 1
		if at := indexOf(d, strings.Trim(text[start:], " )")); at >= 0 && start > 0 {
			text = text[:start] + "`" + d[at].Name + "`)"
		}
		spec, err := partition.ParseSpec(text)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	for _, name := range c.old.PartitionColumns {
		if c.PartitionBy != nil {
			break
		}
		spec := partition.Identity(c.newName(name))
		text, derived := tablewrite.Transform(c.old.Schema.Field(columns.Index(c.old.Schema, name)))
		if derived {
			if spec, err = partition.ParseSpec(text); err != nil {
				return nil, err
			}
		}
		if spec.Source() == "" || derived && c.newName(spec.Source()) != spec.Source() {
			return nil, fault.Configf("the table is partitioned by %s; add --partition with the partitioning that it is to have, or with '' for none", cmp.Or(text, name))
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

func (c *Change) addDerived() error {
	for _, spec := range c.derived {
		f, err := tablewrite.TransformField(spec, c.Meta.Schema.Field(columns.Index(c.Meta.Schema, spec.Source())).Type)
		if err != nil {
			return fault.Configf("%v", err)
		}
		c.Meta.Schema = arrow.NewSchema(append(c.Meta.Schema.Fields(), f), nil)
	}
	return nil
}
