package sqlread

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
)

// ConnectPostgres opens a session that prints values as TextRows reads them.
func ConnectPostgres(ctx context.Context, a Address, replication bool) (*pgconn.PgConn, error) {
	if a.kind != postgresKind {
		return nil, fault.Configf("%s is not PostgreSQL; for other databases, use the source sql_database", a)
	}
	// UTC0 needs no files of time zones on the server.
	parameters := map[string]string{
		"TimeZone": "UTC0", "DateStyle": "ISO", "IntervalStyle": "iso_8601", "extra_float_digits": "3", "bytea_output": "hex",
		"statement_timeout": "0", "idle_in_transaction_session_timeout": "0", "standard_conforming_strings": "on",
	}
	if replication {
		parameters["replication"] = "database"
	}
	conn, err := dialPostgres(ctx, a, parameters)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", a, err)
	}
	return conn, nil
}

// PostgresError marks an error of the server that the settings can put right.
func PostgresError(err error) error { return postgresError(err) }

// ReadPostgres sends all rows of a table, as the connection's transaction sees them.
func ReadPostgres(ctx context.Context, conn *pgconn.PgConn, t Table, run *extract.Request, n *normalize.Normalizer) error {
	r := tableRead{run: run, db: &postgres{conn}, table: t}
	columns, err := r.db.describe(ctx, t)
	if err != nil {
		return err
	}
	applyHints(run.Hints, columns, columns)
	q := selecting(r.db, t, columns)
	return r.stream(ctx, q, r.batcher(ctx, q, n))
}

// Declaration is a column's name, and its type as the server spells it.
type Declaration struct{ Name, Type string }

// TextRows gathers rows that PostgreSQL has printed, into the batches that reading their table would give.
type TextRows struct {
	db       *postgres
	declared []Declaration
	into     *batcher
	// waiting has, for each column that only the server can convert, its values so far as the inside of an array.
	waiting map[int][]byte
	scratch []byte
}

// NewTextRows asks the server about the types, and locks no table.
func NewTextRows(ctx context.Context, conn *pgconn.PgConn, declared []Declaration, h hints.Hints) (*TextRows, error) {
	r := &TextRows{db: &postgres{conn}, declared: declared, waiting: map[int][]byte{}}
	var nulls []string
	for _, d := range declared {
		nulls = append(nulls, "NULL::"+d.Type+" AS "+r.db.quote(d.Name))
	}
	columns, err := r.db.describe(ctx, Table{query: "SELECT " + strings.Join(nulls, ", ")})
	if err != nil {
		return nil, err
	}
	applyHints(h, columns, columns)
	for i, c := range columns {
		if c.remote = c.oid == moneyOID || c.json && c.oid != jsonOID && c.oid != jsonbOID; c.remote {
			r.waiting[i] = nil
		}
	}
	r.into = newBatcher(columns, 0, 0, nil)
	r.into.rejects = h.Rejects.On()
	return r, nil
}

// Add takes one row, with nil for a null, and returns about how many bytes that holds.
func (r *TextRows) Add(values [][]byte) (int64, error) {
	b := r.into
	size := int64(cellBytes * len(values))
	for i, text := range values {
		size += int64(len(text))
		if c := b.columns[i]; c.remote {
			r.waiting[i] = appendElement(r.waiting[i], text)
		} else if err := r.add(i, c, text); err != nil {
			return 0, err
		}
	}
	b.rows++
	return size, nil
}

