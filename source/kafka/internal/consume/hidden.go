package consume

// Shaping hides a column by its name, and a record's key and headers may hold the same value under none.

import (
	"bytes"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// hiding is what a table's shaping masks or excludes.
type hiding struct {
	shaping *normalize.Shaping
	// names has the columns of values that are plainly hidden. Whether another formula replaces one, only records show.
	names []normalize.Name
	// text and binary are for the two columns of the key.
	text, binary keyColumn
	paths        map[string]hiddenPath
}

// keyColumn says that shaping hides a column itself, and that a key or a formula needs its value.
type keyColumn struct{ hidden, needed bool }

type hiddenPath struct {
	renamed string
	hidden  bool
}

// newHiding returns nil if nothing can be hidden.
func newHiding(t *stream.Table) *hiding {
	s := t.Hints.Shaping
	if s == nil || len(s.Added)+len(s.Excluded) == 0 {
		return nil
	}
	h := &hiding{shaping: s, names: slices.Clone(s.Excluded), paths: map[string]hiddenPath{}}
	var needed []normalize.Name
	for _, name := range slices.Concat(t.Hints.Merge.PrimaryKey, t.Hints.ClusterBy) {
		needed = append(needed, normalize.NewName(name))
	}
	for _, f := range s.Added {
		if needed = append(needed, f.Inputs()...); f.ReadsItself() {
			h.names = append(h.names, f.Name)
		}
	}
	if s.Filter != nil {
		needed = append(needed, s.Filter.Inputs()...)
	}
	h.names = slices.DeleteFunc(h.names, func(n normalize.Name) bool {
		name := s.Original(n.Text)
		return strings.HasPrefix(name, columnPrefix) && name != columnData
	})
	describe := func(name string) keyColumn {
		at := h.at(name)
		return keyColumn{at.hidden, slices.ContainsFunc(needed, func(n normalize.Name) bool { return n.Covers(at.renamed) })}
	}
	h.text, h.binary = describe(columnKey), describe(columnKeyBytes)
	return h
}

// at looks up a field, with dots between the objects that lead to it.
func (h *hiding) at(path string) hiddenPath {
	at, known := h.paths[path]
	if !known {
		at.renamed = h.shaping.Renamed(path, nil)
		if at.hidden = h.shaping.Excludes(at.renamed) || h.shaping.Computes(at.renamed); len(h.paths) < mostFields {
			h.paths[path] = at
		}
	}
	return at
}

// leaves are the single values of some JSON, as text: those that reach the table, and those that do not.
type leaves struct{ shown, hidden [][]byte }

func (h *hiding) gather(l *leaves, value []byte, at hiddenPath) {
	switch kind := jsonscan.At(value, 0); {
	case kind == 0 || kind == 'n':
	case kind == '{' || kind == '[':
		for name, member := range jsonscan.Members(value) {
			inner := at
			if kind == '{' && !at.hidden {
				inner = h.at(strings.TrimPrefix(at.renamed+"."+string(name), "."))
			}
			h.gather(l, member, inner)
		}
	case at.hidden:
		l.hidden = append(l.hidden, textOf(value))
	default:
		l.shown = append(l.shown, textOf(value))
	}
}

func (l *leaves) shows(text []byte) bool {
	return slices.ContainsFunc(l.shown, func(shown []byte) bool { return bytes.Equal(text, shown) })
}

// gives reports text that holds a hidden value. A short one would be found anywhere, so it must be all of the text.
func (l *leaves) gives(text []byte) bool {
	const short = 3
	return !l.shows(text) && slices.ContainsFunc(l.hidden, func(hidden []byte) bool {
		return len(hidden) > 0 && bytes.Equal(text, hidden) || len(hidden) > short && bytes.Contains(text, hidden)
	})
}

// screen takes from a row what its key and headers might give away.
func (r *run) screen(t *topic, row *row) error {
	h := t.table.hiding
	if row.rawKey = row.record.Key; r.headers {
		row.headers = row.record.Headers
	}
	if h == nil || row.rawKey == nil && len(row.headers) == 0 {
		return nil
	}
	var value, key leaves
	h.gather(&value, row.json(), hiddenPath{})
	h.gather(&value, row.supplied, hiddenPath{})
	if plain := row.key.plain(); plain != nil {
		key.shown = [][]byte{plain}
	} else if h.gather(&key, row.key.json(), hiddenPath{}); key.shown == nil && key.hidden == nil && row.rawKey != nil {
		key.shown = [][]byte{row.rawKey}
	}
	t.masked = t.masked || value.hidden != nil || key.hidden != nil
	hides := t.masked || len(h.names) > 0
	own, other := h.text, h.binary
	if row.key.text == nil {
		own, other = other, own
	}
	switch {
	case row.rawKey == nil:
	case own.hidden:
		value.hidden = slices.Concat(value.hidden, key.shown, key.hidden)
	case own.needed && (key.hidden != nil || slices.ContainsFunc(key.shown, value.gives)):
		return &stream.FinalError{Err: fault.Configf("its key holds a masked or excluded value, and the settings use the key; "+
			`mask that too, as with add_columns = { %s = "sha2(%[1]s, 256)" }`, columnKey)}
	case own.needed:
	case other.hidden && row.key.text == nil:
		value.hidden, row.rawKey = append(value.hidden, row.rawKey), nil
	case key.hidden != nil || hides && slices.ContainsFunc(key.shown, func(part []byte) bool { return !value.shows(part) }):
		if row.key.text, row.rawKey = nil, nil; !row.deleted {
			r.warnOnce("some records' keys were left out, since they may hold a masked or excluded value; " +
				"to store them, name " + columnKey + " in add_columns, with a mask or as itself")
		}
	}
	value.hidden = append(value.hidden, key.hidden...)
	row.headers = slices.DeleteFunc(slices.Clone(row.headers), func(header kgo.RecordHeader) bool {
		isKey := header.Key == debezium.NewKeyHeader || header.Key == debezium.OldKeyHeader
		gives := isKey && (hides || own.hidden) || h.namesHeader(header.Key) || value.gives(header.Value)
		if gives && !h.at(columnHeaders).hidden {
			r.warnOnce("some headers were left out, since they may hold a masked or excluded value")
		}
		return gives
	})
	return nil
}

// namesHeader reports a header that is hidden itself, or has the name of a hidden column or field.
func (h *hiding) namesHeader(name string) bool {
	return h.at(name).hidden || !h.at(columnHeaders).hidden && h.at(columnHeaders+"."+name).hidden ||
		slices.ContainsFunc(h.names, func(n normalize.Name) bool {
			return normalize.NewName(n.Text[strings.LastIndexByte(n.Text, '.')+1:]).Is(name)
		})
}
