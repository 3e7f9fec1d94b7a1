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

// eachColumn visits the columns that a task has written or given a type.
func (s schemas) eachColumn(r *Result, visit func(columnID, arrow.Field)) error {
	each := func(table, text string) error {
		fields, err := s.fields(text)
		for _, f := range fields {
			visit(columnID{table, strings.ToLower(f.Name)}, f)
		}
		return err
	}
	for _, share := range r.Staged.Tables {
		if err := each(share.Name, share.Schema); err != nil {
			return err
		}
	}
	// A type may come from a row that the cursor then dropped.
	for _, types := range []Types{r.Staged.Chosen, r.Types} {
		for table, text := range types {
			if err := each(table, text); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameColumn(a, b arrow.Field) bool {
	headerA, _ := deltaschema.Meta(a, deltaschema.Header)
	headerB, _ := deltaschema.Meta(b, deltaschema.Header)
	datesA, _ := deltaschema.Meta(a, deltaschema.Dates)
	datesB, _ := deltaschema.Meta(b, deltaschema.Dates)
	agree := func(x, y string) bool { return x == y || x == "" || y == "" }
	return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) && agree(headerA, headerB) && agree(datesA, datesB)
}

// Disputes returns the tasks whose rows differ from what one long read would have made of them, ready to be
// staged again, and the reason. A column has its type in the table, or else that of the first task to meet it.
func (rs *Results) Disputes(existing func(table string) (*arrow.Schema, error)) (again []*Task, reason string, err error) {
	parsed := schemas{}
	first, disputed := map[columnID]arrow.Field{}, map[columnID]arrow.Field{}
	for _, r := range rs.All {
		err := parsed.eachColumn(r, func(id columnID, f arrow.Field) {
			if winner, met := first[id]; !met {
				first[id] = f
			} else if !sameColumn(winner, f) {
				disputed[id] = winner
			}
		})
		if err != nil {
			return nil, "", err
		}
	}
	var reasons []string
	for id, winner := range disputed {
		schema, err := existing(id.table)
		if err != nil {
			return nil, "", err
		}
		if schema != nil && columns.Index(schema, winner.Name) >= 0 {
			winner = schema.Field(columns.Index(schema, winner.Name))
		}
		disputed[id] = arrow.Field{Name: winner.Name, Type: winner.Type, Nullable: true, Metadata: deltaschema.HowRead(winner)}
		reasons = append(reasons, fmt.Sprintf("%s.%s is %s", id.table, winner.Name, cast.TypeName(winner.Type)))
	}
	var numbers []int
	ties := cursor.Tally{}
	for _, r := range rs.All {
		task, pins := r.Task, map[columnID]arrow.Field{}
		if len(disputed) > 0 {
			_ = parsed.eachColumn(r, func(id columnID, f arrow.Field) { // It has parsed once.
				if winner, ok := disputed[id]; ok && !sameColumn(winner, f) {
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
		task.Round++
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
