package normalize

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/naming"
)

// shapedBatch is what shaping has done to a typed batch.
type shapedBatch struct {
	// source is the batch as it came, and rows has its row for each that is left, or is nil if all are.
	source arrow.RecordBatch
	rows   []int32
	// added names the columns that formulas have made.
	added []string
}

// typedColumn is a column of a batch that is being shaped.
type typedColumn struct {
	arrow.Field
	values arrow.Array
	at     spot
	added  bool
}

func (c typedColumn) isJSON() bool { return c.Metadata.FindKey(JSONText) >= 0 }

// batch shapes b.rows.
func (s *shaper) batch(b *typedBatch) error {
	rows := int(b.rows.NumRows())
	b.shaped = &shapedBatch{source: b.rows}
	all := s.renameFields(b.rows)
	s.sawColumns.CompareAndSwap(false, len(all) > 0)
	if s.Source == Pieces && b.input != nil && b.before == 0 && rows > 0 {
		s.checkPiece(b.name, columnNames(b.rows))
	}
	formulas := s.formulas()
	results, failures := make([]arrow.Array, len(formulas)), make([]Problems, len(formulas))
	for i, f := range formulas {
		var err error
		if results[i], failures[i], err = s.evalTyped(f, all, rows); err != nil {
			return fmt.Errorf("%s: %w", f.setting(), err)
		}
	}
	all, err := s.replaceFields(all, results)
	if err != nil {
		return err
	}
	if s.Source == OneTable || s.Source == OneOfMany {
		if err := s.checkNames(); err != nil {
			return err
		}
	}
	failed := Problems{}
	for i := range s.Added {
		for row, problem := range failures[i] {
			failed[row] = problem
		}
	}
	for row, list := range b.misfits {
		// The filter has seen a null in the value's place, and so has decided nothing.
		if failed[row] = list[0].Problem; s.Filter != nil {
			failures[len(s.Added)][row] = failed[row]
		}
	}
	if s.Filter != nil {
		all, b.shaped.rows = s.filterTyped(all, results[len(s.Added)], failures[len(s.Added)], failed)
	}
	fields, arrays := make([]arrow.Field, len(all)), make([]arrow.Array, len(all))
	for i, c := range all {
		fields[i], arrays[i] = c.Field, c.values
		if fields[i].Type = c.values.DataType(); c.added {
			b.shaped.added = append(b.shaped.added, c.Name)
		}
	}
	if b.rows = array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows)); b.shaped.rows != nil {
		b.rows = columns.Select(b.rows, b.shaped.rows)
	}
	for _, row := range failed.rows() {
		if !s.opts.Reject {
			return fmt.Errorf("row %d: %w", b.before+int64(row)+1, failed[row])
		}
		at := int(row)
		if b.shaped.rows != nil {
			at, _ = slices.BinarySearch(b.shaped.rows, row)
		}
		b.reject(at, failed[row])
	}
	return nil
}

func columnNames(b arrow.RecordBatch) []string {
	names := make([]string, b.NumCols())
	for i := range names {
		names[i] = b.ColumnName(i)
	}
	return names
}

func (s *shaper) renameFields(b arrow.RecordBatch) []typedColumn {
	names := columnNames(b)
	all := make([]typedColumn, len(names))
	for i, f := range b.Schema().Fields() {
		f.Name = s.Renamed(f.Name, names)
		all[i] = typedColumn{Field: f, values: b.Column(i), at: spotOf(f.Name)}
		for _, r := range s.Renames {
			s.renamed[r.From.Text] = s.renamed[r.From.Text] || f.Name == r.To && r.From.loosely(spotOf(names[i]))
		}
	}
	return all
}

// meantBy returns a test for the columns that a name means: those of its very spelling, if there are any.
func meantBy(name Name, all []typedColumn) func(typedColumn) bool {
	exactly := func(c typedColumn) bool { return name.exactly(c.at) }
	if slices.ContainsFunc(all, exactly) {
		return exactly
	}
	return func(c typedColumn) bool { return name.loosely(c.at) }
}

