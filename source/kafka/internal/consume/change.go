package consume

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source/kafka/internal/codec"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// change is a record with Debezium's event.
type change struct {
	*debezium.Event
	record *kgo.Record
	key    key
	// fields is the record's key as JSON, or nil.
	fields []byte
}

// readEvent returns nil for a record that changes nothing. It leaves the key out.
func (r *run) readEvent(ctx context.Context, p *partition, record *kgo.Record) (*change, error) {
	if record.Value == nil || record.Attrs.IsControl() {
		return nil, nil
	}
	layout, value, err := r.decode(ctx, p.topic, record)
	if err != nil {
		return nil, err
	}
	c := &change{record: record}
	if avro, isAvro := layout.(*codec.Avro); isAvro {
		c.Event, err = p.topic.events.Avro(avro, value)
	} else {
		c.Event, err = p.topic.events.JSON(value)
	}
	if err != nil || c.Event == nil || c.Op == debezium.Message {
		return nil, err
	}
	return c, nil
}

// readChange also returns nil for an event that no longer counts.
func (r *run) readChange(ctx context.Context, p *partition, record *kgo.Record) (*change, error) {
	c, err := r.readEvent(ctx, p, record)
	if c == nil || p.Truncated != nil && c.precedes(*p.Truncated) {
		return nil, err
	}
	if p.Moved != nil && c.Op != debezium.Truncate && c.Place().Repeats(p.Moved, c.isHalf() || c.Op == debezium.Update) {
		return nil, nil
	}
	// From here on, the offsets give the order.
	if p.Truncated != nil && record.Offset >= p.Reached && c.order().CompareToTruncate(*p.Truncated) > 0 {
		p.Truncated = nil
	}
	if c.key, err = r.keyOf(ctx, record); err != nil {
		return nil, err
	}
	if c.fields = c.key.json(); jsonscan.At(c.fields, 0) == '{' {
		c.key.text = c.fields
	}
	if c.IsDocument() {
		c.fields = debezium.DocumentID(c.fields)
	}
	return c, nil
}

func (c *change) order() debezium.Order {
	order := c.Order()
	if order.Made == 0 && !order.LSN {
		order.Made = c.record.Timestamp.UnixNano()
	}
	return order
}

func (c *change) row(value []byte) row {
	row := row{record: c.record, key: c.key, value: value}
	if c.Shape != nil {
		row.layout = c.Shape
	}
	return row
}

func (r *run) handleChange(ctx context.Context, p *partition, record *kgo.Record) error {
	c, err := r.readChange(ctx, p, record)
	if c == nil {
		return err
	}
	if c.Op == debezium.Truncate {
		return r.truncate(ctx, p, c)
	}
	if err := r.checkKey(p, c); err != nil {
		return err
	}
	if err := r.pair(ctx, p, c); err != nil {
		return err
	}
	rows, err := r.rowsOf(p.topic.table, c, nil)
	if err != nil {
		return err
	}
	if err := r.addChange(p, rows); err != nil {
		return err
	}
	if c.isHalf() || len(rows) > 1 {
		p.Moved = c.Place()
	}
	if c.isHalf() && rows[0].unchanged != "" {
		r.explainLoneCreate(p, c)
	}
	return nil
}

// addChange adds the rows of one record, or none. Only the last can have more than a key.
func (r *run) addChange(p *partition, rows []row) error {
	if last := rows[len(rows)-1]; len(rows) > 1 {
		if err := r.try(p.topic, last); err != nil {
			return err
		}
	}
	for _, row := range rows {
		if err := r.add(p, row); err != nil {
			return err
		}
	}
	return nil
}

// try reports a row that add would refuse.
func (r *run) try(t *topic, row row) error {
	if err := r.screen(t, &row); err != nil || row.layout == nil {
		return err
	}
	r.flush()
	defer row.layout.Batch()
	return row.layout.Append(row.value)
}

