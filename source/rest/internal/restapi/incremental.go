package restapi

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
)

// incremental is how a resource's cursor reaches its requests.
type incremental struct {
	cursor.Options
	path *path
	// initial and end are as the user has spelt them, and nil if they are not set.
	initial, end value
	// openStart leaves out the rows at the start value.
	openStart bool
	order     string
	// convert, unless it is nil, computes what is sent from a value.
	convert *hints.Hints
	// key names the fields by which dlt knew the rows at its cursor.
	key []string
}

// incremental returns dlt's settings for the cursor, in either of their forms.
func (s settings) incremental() config.Section {
	section := s.with("incremental").Sub("incremental")
	params := s.merged("params")
	for _, name := range sortedKeys(params) {
		if table, _ := params[name].(config.Tree); table["type"] == "incremental" {
			if len(section.Keys()) > 0 {
				s.with("params").Fail("params", "%s is a second incremental, and a resource has one cursor", name)
			}
			section = s.defaults.Sub("params", name)
			if s.endpoint.Sub("params").Value(name) != nil {
				section = s.endpoint.Sub("params", name)
			}
			section = section.Under(config.Tree{"start_param": name})
		}
	}
	return section
}

// cursorHints turns dlt's settings into those that every resource has.
func cursorHints(inc, resource config.Section) config.Tree {
	tree := config.Tree{}
	for from, to := range map[string]string{"initial_value": "initial_value", "end_value": "interval_end", "lag": "lag", "on_cursor_value_missing": "on_cursor_value_missing"} {
		if inc.Has(from) {
			tree[to] = inc.String(from)
		}
	}
	if inc.Has("end_value") && inc.Choice("range_end", "open", "closed") == "closed" {
		tree["interval_end"] = successor(encode(inc.Value("end_value")))
	}
	if p := readPath(inc, "cursor_path", ""); p != nil {
		keys := p.keys()
		if len(keys) == 0 {
			inc.Fail("cursor_path", "it must be keys with dots between them, since the cursor is a column of the table")
			return tree
		}
		keys[0] = hints.ReadShaping(resource.Over()).Renamed(keys[0], nil)
		if tree["incremental_key"] = keys[0]; len(keys) > 1 {
			tree["incremental_key"] = "$." + strings.Join(keys, ".")
		}
	}
	// In an append, the key only tells which rows at the cursor have been loaded. A merge compares whole rows.
	if key := inc.Names("primary_key"); len(key) > 0 && !resource.Has("write_disposition") || len(key) > 0 && resource.Value("write_disposition") == "append" {
		tree["primary_key"] = key
	}
	return tree
}

// readIncremental returns nil for a resource without a cursor.
func (s settings) readIncremental(h hints.Hints, e *endpoint) *incremental {
	inc := s.incremental()
	inc.Only("type", "cursor_path", "initial_value", "end_value", "start_param", "end_param", "lag", "last_value_func", "row_order", "primary_key",
		"on_cursor_value_missing", "range_start", "range_end", "convert")
	if h.Cursor.Column == "" {
		if e.usesCursor || len(inc.Keys()) > 0 {
			s.resource.Fail("endpoint", `it uses a cursor, and names none; set incremental = { cursor_path = "..." } in it`)
		}
		return nil
	}
	if inc.Choice("last_value_func", "max", "min") == "min" {
		inc.Fail("last_value_func", "a cursor only rises; to load older rows, set initial_value and end_value")
	}
	inc.Choice("range_end", "open", "closed")
	c := &incremental{Options: h.Cursor, order: inc.Choice("row_order", "asc", "desc"), openStart: inc.Choice("range_start", "open", "closed") == "open"}
	if c.path = readPath(inc, "cursor_path", ""); c.path == nil {
		keys := strings.Split(strings.TrimPrefix(c.Source, "$."), ".")
		keys[0] = h.Shaping.Original(keys[0])
		c.path = pathOf(keys...)
	} else if implied, _ := cursorHints(inc, s.resource)["incremental_key"].(string); dltmeta.ColumnOf(implied) != dltmeta.ColumnOf(c.Source) {
		s.resource.Fail("incremental_key", "the endpoint's cursor_path names another field; keep one of them")
	}
	if c.key = inc.Names("primary_key"); len(c.key) == 0 {
		c.key = s.resource.Names("primary_key")
	}
	like := encode(cmp.Or(inc.Value("initial_value"), inc.Value("end_value"), s.resource.Value("initial_value")))
	given := func(text string) value {
		if isNumber(text) && !isText(like) {
			return value(text)
		} else if text == "" {
			return nil
		}
		return quote(text)
	}
	c.initial, c.end = given(cmp.Or(c.Start, c.Initial)), given(c.End)
	if inc.Has("end_value") && c.End == cursorHints(inc, s.resource)["interval_end"] {
		c.end = encode(inc.Value("end_value"))
	}
	for key, placeholder := range map[string]string{"start_param": "{incremental.start_value}", "end_param": "{incremental.end_value}"} {
		if inc.Has(key) {
			e.params[inc.String(key)] = placeholder
		}
	}
	if inc.Has("convert") {
		convert, err := hints.Parse(config.NewSection(config.Tree{"add_columns": config.Tree{"sent": inc.String("convert")}}), "convert", nil)
		if err != nil {
			inc.Fail("convert", "it must be a SQL expression of the column value: %v", err)
		}
		c.convert = &convert
	}
	return c
}

// from returns the lowest value that is wanted after last, which may be nil.
func (c *incremental) from(last value) (value, error) {
	if last == nil {
		return c.initial, nil
	} else if c.Lag == "" {
		return last, nil
	}
	tracker, err := cursor.New(cursor.Options{Column: c.Column, Lag: c.Lag}, cursor.Stored{Column: c.Column, Last: new(textOf(last))})
	if err != nil {
		return nil, err
	}
	window, err := tracker.Window(typeOf(last))
	if err != nil {
		return nil, err
	}
	text, err := cursor.Text(window.From)
	if from := spell(text, last); c.initial == nil || compare(from, c.initial) > 0 {
		return from, err
	}
	return c.initial, err
}

// beyond reports a value at or past the end.
func (c *incremental) beyond(v value) bool { return c.End != "" && compare(v, quote(c.End)) >= 0 }

// placeholders returns the values of {incremental.NAME}.
func (c *incremental) placeholders(ctx context.Context, start value) (map[string]value, error) {
	values := map[string]value{"start_value": start, "last_value": start, "initial_value": c.initial, "end_value": c.end}
	for name, v := range values {
		if c.convert == nil || isNull(v) {
			continue
		}
		err := evaluate(ctx, c.convert.Normalize(), "the cursor", fmt.Appendf(nil, `{"value":%s}`, v), func(b arrow.RecordBatch) error {
			sent := columns.Named(b, "sent")
			if sent == nil || sent.IsNull(0) {
				return fmt.Errorf("it gives null for %s", v)
			}
			text, err := cursor.Text(sent)
			if values[name] = quote(text); sent.DataType().ID() != arrow.STRING && isNumber(text) {
				values[name] = value(text)
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("convert: %w", err)
		}
	}
	return values, nil
}
