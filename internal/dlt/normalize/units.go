package normalize

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/duration"
)

// settleUnits decides what the durations of a column count: what the table has recorded, or else the finest unit so far.
func (n *Normalizer) settleUnits(c *column, own duration.Units) {
	for path, unit := range own {
		have, known := c.units[path]
		stored := duration.Within(c.stored, path)
		switch {
		case stored && !known:
			n.warn("the column %q does not record the unit of its durations, so these were stored as counts of %s, whatever its older rows count; "+
				"load everything again with --refresh to give it one unit", strings.TrimSuffix(c.name+"."+path, "."), unit)
		case !known, !stored && unit > have && n.opts.Existing != nil && (c.hint.Type == nil || c.hint.Type.ID() == arrow.INT64):
			c.units = c.units.With(path, unit)
		}
	}
}

// inUnits counts the durations of a in the units of its column.
func inUnits(a arrow.Array, units duration.Units, misfit func(row int, problem error)) (arrow.Array, error) {
	own := duration.Of(a.DataType())
	if duration.Agree(own, units) {
		return a, nil
	}
	plain, err := cast.DeltaType(a.DataType())
	if err == nil {
		a, err = cast.Array(a, plain)
	}
	if err != nil {
		return nil, err
	}
	return duration.Convert(a, own, units, misfit)
}
