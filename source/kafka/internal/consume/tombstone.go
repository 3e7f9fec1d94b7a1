package consume

import (
	"bytes"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/source/kafka/internal/broker"
	"github.com/silt/silt/source/kafka/internal/codec"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// keying is what a topic's records have shown about their keys. A tombstone may come any number of runs later, so it is stored.
type keying struct {
	// Of is the primary key that they were compared with. It is nil until one has been.
	Of []string `json:"of,omitempty"`
	// PlainDiffers and NamedDiffers say that a key of one value, or an object, was not its row's primary key.
	// Later keys that agree do not undo that, since the row is still there.
	PlainDiffers bool `json:"plain_differs,omitempty"`
	NamedDiffers bool `json:"named_differs,omitempty"`
	// Text says that the primary key is text, even where it looks like a number.
	Text bool `json:"text,omitempty"`
}

func (t *topic) recall(stored keying) {
	if k := &t.keying; stored.Of != nil && slices.Equal(stored.Of, t.table.key) {
		*k = keying{stored.Of, k.PlainDiffers || stored.PlainDiffers, k.NamedDiffers || stored.NamedDiffers, k.Text || stored.Text}
	}
}

// json returns the row's value as checked JSON, or nil if it has no such spelling.
func (row *row) json() []byte {
	text := bytes.TrimSpace(row.value)
	switch layout := row.layout.(type) {
	case nil, *debezium.Shape:
	case codec.Schema:
		var err error
		if text, err = layout.JSON(row.value); err != nil || row.value == nil {
			return nil
		}
	default:
		return nil
	}
	if !jsonscan.Valid(text) {
		return nil
	}
	return text
}

// complete gives a row those columns of the primary key that only the record's key has. It notes how the two agree, for tombstones.
func (t *topic) complete(row *row) {
	table := t.table
	if len(table.key) == 0 {
		return
	}
	value := row.json()
	own, has := table.pick(value, table.wholeKey())
	if row.layout != nil {
		for i, schema := 0, row.layout.Schema(); i < schema.NumFields(); i++ {
			has |= table.place([]byte(schema.Field(i).Name))
		}
	} else if value == nil {
		return
	} else {
		row.value = value
	}
	if own != nil {
		t.compare(row.key, own)
	}
	if has != table.wholeKey() {
		row.supplied, _ = table.pick(row.key.json(), table.wholeKey()&^has)
	}
}

// compare notes whether a record's key is the primary key that its value has.
func (t *topic) compare(k key, own []byte) {
	table, plain, named := t.table, k.plain(), k.json()
	for i := range table.key {
		value := table.keyValue(own, i)
		if value == nil {
			continue
		}
		if given := table.keyValue(named, i); given != nil {
			t.keying.Of = table.key
			t.keying.NamedDiffers = t.keying.NamedDiffers || !bytes.Equal(textOf(given), textOf(value))
		} else if plain != nil && len(table.key) == 1 {
			t.keying.Of, t.keying.Text = table.key, value[0] == '"'
			t.keying.PlainDiffers = t.keying.PlainDiffers || !bytes.Equal(plain, textOf(value))
		}
	}
}

func textOf(value []byte) []byte { return cast.FromJSON(value).AppendText(nil) }

// keyValue returns what checked JSON has for one column of the key, or nil.
func (t *table) keyValue(object []byte, column int) []byte {
	if jsonscan.At(object, 0) != '{' {
		return nil
	}
	for name, value := range jsonscan.Members(object) {
		switch {
		case t.place(name)&(1<<column) == 0 || string(value) == "null":
		case value[0] != '{' || t.spell(string(name)) == t.key[column]:
			return value
		default:
			names := []normalize.Name{normalize.NewName(t.key[column]), normalize.NewName(t.Hints.Shaping.Original(t.key[column]))}
			if inner := nested(value, t.Hints.Shaping.Renamed(string(name), nil), names); inner != nil {
				return inner
			}
		}
	}
	return nil
}

// nested finds a column, by any of its names, in the object at a path.
func nested(object []byte, path string, names []normalize.Name) []byte {
	for name, value := range jsonscan.Members(object) {
		path := path + naming.Separator + string(name)
		if slices.ContainsFunc(names, func(n normalize.Name) bool { return n.Is(path) }) {
			return value
		}
		if value[0] == '{' {
			if inner := nested(value, path, names); inner != nil {
				return inner
			}
		}
	}
	return nil
}

// handleTombstone deletes a row in a merge. In an append it is a row without values.
func (r *run) handleTombstone(p *partition, row row) error {
	t, table := p.topic, p.topic.table
	if r.format == formatText || r.format == formatBytes {
		r.plainLayout(t)
	}
	row.layout = t.layout
	switch {
	case !table.merges:
		return r.add(p, row)
	case table.Hints.Merge.Strategy == merge.InsertOnly:
		r.warnOnce("tombstones were left out, since insert-only deletes no row")
		return nil
	case !table.deletes():
		return fault.Dataf("it is a tombstone, and hard_delete has another way to mark deletes; leave hard_delete out")
	}
	var found int
	row.supplied, found = table.pick(row.key.json(), table.wholeKey())
	differs := t.keying.NamedDiffers
	if plain := row.key.plain(); len(table.key) == 1 && plain != nil {
		value := jsonscan.Quote(nil, plain)
		if _, isNumber := cast.ParseInt(plain); isNumber && !t.keying.Text && jsonscan.At(row.key.json(), 0) != '"' {
			value = plain
		}
		row.supplied, found = append(debezium.AppendMember(nil, table.Hints.Shaping.Original(table.key[0]), value), '}'), 1
		differs = t.keying.PlainDiffers
		if t.keying.Of == nil && (r.out.Resumes() || r.start != broker.Start) {
			r.warnOnce("topic " + t.Name + ": the keys of tombstones were taken for the primary key, though no record has shown yet that they are")
		}
	}
	const unsupplied = "it is a tombstone, and its key does not supply the primary key (%s)"
	switch columns := strings.Join(table.Hints.Merge.PrimaryKey, ", "); {
	case found != table.wholeKey() || row.record.Key == nil:
		return fault.Dataf(unsupplied, columns)
	case differs:
		return fault.Dataf(unsupplied+`, since an earlier record's key was not its row's; to merge by the records' keys, `+
			`set primary_key = "%s" and start over with --refresh`, columns, columnKey)
	}
	row.deleted = true
	return r.add(p, row)
}