// checkKey takes the primary key from the first record that has one, unless the user has set it.
func (r *run) checkKey(p *partition, c *change) error {
	t := p.topic.table
	if !t.learns {
		return nil
	}
	var names []string
	if jsonscan.At(c.fields, 0) == '{' {
		for name := range jsonscan.Members(c.fields) {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	switch {
	case names == nil && t.learned == nil:
		return &stream.FinalError{Err: fault.Configf("it has no key that names the columns of a primary key; set primary_key")}
	case t.learned == nil:
		if err := r.send(p); err != nil {
			return err
		}
		return r.learnKey(t, names)
	case names != nil && !slices.Equal(names, t.learned):
		return &stream.FinalError{Err: fault.Schemaf("its key is (%s), and that of earlier records was (%s); set primary_key to columns that "+
			"identify the rows of both, or start over with --refresh and start_from", strings.Join(names, ", "), strings.Join(t.learned, ", "))}
	}
	return nil
}

// rowsOf returns a delete, a row, or both where the primary key changes. deleted is the delete that comes before a create with a new key, or nil.
func (r *run) rowsOf(t *table, c, deleted *change) ([]row, error) {
	if c.Op == debezium.Delete {
		old := t.oldKey(c)
		if old == nil {
			return nil, fault.Dataf("it is a delete, and has the primary key (%s) neither in its key nor in \"before\"; leave primary_key out, "+
				"or have the database log whole rows, as with REPLICA IDENTITY FULL", strings.Join(t.Hints.Merge.PrimaryKey, ", "))
		}
		return []row{c.deletion(old)}, nil
	}
	if c.IsDocument() {
		document, err := c.Document(c.fields)
		return []row{c.row(document)}, err
	}
	if c.Shape == nil {
		r.warnOnce("some of Debezium's events have no schema, so their decimals and times are stored as it has encoded them; " +
			"set schemas.enable on its converter, or decimal.handling.mode = string and time.precision.mode = isostring")
	}
	value, unavailable, all, err := c.Row(r.placeholder)
	if err != nil {
		return nil, err
	}
	rows := []row{c.row(value)}
	// A primary key other than the record's can change in a plain update.
	if c.Before != nil && !t.learns && deleted == nil {
		if now, found := t.pick(c.After, t.wholeKey()); found == t.wholeKey() && t.oldKey(c) != nil && !sameJSON(t.oldKey(c), now) {
			if _, inKey := t.pick(c.fields, t.wholeKey()); inKey != t.wholeKey() {
				rows = []row{c.deletion(t.oldKey(c)), rows[0]}
			}
		}
	}
	if unavailable != nil {
		mark, ok := t.Hints.Shaping.Unchanged(unavailable, all, deleted != nil || len(rows) > 1)
		if !ok {
			return nil, &stream.FinalError{Err: fault.Configf("it leaves %s as it is, which row_filter or add_columns needs; have the database "+
				"log whole rows, as with REPLICA IDENTITY FULL, or do without that column there", strings.Join(unavailable, ", "))}
		}
		rows[len(rows)-1].unchanged = mark
	}
	return rows, nil
}

func sameJSON(a, b []byte) bool {
	return bytes.Equal(jsonscan.Compact(nil, a), jsonscan.Compact(nil, b))
}

func (c *change) deletion(key []byte) row {
	row := c.row(key)
	row.deleted = true
	return row
}

// oldKey returns the primary key of the row before a change, or nil if the event does not have it.
func (t *table) oldKey(c *change) []byte {
	if len(t.key) == 0 {
		return []byte("{}")
	}
	if key, found := t.pick(c.fields, t.wholeKey()); found == t.wholeKey() {
		return key
	}
	if key, found := t.pick(c.Before, t.wholeKey()); found == t.wholeKey() && !c.hasOnlyKeyBefore() {
		return key
	}
	return nil
}

// hasOnlyKeyBefore reports an old row of which PostgreSQL has logged just the key. Debezium fills the required columns with zeros.
func (c *change) hasOnlyKeyBefore() bool {
	if jsonscan.At(c.fields, 0) != '{' || !c.From("postgresql") {
		return false
	}
	for name, value := range jsonscan.Members(c.Before) {
		zero := slices.Contains([]string{"null", "0", "0.0", "false", `""`, `"AA=="`, "[]"}, string(value)) || bytes.HasPrefix(value, []byte(`"1970-01-01T00:00:00`))
		if !zero && debezium.Member(c.fields, string(name)) == nil {
			return false
		}
	}
	return true
}
