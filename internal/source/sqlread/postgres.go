package sqlread

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

type postgres struct{ conn *pgconn.PgConn }

func openPostgres(ctx context.Context, a Address) (database, error) {
	conn, err := dialPostgres(ctx, a, nil)
	return &postgres{conn}, err
}

func dialPostgres(ctx context.Context, a Address, parameters map[string]string) (*pgconn.PgConn, error) {
	options := maps.Clone(a.options)
	host, port := a.hostAndPort()
	for key, value := range map[string]string{"host": host, "port": port, "user": a.user, "dbname": a.database} {
		if value != "" && !options.Has(key) {
			options.Set(key, value)
		}
	}
	settings, err := pgconn.ParseConfig("postgresql:///?" + encodeOptions(options))
	if err != nil {
		// The error itself quotes the options, which may hold the password of a key.
		return nil, fault.Configf("the host, the port or an option in the URL is wrong: %w", cmp.Or(errors.Unwrap(err), fault.ErrConfig))
	}
	settings.Password = cmp.Or(*a.password, settings.Password)
	settings.ConnectTimeout = cmp.Or(settings.ConnectTimeout, connectTimeout)
	settings.RuntimeParams["client_encoding"] = "UTF8"
	settings.RuntimeParams["application_name"] = cmp.Or(settings.RuntimeParams["application_name"], "silt")
	settings.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 256<<10), w)
	}
	maps.Copy(settings.RuntimeParams, parameters)
	conn, err := pgconn.ConnectConfig(ctx, settings)
	return conn, postgresError(err)
}

// encodeOptions spells a space as %20, since libpq's URLs take a + for itself.
func encodeOptions(options url.Values) string {
	return strings.ReplaceAll(options.Encode(), "+", "%20")
}

// postgresError marks what the settings can put right: a login, a database, a name, a privilege or a query.
func postgresError(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && len(e.Code) == 5 {
		switch e.Code[:2] {
		case "28", "3D", "3F", "42":
			return fault.Configf("%s", e.Message)
		}
	}
	return err
}

func (p *postgres) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.conn.Close(ctx) // Nothing is left to commit.
}

func (p *postgres) exec(ctx context.Context, sql string) error {
	return postgresError(p.conn.Exec(ctx, sql).Close())
}