func (s *shaper) evalTyped(f *Formula, all []typedColumn, rows int) (arrow.Array, Problems, error) {
	types, inputs := make([]arrow.DataType, len(f.inputs)), make([]arrow.Array, len(f.inputs))
	for i, name := range f.inputs {
		a := typedInput(name, all)
		if s.found[name.Text] = s.found[name.Text] || a != nil; a == nil || a.DataType().ID() == arrow.NULL {
			types[i], inputs[i] = arrow.Null, array.NewNull(rows)
			continue
		}
		var err error
		if types[i], err = cast.DeltaType(a.DataType()); err == nil {
			inputs[i], err = cast.Array(a, types[i])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("column %q: %w", name.Text, err)
		}
	}
	bound, err := s.bind(f, types, false)
	if err != nil {
		return nil, nil, err
	}
	failed := Problems{}
	out, err := bound.Eval(rows, inputs, func(row int, problem error) { s.noteFailure(failed, int32(row), f, problem) })
	return out, failed, err
}

// typedInput finds a column, or a field of a struct. It returns nil if there is none.
func typedInput(name Name, all []typedColumn) arrow.Array {
	if i := slices.IndexFunc(all, meantBy(name, all)); i >= 0 {
		return all[i].values
	}
	for _, c := range all {
		parent, isStruct := c.values.(*array.Struct)
		rest, inside := name.below(c.at)
		if inside && holdsText(c.values.DataType()) {
			if a, found := textAtKey(c.values, rest); found || c.isJSON() {
				return a
			}
		}
		if inside && columns.IsVariant(c.values.DataType()) {
			a, _ := textAtKey(c.values, rest)
			return a
		}
		if !isStruct || !inside {
			continue
		}
		var fields []typedColumn
		for i, f := range parent.DataType().(*arrow.StructType).Fields() {
			fields = append(fields, typedColumn{values: parent.Field(i), at: spotOf(f.Name)})
		}
		if a := typedInput(NewName(rest), fields); a != nil {
			return onlyWhere(a, parent.IsValid)
		}
	}
	return nil
}

// onlyWhere makes the other rows null.
func onlyWhere(a arrow.Array, keep func(row int) bool) arrow.Array {
	rows := columns.Sequence(a.Len())
	for row := range rows {
		if !keep(row) {
			rows[row] = -1
		}
	}
	return columns.Take(a, rows)
}

// replaceFields puts the results of the formulas in, and takes out what is masked or excluded.
func (s *shaper) replaceFields(all []typedColumn, results []arrow.Array) ([]typedColumn, error) {
	for _, name := range slices.Backward(s.Excluded) {
		if err := checkOutsideMaps("exclude_columns", name, all); err != nil {
			return nil, err
		}
		var at int
		if all, at = takeOut(all, name, meantBy(name, all)); at >= 0 {
			s.found[name.Text] = true
		}
	}
	for i, f := range s.Added {
		if err := checkOutsideMaps(f.setting(), f.Name, all); err != nil {
			return nil, err
		}
		var at int
		if all, at = takeOut(all, f.Name, func(c typedColumn) bool { return f.Name.loosely(c.at) }); at >= 0 {
			if err := s.noteMask(f); err != nil {
				return nil, err
			}
		} else if at = len(all); f.ReadsItself() && s.Source == OneOfMany {
			continue
		}
		if s.keeps(f) {
			made := typedColumn{Field: arrow.Field{Name: f.column(), Nullable: true}, values: results[i], at: spotOf(f.column()), added: true}
			all = slices.Insert(all, at, made)
		}
	}
	for _, c := range all {
		if !c.added {
			s.stored[c.Name] = true
		}
	}
	return all, nil
}

// takeOut removes all of the source that a name covers. It returns where the first of that was, or -1.
func takeOut(all []typedColumn, name Name, meant func(typedColumn) bool) (left []typedColumn, first int) {
	first = -1
	for _, c := range all {
		found := !c.added && (meant(c) || name.above(c.at))
		keep := !found
		if rest, inside := name.below(c.at); keep && inside {
			var data arrow.ArrayData
			if data, found = withoutField(c.values.Data(), rest); found && data != nil {
				c.values = array.MakeFromData(data)
			}
			// Any row of JSON may lack a key.
			keep, found = data != nil, found || c.isJSON()
		}
		if keep {
			left = append(left, c)
		}
		if found && first < 0 {
			first = len(left)
		}
	}
	return left, first
}

