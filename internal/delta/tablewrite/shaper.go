package tablewrite

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// Shaper turns a load's rows into the table's, and grows the table's metadata as they need.
type Shaper struct {
	meta       txlog.Metadata
	fresh      bool
	variants   bool
	transforms []partition.Spec
	rules      *rules
	identities []*identity
	lastSeen   *arrow.Schema
	// EmptyPartitionValues counts empty strings in partition columns, which read back as null.
	EmptyPartitionValues int64
}

// NewShaper starts from m, whose schema is fresh if the table has no rows of an earlier load.
// Each transform's column is added when its source appears.
func NewShaper(m txlog.Metadata, fresh, variants bool, transforms []partition.Spec) (*Shaper, error) {
	s := &Shaper{meta: m, fresh: fresh, variants: variants, transforms: transforms}
	for _, name := range IdentityColumns(m.Schema) {
		id, err := newIdentity(m.Schema.Field(columns.Index(m.Schema, name)))
		if err != nil {
			return nil, err
		}
		s.identities = append(s.identities, id)
	}
	return s, nil
}

// Metadata is the table's metadata after the rows seen so far.
func (s *Shaper) Metadata() txlog.Metadata {
	m := s.meta
	for _, id := range s.identities {
		m.Schema = id.mark(m.Schema)
	}
	return m
}

// SkipIdentities leaves the next n values of each identity column to other writers.
func (s *Shaper) SkipIdentities(n int64) {
	for _, id := range s.identities {
		id.next.Add(id.next, new(big.Int).Mul(id.step, big.NewInt(n)))
	}
}

// Learn adds the columns of schema that the table lacks.
func (s *Shaper) Learn(schema *arrow.Schema) error {
	if schema == s.lastSeen {
		return nil
	}
	fields := schema.Fields()
	for _, spec := range s.transforms {
		if i := columns.Index(schema, spec.Source()); i >= 0 && columns.Index(s.meta.Schema, spec.Column()) < 0 {
			f, err := TransformField(spec, fields[i].Type)
			if err != nil {
				return err
			}
			if given := columns.Index(schema, f.Name); given >= 0 {
				fields[given] = f
			} else {
				fields = append(fields, f)
			}
		}
	}
	m, err := Evolve(s.meta, fields, s.fresh)
	if err != nil {
		return err
	}
	// A column that comes later has no value in the rows before it.
	s.meta, s.lastSeen, s.fresh = m, schema, false
	return nil
}

// CheckPartitions reports a partition column that no row had.
func (s *Shaper) CheckPartitions() error {
	for _, name := range s.meta.PartitionColumns {
		if columns.Index(s.meta.Schema, name) >= 0 {
			continue
		}
		if i := slices.IndexFunc(s.transforms, func(t partition.Spec) bool { return t.Column() == name }); i >= 0 {
			name = s.transforms[i].Source()
		}
		var known []string
		for _, f := range s.meta.Schema.Fields() {
			known = append(known, f.Name)
		}
		return fault.Configf("partition: no row has a value for the column %q; use one of %s, or give its type in type_hints",
			name, strings.Join(known, ", "))
	}
	return nil
}

// Shape returns b with exactly the table's columns, checked against its rules.
// kept, which may be nil, has by name the identity values that updated rows keep.
func (s *Shaper) Shape(b arrow.RecordBatch, kept map[string]arrow.Array) (arrow.RecordBatch, error) {
	return s.shape(b, kept, func(_ int, problem error) error { return problem })
}

// Check tells visit of the rows that fail a constraint or lack a value. Other faults of a row end it with an error.
// It uses up identity values, so its Shaper must not also shape rows.
func (s *Shaper) Check(b arrow.RecordBatch, visit func(row int, problem error)) error {
	_, err := s.shape(b, nil, func(row int, problem error) error {
		visit(row, problem)
		return nil
	})
	return err
}

func (s *Shaper) shape(b arrow.RecordBatch, kept map[string]arrow.Array, fail func(row int, problem error) error) (arrow.RecordBatch, error) {
	if err := s.Learn(b.Schema()); err != nil {
		return nil, err
	}
	b, err := Fit(b, s.meta.Schema, s.variants)
	if err != nil {
		return nil, err
	}
	if err := s.Learn(b.Schema()); err != nil {
		return nil, err
	}
	if s.rules == nil || s.rules.schema != s.meta.Schema {
		if s.rules, err = compile(s.meta); err != nil {
			return nil, err
		}
	}
	for _, id := range s.identities {
		values, err := id.fill(columns.Named(b, id.name), kept[id.name], int(b.NumRows()))
		if err != nil {
			return nil, err
		}
		b = columns.With(b, arrow.Field{Name: id.name}, values)
	}
	given := b.Schema()
	if b, err = s.rules.complete(b); err != nil {
		return nil, err
	}
	for _, name := range s.meta.PartitionColumns {
		if col := columns.Named(b, name); col != nil {
			if nulled, n := columns.EmptyToNull(col); n > 0 {
				s.EmptyPartitionValues += n
				b = columns.With(b, b.Schema().Field(columns.Index(b.Schema(), name)), nulled)
			}
		}
	}
	if b.Schema() != s.meta.Schema {
		b = array.NewRecordBatch(s.meta.Schema, b.Columns(), b.NumRows())
	}
	return b, s.rules.verify(b, func(row int, problem error) error { return fail(row, explainAbsent(problem, given)) })
}

// explainAbsent says what to do if the rows have no such column at all as the one that must not be null.
func explainAbsent(problem error, given *arrow.Schema) error {
	if null, ok := errors.AsType[nullError](problem); ok && columns.Index(given, null.column) < 0 {
		return fmt.Errorf("%w; if the source has lost the column, bring it back, or drop it with %s or a load with --refresh", problem, fault.Command("alter", "TABLE", "--drop-column", null.column))
	}
	return problem
}

// Layout is Metadata without the identity marks. Its schema is the same value until a column is added.
func (s *Shaper) Layout() txlog.Metadata { return s.meta }

// Reshape is Shape for rows of the table itself that were changed: their generated columns are computed anew.
func (s *Shaper) Reshape(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	kept := map[string]arrow.Array{}
	for i, f := range b.Schema().Fields() {
		if isIdentity(f) {
			kept[f.Name] = b.Column(i)
		}
	}
	for _, f := range s.meta.Schema.Fields() {
		if deltaschema.IsComputed(f) {
			b = columns.Without(b, f.Name)
		}
	}
	return s.Shape(b, kept)
}
