package altering

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/journal"
)

// checkLoads refuses a change after which the next load would take old rows for new ones, or new ones for old.
func (c *Change) checkLoads() error {
	for _, key := range c.Keys {
		if c.newName(key) == "" {
			return fault.Configf("--drop-column %s: the table is merged by that key, and without it the next merge would add every row again; "+
				"merge by another key first, or load with --refresh", key)
		}
		if !strings.EqualFold(c.newName(key), key) && columns.Index(c.Meta.Schema, key) >= 0 {
			return fault.Configf("the table is merged by %s, and the next merge would match rows by the other column that takes this name; "+
				"rename the key alone, and merge by its new name before the old one is used again", key)
		}
	}
	for _, at := range c.cursors {
		old, name, found := c.cursorColumn(at)
		if !found {
			continue
		}
		if name == "" {
			return fault.Configf("--drop-column %s: a cursor is on that column, and needs it to tell the rows that it has loaded; "+
				"load with --refresh and another incremental_key first", old.Name)
		}
		if at.Column != name && deltaschema.Current(c.Meta.Schema, at.Column) != name && !strings.EqualFold(at.Column, name) {
			return fault.Configf("a cursor is on %s, and would pass to the other column that takes this name; "+
				"rename it alone, and run a load with the new name as incremental_key before the old one is used again", at.Column)
		}
		t := c.Meta.Schema.Field(columns.Index(c.Meta.Schema, name)).Type
		if _, err := cursor.Parse(at.Last, t); slices.Contains(c.retyped, name) && (err != nil || !ordersAlike(old.Type, t)) {
			return cursorError(old.Name, at, t)
		}
	}
	return nil
}

func (c *Change) cursorColumn(at journal.Cursor) (old arrow.Field, name string, found bool) {
	i := deltaschema.Locate(c.old.Schema, at.Column)
	if i < 0 {
		return old, "", false
	}
	return c.old.Schema.Field(i), c.newName(c.old.Schema.Field(i).Name), true
}

func cursorError(column string, at journal.Cursor, t arrow.DataType) error {
	return fault.Configf("--change-type %s: a cursor on that column stands at %q, and as %s its values fall in another order, so the next load "+
		"would skip rows or repeat them; load with --refresh and the type in type_hints", column, at.Last, deltaschema.TypeName(t))
}

// ordersAlike allows text to become a number or a time, which only its values can justify.
func ordersAlike(from, to arrow.DataType) bool {
	isNumber := func(t arrow.DataType) bool {
		return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || t.ID() == arrow.DECIMAL128
	}
	isTime := func(t arrow.DataType) bool { return t.ID() == arrow.DATE32 || t.ID() == arrow.TIMESTAMP }
	text := from.ID() == arrow.STRING
	return isNumber(to) && (text || isNumber(from)) || isTime(to) && (text || isTime(from))
}

// checkValues is checkLoads for the values of a column that gets another type.
func (c *Change) checkValues(name string, before, after arrow.Array) error {
	if before.DataType().ID() != arrow.STRING {
		return nil
	}
	text := before.(*array.String)
	if slices.ContainsFunc(c.Keys, func(key string) bool { return c.newName(key) == name }) {
		// Only if each key has one spelling can no two become the same.
		if err := checkSpelling(text, after); err != nil {
			return err
		}
	}
	for _, at := range c.cursors {
		if _, own, _ := c.cursorColumn(at); own != name {
			continue
		}
		last, err := cursor.Parse(at.Last, after.DataType())
		if err != nil {
			return err
		}
		limit, key := columns.AppendKey(nil, last, 0), []byte(nil)
		for row := range text.Len() {
			if key = columns.AppendKey(key[:0], after, row); text.IsValid(row) && text.Value(row) <= at.Last && bytes.Compare(key, limit) > 0 {
				return cursorError(name, at, after.DataType())
			}
		}
	}
	return nil
}

func checkSpelling(text *array.String, after arrow.Array) error {
	back, err := cast.Array(after, text.DataType())
	if err != nil {
		return err
	}
	for row := range text.Len() {
		if spelt := back.(*array.String).Value(row); text.IsValid(row) && spelt != text.Value(row) {
			return fault.Schemaf("the key %q would become %s, which another row may have too; give it that spelling with silt update first", text.Value(row), spelt)
		}
	}
	return nil
}
