package taskfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
)

// columnID names a column of the family.
type columnID struct{ table, folded string }

// schemas parses each text once.
type schemas map[string][]arrow.Field

func (s schemas) fields(text string) ([]arrow.Field, error) {
	if fields, known := s[text]; known || text == "" {
		return fields, nil
	}
	schema, err := deltaschema.Parse(text)
	if err != nil {
		return nil, fault.Dataf("a result has a damaged schema: %v; stage its task again", err)
	}
	s[text] = schema.Fields()
	return s[text], nil
}

// eachColumn visits, once each, the columns that a task has written or given a type.
func (s schemas) eachColumn(r *Result, visit func(columnID, arrow.Field)) error {
	seen := map[columnID]bool{}
	each := func(table, text string, wanted func(arrow.Field) bool) error {
		fields, err := s.fields(text)
		for _, f := range fields {
			if id := (columnID{table, strings.ToLower(f.Name)}); !seen[id] && wanted(f) {
				seen[id] = true
				visit(id, f)
			}
		}
		return err
	}
	// Only these tell which places of a type are still open.
	for table, text := range r.Staged.Chosen {
		if err := each(table, text, normalize.IsDeclared); err != nil {
			return err
		}
	}
	all := func(arrow.Field) bool { return true }
	for _, share := range r.Staged.Tables {
		if err := each(share.Name, share.Schema, all); err != nil {
			return err
		}
	}
	// A type may come from a row that the cursor then dropped.
	for _, types := range []Types{r.Staged.Chosen, r.Types} {
		for table, text := range types {
			if err := each(table, text, all); err != nil {
				return err
			}
		}
	}
	return nil
}

// widest returns the first column with a type that holds the second's too, and with the finer units. ok is false if there is no such type.
func widest(a, b arrow.Field) (_ arrow.Field, ok bool) {
	typ, ok := cast.Wider(a.Type, b.Type)
	// Among values, a fraction is of another kind than an integer.
	if !normalize.IsDeclared(b) && a.Type.ID() != b.Type.ID() && (a.Type.ID() == arrow.INT64 && b.Type.ID() == arrow.FLOAT64 || a.Type.ID() == arrow.FLOAT64 && b.Type.ID() == arrow.INT64) {
		typ, ok = a.Type, false
	}
	a.Type = typ
	return duration.Finest(duration.Recorded(a), duration.Recorded(b)).Record(a), ok
}

// holds reports that the rows which a task has written for b can be read as the column a.
func holds(a, b arrow.Field) bool {
	agree := func(key string) bool {
		x, _ := deltaschema.Meta(a, key)
		y, _ := deltaschema.Meta(b, key)
		return x == y || x == "" || y == ""
	}
	_, ok := widest(a, b)
	return ok && a.Name == b.Name && agree(deltaschema.Header) && agree(deltaschema.Dates) && duration.Agree(duration.Recorded(a), duration.Recorded(b))
}

// columns returns each column as the first task to meet it had it, with the widest type of all. differing has those that some task had otherwise.
func (rs *Results) columns(parsed schemas) (united map[columnID]arrow.Field, differing map[columnID]bool, err error) {
	united, differing = map[columnID]arrow.Field{}, map[columnID]bool{}
	for _, r := range rs.All {
		err := parsed.eachColumn(r, func(id columnID, f arrow.Field) {
			first, met := united[id]
			if united[id] = f; met {
				united[id], _ = widest(first, f)
				differing[id] = differing[id] || !holds(first, f)
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	maps.DeleteFunc(differing, func(_ columnID, differs bool) bool { return !differs })
	return united, differing, nil
}

// Disputes returns the tasks whose rows differ from what one long read would have made of them, ready to be
// staged again, and the reason. A column has its type in the table, or else that of the first task to meet it,
// which the commit widens for the others where it can.
func (rs *Results) Disputes(existing func(table string) (*arrow.Schema, error)) (again []*Task, reason string, err error) {
	parsed := schemas{}
	united, differing, err := rs.columns(parsed)
	if err != nil {
		return nil, "", err
	}
	disputed := map[columnID]arrow.Field{}
	var reasons []string
	for id := range differing {
		winner := united[id]
		schema, err := existing(id.table)
		if err != nil {
			return nil, "", err
		}
		if schema != nil && columns.Index(schema, winner.Name) >= 0 {
			winner = schema.Field(columns.Index(schema, winner.Name))
		}
		disputed[id] = arrow.Field{Name: winner.Name, Type: winner.Type, Nullable: true, Metadata: deltaschema.HowRead(winner)}
		if normalize.IsDeclared(winner) {
			disputed[id] = normalize.Declared(disputed[id])
		}
		reason := fmt.Sprintf("%s.%s is %s", id.table, winner.Name, cast.TypeName(cast.Closed(winner.Type)))
		if unit, ok := deltaschema.Meta(winner, deltaschema.DurationUnit); ok {
			reason += ", counting " + unit
		}
		reasons = append(reasons, reason)
	}
	var numbers []int
	ties := cursor.Tally{}
	for _, r := range rs.All {
		task, pins := r.Task, map[columnID]arrow.Field{}
		if len(disputed) > 0 {
			_ = parsed.eachColumn(r, func(id columnID, f arrow.Field) { // It has parsed once.
				if winner, ok := disputed[id]; ok && !holds(winner, f) {
					pins[id] = winner
				}
			})
		}
		truth := ties.Add(r.Staged.Ties, r.Ties)
		if truth != nil {
			task.Ties = truth
		} else if len(pins) == 0 {
			continue
		}
		if task.Types, err = parsed.with(task.Types, pins); err != nil {
			return nil, "", err
		}
		if task.Round++; task.Part != nil {
			if task.Part, err = rs.disk.Read(r.part, nil); err != nil {
				return nil, "", err
			}
		}
		again, numbers = append(again, &task), append(numbers, task.Number)
	}
	if again == nil {
		return nil, "", nil
	}
	const mostReasons = 10
	slices.Sort(reasons)
	if reason = "tasks have read equal rows that tie with the cursor"; reasons != nil {
		reason = "tasks gave a new column different types, and now " + strings.Join(reasons[:min(len(reasons), mostReasons)], ", ")
	}
	return again, fmt.Sprintf("%s; nothing was changed, so stage %s again as given back, and commit all results", reason, nameTasks(numbers)), nil
}

// with returns types with pins in place of their own.
func (s schemas) with(types Types, pins map[columnID]arrow.Field) (Types, error) {
	all := normalize.Pins{}
	for table, text := range types {
		fields, err := s.fields(text)
		if err != nil {
			return nil, err
		}
		all[table] = joined(nil, fields...)
	}
	for _, id := range slices.SortedFunc(maps.Keys(pins), func(a, b columnID) int { return cmp.Compare(a.folded, b.folded) }) {
		all[id.table] = joined(all[id.table], pins[id])
	}
	return TypesOf(all)
}

// joined returns schema, which may be nil, with fields in place of those of the same names.
func joined(schema *arrow.Schema, fields ...arrow.Field) *arrow.Schema {
	var kept []arrow.Field
	if added := arrow.NewSchema(fields, nil); schema != nil {
		kept = slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool { return columns.Index(added, f.Name) >= 0 })
	}
	return arrow.NewSchema(append(kept, fields...), nil)
}