func appendElement(dst, text []byte) []byte {
	if len(dst) > 0 {
		dst = append(dst, ',')
	}
	if text == nil {
		return append(dst, "NULL"...)
	}
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

func (r *TextRows) add(i int, c *column, text []byte) error {
	builder := r.into.builders[i]
	switch {
	case text == nil:
		builder.PadTo(builder.Len() + 1)
	case (c.oid == textOID || c.oid == varcharOID) && c.typ == textType:
		builder.AppendBytes(text)
	default:
		v, ok := r.value(c, text)
		if !ok {
			return r.into.refuse(i, cast.Value{Kind: cast.Text, Bytes: text}, misfit(c, string(text), "text"))
		}
		return r.into.add(i, v)
	}
	return nil
}

// value gives what postgresDecoder does for the same value in binary. It fails on a time that is not in the calendar.
func (r *TextRows) value(c *column, text []byte) (v cast.Value, ok bool) {
	var err error
	switch asText := c.typ.ID() == arrow.STRING; {
	case len(text) == 0:
	case c.oid == boolOID:
		return cast.BoolValue(text[0] == 't'), true
	case c.oid == int2OID || c.oid == int4OID || c.oid == int8OID:
		v.Kind = cast.Int
		v.Int, ok = cast.ParseInt(text)
		return v, ok
	case c.oid == float4OID:
		v.Kind = cast.Float32
		v.Float, err = strconv.ParseFloat(string(text), 32)
		return v, err == nil
	case c.oid == float8OID:
		v.Kind = cast.Float
		v.Float, err = strconv.ParseFloat(string(text), 64)
		return v, err == nil
	case c.oid == numericOID || c.oid == moneyOID:
		return numericValue(c, text), true
	case c.oid == dateOID && !asText:
		v.Kind = cast.Date
		v.Int, ok = cast.ParseDate(text)
		return v, ok
	case (c.oid == timestampOID || c.oid == timestamptzOID) && !asText:
		v.Kind = cast.Timestamp
		v.Int, _, ok = cast.ParseTimestamp(bytes.TrimSuffix(text, []byte("+00")))
		return v, ok
	case c.oid == timeOID && len(text) >= len("00:00:00"):
		const full = "00:00:00.000000"
		r.scratch = append(append(r.scratch[:0], text...), full[min(len(text), len(full)):]...)
		text = r.scratch
	case c.oid == byteaOID:
		r.scratch, err = hex.AppendDecode(r.scratch[:0], bytes.TrimPrefix(text, []byte(`\x`)))
		return cast.Value{Kind: cast.Binary, Bytes: r.scratch}, err == nil
	}
	return cast.Value{Kind: cast.Text, Bytes: text}, true
}

// Len returns the number of rows that have been added.
func (r *TextRows) Len() int { return int(r.into.rows) }

// Take returns those rows, and starts anew.
func (r *TextRows) Take(ctx context.Context) (rows arrow.RecordBatch, misfits normalize.Misfits, err error) {
	for i, elements := range r.waiting {
		if err := r.convert(ctx, i, elements); err != nil {
			return nil, nil, err
		}
		r.waiting[i] = nil
	}
	r.into.emit = func(b arrow.RecordBatch, m normalize.Misfits) error {
		rows, misfits = b, m
		return nil
	}
	// A table that has had many changes may have none for long, so no room is kept for them.
	err = r.into.flush(false)
	for i, c := range r.into.columns {
		r.into.builders[i] = cast.NewBuilder(c.typ, 0, 0)
	}
	return rows, misfits, err
}

// convert has the server spell arrays, composites and money as a read of their table does.
func (r *TextRows) convert(ctx context.Context, i int, elements []byte) error {
	if len(elements) == 0 {
		return nil
	}
	c := r.into.columns[i]
	// A domain may forbid the null that stands in a deleted row.
	sql := fmt.Sprintf(`SELECT (SELECT %s FROM (SELECT silt_text::%s AS %s OFFSET 0) AS silt_value WHERE silt_text IS NOT NULL)
		FROM unnest($1::text[]) WITH ORDINALITY AS u (silt_text, silt_row) ORDER BY silt_row`, r.db.selected(c), r.declared[i].Type, r.db.quote(c.name))
	result := r.db.conn.ExecParams(ctx, sql, [][]byte{fmt.Appendf(nil, "{%s}", elements)}, nil, nil, nil).Read()
	if result.Err != nil {
		return fmt.Errorf("convert the column %q: %w", c.name, result.Err)
	}
	for _, row := range result.Rows {
		if err := r.add(i, c, row[0]); err != nil {
			return err
		}
	}
	return nil
}
