package tablewrite

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/txlog"
)

// rules are the checks and computed columns of one version of a table's metadata.
type rules struct {
	schema              *arrow.Schema
	checks              []check
	defaults, generated []computed
	// read names the columns that their expressions use.
	read []string
}

type check struct {
	name, text string
	columns    []string
	test       *expr.Bound
}

// CheckRules refuses, by name, an expression in m that silt cannot evaluate.
func CheckRules(m txlog.Metadata) error {
	_, err := compile(m)
	return err
}

// RuleColumns names the columns that the constraints and the generated columns of m read.
func RuleColumns(m txlog.Metadata) ([]string, error) {
	r, err := compile(m)
	if err != nil {
		return nil, err
	}
	return r.read, nil
}

func compile(m txlog.Metadata) (*rules, error) {
	r := &rules{schema: m.Schema}
	for _, key := range slices.Sorted(maps.Keys(m.Configuration)) {
		if name, ok := strings.CutPrefix(key, property.ConstraintPrefix); ok {
			if err := r.addCheck(fmt.Sprintf("CHECK constraint %q", name), m.Configuration[key]); err != nil {
				return nil, err
			}
		}
	}
	if err := r.addInvariants(m.Schema.Fields()); err != nil {
		return nil, err
	}
	for _, f := range m.Schema.Fields() {
		if err := r.addComputed(f); err != nil {
			return nil, err
		}
	}
	return r, nil
}

var quotedToken = regexp.MustCompile("'(?:\\\\.|[^'\\\\])*'|`[^`]*`|\\.?\"(?:\"\"|[^\"])*\"")

// plainName matches the names that delta-rs leaves without quotes.
var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// backtickColumns reads "Status" as a column if the table has one of exactly that name. delta-rs stores a name with capitals so,
// and to Spark it would be a text.
func (r *rules) backtickColumns(text string) string {
	return quotedToken.ReplaceAllStringFunc(text, func(token string) string {
		quoted, isField := strings.CutPrefix(token, ".")
		name := strings.ReplaceAll(quoted[1:len(quoted)-1], `""`, `"`)
		if quoted[0] != '"' || !isField && (!r.schema.HasField(name) || plainName.MatchString(name)) {
			return token
		}
		return token[:len(token)-len(quoted)] + "`" + strings.ReplaceAll(name, "`", "``") + "`"
	})
}

func (r *rules) bind(what, text string) (*expr.Expr, *expr.Bound, error) {
	parsed, err := expr.Parse(r.backtickColumns(text))
	var bound *expr.Bound
	if err == nil {
		bound, err = parsed.Bind(r.schema)
	}
	if err != nil {
		// The table's own expression is no mistake of the user's, whatever kind the cause has.
		return nil, nil, fault.Unsupportedf("silt cannot honour the %s (%s): %v", what, text, err)
	}
	r.read = append(r.read, parsed.Columns()...)
	return parsed, bound, nil
}

func (r *rules) addCheck(name, text string) error {
	parsed, bound, err := r.bind(name, text)
	if err != nil {
		return err
	}
	if bound.Type().ID() != arrow.BOOL {
		return fault.Unsupportedf("the %s (%s) is not a condition", name, text)
	}
	r.checks = append(r.checks, check{name, text, parsed.Columns(), bound})
	return nil
}

func (r *rules) addInvariants(fields []arrow.Field) error {
	for _, f := range fields {
		if text, ok := deltaschema.Meta(f, "delta.invariants"); ok {
			var invariant struct {
				Expression struct{ Expression string }
			}
			if err := json.Unmarshal([]byte(text), &invariant); err != nil {
				return fault.Unsupportedf("silt cannot read the invariant of column %q: %w", f.Name, err)
			}
			if err := r.addCheck(fmt.Sprintf("invariant of column %q", f.Name), invariant.Expression.Expression); err != nil {
				return err
			}
		}
		if nested, ok := f.Type.(arrow.NestedType); ok {
			if err := r.addInvariants(nested.Fields()); err != nil {
				return err
			}
		}
	}
	return nil
}

// verify checks a batch that has exactly the table's columns. It goes on after a row for which fail returns nil.
func (r *rules) verify(b arrow.RecordBatch, fail func(row int, problem error) error) error {
	for i, col := range b.Columns() {
		f := r.schema.Field(i)
		for row := 0; !f.Nullable && col.NullN() > 0 && row < col.Len(); row++ {
			if col.IsValid(row) {
				continue
			}
			if err := fail(row, nullError{notNull(f.Name), f.Name}); err != nil {
				return err
			}
		}
		if err := verifyField(f.Name, f, col, col.IsValid); err != nil {
			return err
		}
	}
	for _, c := range r.checks {
		result, err := c.test.Eval(b)
		if err != nil {
			return fault.Schemaf("%s (%s): %v", c.name, c.text, err)
		}
		passed := result.(*array.Boolean)
		for row := range passed.Len() {
			// Unlike SQL's, Delta's constraints also fail on null.
			if passed.IsValid(row) && passed.Value(row) {
				continue
			}
			if err := fail(row, fault.Schemaf("the %s (%s) fails for a row with %s", c.name, c.text, describe(b, c.columns, row))); err != nil {
				return err
			}
		}
	}
	return nil
}

// nullError is notNull for a column at the top.
type nullError struct {
	error
	column string
}

func (e nullError) Unwrap() error { return e.error }

func notNull(column string) error {
	return fault.Schemaf("column %q is NOT NULL, and a row has no value for it", column)
}

// verifyField checks nulls and text lengths in the rows for which the enclosing value is present.
func verifyField(path string, f arrow.Field, a arrow.Array, present func(row int) bool) error {
	for row := 0; !f.Nullable && a.NullN() > 0 && row < a.Len(); row++ {
		if a.IsNull(row) && present(row) {
			return notNull(path)
		}
	}
	switch a := a.(type) {
	case *array.String:
		declared, _ := deltaschema.Meta(f, "__CHAR_VARCHAR_TYPE_STRING")
		if declared == "" {
			break
		}
		var limit int
		if _, err := fmt.Sscanf(strings.TrimPrefix(declared, "var"), "char(%d)", &limit); err != nil {
			break
		}
		for row := range a.Len() {
			if a.IsValid(row) && present(row) && utf8.RuneCountInString(a.Value(row)) > limit {
				return fault.Schemaf("column %q is %s, and %q is longer", path, declared, a.Value(row))
			}
		}
	case *array.Struct:
		for i, inner := range a.DataType().(*arrow.StructType).Fields() {
			err := verifyField(path+"."+inner.Name, inner, a.Field(i), func(row int) bool { return a.IsValid(row) && present(row) })
			if err != nil {
				return err
			}
		}
	case array.ListLike:
		used := make([]bool, a.ListValues().Len())
		for row := range a.Len() {
			for from, to := a.ValueOffsets(row); from < to && a.IsValid(row) && present(row); from++ {
				used[from] = true
			}
		}
		element := a.DataType().(arrow.ListLikeType).ElemField()
		return verifyField(path+"[]", element, a.ListValues(), func(row int) bool { return used[row] })
	}
	return nil
}

func describe(b arrow.RecordBatch, names []string, row int) string {
	var values []string
	for _, name := range names {
		if col := columns.Named(b, name); col != nil {
			values = append(values, name+" = "+col.ValueStr(row))
		}
	}
	return strings.Join(values, ", ")
}