func (p *postgres) begin(ctx context.Context) error {
	return p.exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
		SET LOCAL IntervalStyle = 'iso_8601'; SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = 'UTF8'`)
}

func (p *postgres) quote(identifier string) string { return quoteWith(`"`, identifier) }

func (p *postgres) texts(ctx context.Context, sql, argument string) ([]string, error) {
	result := p.conn.ExecParams(ctx, sql, [][]byte{[]byte(argument)}, nil, nil, nil).Read()
	var texts []string
	for _, row := range result.Rows {
		texts = append(texts, string(row[0]))
	}
	return texts, postgresError(result.Err)
}

func (p *postgres) tables(ctx context.Context, schema string) ([]string, error) {
	return p.texts(ctx, `SELECT c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = coalesce(nullif($1::text, ''), current_schema()) AND c.relkind IN ('r', 'p') AND NOT c.relispartition
		AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1`, schema)
}

// primaryKey is empty for a table that others inherit from: it gives their rows too, and its key does not span them.
func (p *postgres) primaryKey(ctx context.Context, t Table) ([]string, error) {
	return p.texts(ctx, `SELECT a.attname FROM pg_catalog.pg_constraint k
		JOIN pg_catalog.pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
		WHERE k.conrelid = to_regclass($1) AND k.contype = 'p' AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits i
			JOIN pg_catalog.pg_class c ON c.oid = i.inhparent WHERE c.oid = k.conrelid AND c.relkind <> 'p')
		ORDER BY array_position(k.conkey, a.attnum)`, t.from(p))
}

func (p *postgres) describe(ctx context.Context, t Table) ([]*column, error) {
	statement, err := p.conn.Prepare(ctx, "", "SELECT * FROM "+t.from(p), nil)
	if err != nil {
		return nil, postgresError(err)
	}
	var columns []*column
	var others []string
	for _, f := range statement.Fields {
		c := &column{name: f.Name, oid: f.DataTypeOID, natural: postgresType(f.DataTypeOID, f.TypeModifier)}
		if c.json = c.oid == jsonOID || c.oid == jsonbOID; c.natural == nil {
			c.natural, others = textType, append(others, strconv.FormatUint(uint64(c.oid), 10))
		}
		columns = append(columns, c)
	}
	if len(others) == 0 {
		return columns, nil
	}
	nested, err := p.texts(ctx, `SELECT oid FROM pg_catalog.pg_type WHERE oid = ANY ($1::oid[])
		AND (typcategory IN ('A', 'C') OR typname IN ('record', '_record'))`, "{"+strings.Join(others, ",")+"}")
	for _, c := range columns {
		c.json = c.json || slices.Contains(nested, strconv.FormatUint(uint64(c.oid), 10))
	}
	return columns, err
}

// selected has the server spell what is not decoded here.
func (p *postgres) selected(c *column) string {
	name := p.quote(c.name)
	switch {
	case c.json:
		return "to_json(" + name + ")"
	case c.oid == moneyOID:
		return name + "::numeric"
	case c.oid == timeOID:
		// dlt writes all six digits, and a row is known by its values.
		return "to_char(" + name + "::interval, 'HH24:MI:SS.US')"
	case postgresType(c.oid, -1) == nil, c.typ.ID() == arrow.STRING && (c.oid == dateOID || c.natural.ID() == arrow.TIMESTAMP):
		// The alias keeps an ORDER BY on the table's own column.
		return p.printed(c) + " AS silt_text"
	}
	return name
}

// printed spells a value as the server prints it. So does a cast to text, except that it gives a host a mask, and XML its declaration.
func (p *postgres) printed(c *column) string {
	name := p.quote(c.name)
	if c.oid == inetOID && !c.withMask {
		return "abbrev(" + name + ")"
	}
	if c.oid == xmlOID {
		return "CASE WHEN " + name + " IS NOT NULL THEN concat(" + name + ") END"
	}
	return name + "::text"
}

func (p *postgres) ordered(c *column, typ arrow.DataType) string {
	switch name := p.quote(c.name); {
	case !sortsAlike(c.natural, typ) || c.json:
		return ""
	case c.oid == moneyOID:
		return name + "::numeric"
	case c.oid == timeOID:
		return "(" + p.selected(c) + ` COLLATE "C")`
	case c.oid == bpcharOID:
		// A cast to text would drop the padding, which the loaded value has.
		return "(CASE WHEN " + name + " IS NOT NULL THEN concat(" + name + `) END COLLATE "C")`
	case typ.ID() == arrow.STRING:
		return "(" + p.printed(c) + ` COLLATE "C")`
	default:
		return name
	}
}

func (p *postgres) parameter(n int, typ arrow.DataType) string {
	placeholder := "$" + strconv.Itoa(n)
	switch id := typ.ID(); {
	case arrow.IsInteger(id):
		return placeholder + "::int8"
	case arrow.IsFloating(id):
		return placeholder + "::float8"
	case id == arrow.DECIMAL128:
		return placeholder + "::numeric"
	case id == arrow.TIMESTAMP:
		return placeholder + "::timestamp"
	}
	return placeholder
}

func (p *postgres) stream(ctx context.Context, q query, into *batcher) error {
	const binaryFormat = 1
	var bound [][]byte
	for _, v := range q.bound {
		bound = append(bound, append([]byte{}, boundText(v)...))
	}
	rows := p.conn.ExecParams(ctx, q.sql, bound, nil, nil, []int16{binaryFormat})
	decoder := postgresDecoder{into: into}
	for _, f := range rows.FieldDescriptions() {
		decoder.oids = append(decoder.oids, f.DataTypeOID)
	}
	for rows.NextRow() {
		// Closing the reader would fetch the remaining rows, so a failure leaves it to the connection's end.
		if err := decoder.row(rows.Values()); err != nil {
			return err
		}
	}
	_, err := rows.Close()
	return postgresError(err)
}

// postgresType returns nil for a type that is read as the server's text.
func postgresType(oid uint32, modifier int32) arrow.DataType {
	switch oid {
	case boolOID:
		return booleanType
	case int2OID, int4OID, int8OID:
		return bigintType
	case float4OID:
		return floatType
	case float8OID:
		return doubleType
	case numericOID, moneyOID:
		if modifier -= 4; modifier < 0 {
			return decimalType(0, 0)
		}
		// The scale is a signed number of 11 bits.
		return decimalType(int64(modifier>>16), int64(modifier<<21>>21))
	case textOID, varcharOID, bpcharOID, uuidOID, jsonOID, jsonbOID:
		return textType
	case byteaOID:
		return binaryType
	case dateOID:
		return dateType
	case timestampOID, timestamptzOID:
		return cast.TimestampType
	}
	return nil
}
