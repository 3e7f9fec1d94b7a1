package altering

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// conversion says what becomes of the old rows, and whether they must be checked even if the files stay.
func (c *Change) conversion() (how plan.Rewrite, checks bool, err error) {
	rules, err := c.rulesToCheck()
	if err != nil {
		return how, false, err
	}
	verify, err := tablewrite.Verifier(rules)
	if err != nil {
		return how, false, err
	}
	how = plan.Rewrite{From: c.read, Repartitions: c.repartitions}
	if !c.Rewrites {
		how.From.Schema = only(c.read.Schema, staging.FieldNames(rules.Schema))
	}
	checks = rules.Schema.NumFields()+len(rules.Configuration) > 0
	how.Convert = func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		b, err := c.convert(b)
		if err == nil && checks {
			err = verify(b)
		}
		if err != nil {
			return nil, family.Impossible(fmt.Errorf("%w; nothing was changed", err))
		}
		return b, nil
	}
	return how, checks, nil
}

func only(s *arrow.Schema, names []string) *arrow.Schema {
	return arrow.NewSchema(slices.DeleteFunc(s.Fields(), func(f arrow.Field) bool { return !containsFold(names, f.Name) }), nil)
}

// rulesToCheck returns metadata with the new constraints, or with all rules if one of them reads a column that changes.
func (c *Change) rulesToCheck() (txlog.Metadata, error) {
	if len(c.touched) > 0 {
		read, err := tablewrite.RuleColumns(c.Meta)
		if err != nil || slices.ContainsFunc(read, func(name string) bool { return containsFold(c.touched, name) }) {
			return c.Meta, err
		}
	}
	bare := deltaschema.Rewrite(c.Meta.Schema, func(f arrow.Field) arrow.Field { return arrow.Field{Name: f.Name, Type: f.Type, Nullable: true} })
	rules := txlog.Metadata{Schema: bare, Configuration: c.newConstraints()}
	read, err := tablewrite.RuleColumns(rules)
	rules.Schema = only(bare, read)
	return rules, err
}

func (c *Change) convert(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	for _, name := range c.retyped {
		before := columns.Named(b, name)
		if before == nil {
			continue
		}
		f := c.Meta.Schema.Field(columns.Index(c.Meta.Schema, name))
		after, err := cast.Exactly(before, f.Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w; mend such values with silt update, or choose another type", name, err)
		}
		if err := c.checkValues(name, before, after); err != nil {
			return nil, fmt.Errorf("column %q: %w", name, err)
		}
		b = columns.With(b, f, after)
	}
	if !c.repartitions {
		return b, nil
	}
	for _, name := range c.Meta.PartitionColumns {
		if values := columns.Named(b, name); values != nil {
			if _, empty := columns.EmptyToNull(values); empty > 0 {
				return nil, fault.Schemaf("column %q has an empty value, which in a partition reads back as null; replace it with silt update", name)
			}
		}
	}
	for _, spec := range c.derived {
		values, err := spec.Apply(columns.Named(b, spec.Source()))
		if err != nil {
			return nil, err
		}
		b = columns.With(b, arrow.Field{Name: spec.Column(), Nullable: true}, values)
	}
	return b, nil
}