// checkOutsideMaps refuses a name that leads into a map or a variant, whose entries would stay.
func checkOutsideMaps(setting string, name Name, all []typedColumn) error {
	var entersMap func(t arrow.DataType, path string) bool
	entersMap = func(t arrow.DataType, path string) bool {
		switch t := t.(type) {
		case *arrow.MapType:
			return true
		case arrow.ListLikeType:
			return entersMap(t.Elem(), path)
		case arrow.ExtensionType:
			return extensions.IsVariantExtensionName(t.ExtensionName())
		case *arrow.StructType:
			return columns.IsVariant(t) || slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool {
				rest, inside := strings.CutPrefix(path, naming.Normalize(f.Name)+naming.Separator)
				return inside && entersMap(f.Type, rest)
			})
		}
		return false
	}
	for _, c := range all {
		if rest, inside := name.below(c.at); inside && entersMap(c.values.DataType(), rest) {
			return fault.Configf("%s: %q lies in a map or a variant, of which no part can be taken out; exclude or mask the whole of it, "+
				"and give what you keep of it names of its own in add_columns", setting, name.Text)
		}
	}
	return nil
}

// withoutField removes a field from structs, which may lie in lists, and a key from JSON text. It returns nil if nothing is left of d.
func withoutField(d arrow.ArrayData, path string) (_ arrow.ArrayData, found bool) {
	var children []arrow.ArrayData
	var typ arrow.DataType
	if holdsText(d.DataType()) {
		if left, cut := textWithoutKey(array.MakeFromData(d), path); cut {
			return left.Data(), true
		}
	}
	switch t := d.DataType().(type) {
	case *arrow.StructType:
		var fields []arrow.Field
		for i, f := range t.Fields() {
			child, name := d.Children()[i], naming.Normalize(f.Name)
			if rest, inside := strings.CutPrefix(path, name+naming.Separator); inside {
				var below bool
				child, below = withoutField(child, rest)
				found = found || below
			} else if name == path {
				child, found = nil, true
			}
			if child != nil {
				f.Type = child.DataType()
				fields, children = append(fields, f), append(children, child)
			}
		}
		typ = arrow.StructOf(fields...)
	case *arrow.ListType, *arrow.LargeListType:
		var items arrow.ArrayData
		if items, found = withoutField(d.Children()[0], path); items == nil {
			return nil, true
		}
		if children, typ = append(children, items), arrow.ListOf(items.DataType()); t.ID() == arrow.LARGE_LIST {
			typ = arrow.LargeListOf(items.DataType())
		}
	}
	if !found {
		return d, false
	} else if children == nil {
		return nil, true
	}
	return array.NewData(typ, d.Len(), d.Buffers(), children, d.NullN(), d.Offset()), true
}

// filterTyped returns the rows that stay, and brings failed up to date.
func (s *shaper) filterTyped(all []typedColumn, passes arrow.Array, undecided, failed Problems) ([]typedColumn, []int32) {
	var keys []arrow.Array
	for _, c := range all {
		if s.isKey(c.Name) {
			keys = append(keys, c.values)
		}
	}
	marker := slices.IndexFunc(all, func(c typedColumn) bool { return s.marksDeletes(c.Name) })
	kept, leaves := []int32{}, make([]bool, passes.Len())
	for row := range passes.Len() {
		switch {
		case columns.Marked(passes, row) || marker >= 0 && columns.Marked(all[marker].values, row):
		case s.Log && lacksValues(all, row):
		case undecided[int32(row)] != nil:
			failed[int32(row)] = undecided[int32(row)]
		default:
			delete(failed, int32(row))
			s.filtered++
			hasKey := len(keys) == len(s.opts.Keys) && !slices.ContainsFunc(keys, func(a arrow.Array) bool { return a.IsNull(row) })
			if leaves[row] = s.FilterDeletes && hasKey; !leaves[row] {
				continue
			}
		}
		kept = append(kept, int32(row))
	}
	if !slices.Contains(leaves, true) {
		return all, kept
	}
	marks := cast.NewBuilder(boolType, len(leaves), 0)
	for row, leaving := range leaves {
		marks.Append(cast.BoolValue(leaving || marker >= 0 && columns.Marked(all[marker].values, row)))
	}
	for i, c := range all {
		if !s.isKey(c.Name) {
			all[i].values = onlyWhere(c.values, func(row int) bool { return !leaves[row] })
		}
	}
	if marker < 0 {
		marker, all = len(all), append(all, typedColumn{Field: arrow.Field{Name: s.opts.HardDelete, Nullable: true}})
	}
	all[marker].values = marks.Array()
	return all, kept
}
