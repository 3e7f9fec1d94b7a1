// Package sqlread reads the tables of PostgreSQL, MySQL and SQLite into Arrow batches.
package sqlread

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

const connectTimeout = 30 * time.Second

// database is one connection, in its own dialect.
type database interface {
	exec(ctx context.Context, sql string) error
	// begin starts a read-only snapshot, in UTC.
	begin(ctx context.Context) error
	quote(identifier string) string
	// tables lists a schema's tables. The empty schema is the connection's own.
	tables(ctx context.Context, schema string) ([]string, error)
	// primaryKey is empty for a table that does not exist, or has none that holds for all rows that it gives.
	primaryKey(ctx context.Context, t Table) ([]string, error)
	describe(ctx context.Context, t Table) ([]*column, error)
	// selected is the expression that reads c as c.typ.
	selected(c *column) string
	// ordered is an expression that sorts as c does once it is of type typ, or "" if there is none.
	ordered(c *column, typ arrow.DataType) string
	// parameter is the placeholder for the nth bound value, counted from 1.
	parameter(n int, typ arrow.DataType) string
	stream(ctx context.Context, q query, into *batcher) error
	close()
}

// column is one column of the source.
type column struct {
	name string
	// natural is the Delta type that holds the database's, or nil if nothing tells. typ is that or the hinted one.
	natural, typ arrow.DataType
	// json marks JSON text, which is stored compactly.
	json bool
	// oid is the type in PostgreSQL, and declared the type in the others.
	oid      uint32
	declared string
	// hinted says that the user chose typ, and numbered that SQLite had a number for a time.
	hinted, numbered bool
	// withMask spells an inet that is one host with /32 or /128.
	withMask bool
	// remote marks a column of TextRows that the server converts.
	remote bool
}

var (
	textType    arrow.DataType = arrow.BinaryTypes.String
	binaryType  arrow.DataType = arrow.BinaryTypes.Binary
	bigintType  arrow.DataType = arrow.PrimitiveTypes.Int64
	floatType   arrow.DataType = arrow.PrimitiveTypes.Float32
	doubleType  arrow.DataType = arrow.PrimitiveTypes.Float64
	booleanType arrow.DataType = arrow.FixedWidthTypes.Boolean
	dateType    arrow.DataType = arrow.FixedWidthTypes.Date32
)

// decimalType is the nearest that Delta has. A precision of 0 means unbounded, for which dlt takes (38, 9).
func decimalType(precision, scale int64) arrow.DataType {
	if precision <= 0 {
		precision, scale = cast.MaxPrecision, 9
	}
	if scale < 0 {
		precision, scale = precision-scale, 0
	}
	return &arrow.Decimal128Type{Precision: int32(min(max(precision, scale), cast.MaxPrecision)), Scale: int32(min(scale, cast.MaxPrecision))}
}

func connect(ctx context.Context, a Address, writes bool) (db database, err error) {
	switch a.kind {
	case postgresKind:
		db, err = openPostgres(ctx, a)
	case mysqlKind:
		db, err = openMySQL(ctx, a)
	default:
		db, err = openSQLite(ctx, a, writes)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", a, err)
	}
	return db, nil
}

func quoteWith(mark, identifier string) string {
	return mark + strings.ReplaceAll(identifier, mark, mark+mark) + mark
}

// Table is what source_table names.
type Table struct {
	Schema, Name string
	// All stands for every table of the schema.
	All   bool
	query string
	// ofMany marks one of the tables of schema.*, whose settings are meant for them all.
	ofMany bool
}

// ParseTable reads table, schema.table, schema.* or query:SELECT. A name in double quotes may hold dots and stars.
func ParseTable(text string) (Table, error) {
	if sql, isQuery := strings.CutPrefix(strings.TrimSpace(text), "query:"); isQuery {
		if sql = strings.TrimRight(sql, "; \t\r\n"); sql == "" {
			return Table{}, fault.Configf("source_table: nothing follows query:")
		}
		return Table{query: sql}, nil
	}
	var t Table
	var name []byte
	quoted, dots := false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && strings.HasPrefix(text[i:], `""`):
			name, i = append(name, c), i+1
		case c == '"':
			quoted = !quoted
		case c == '.' && !quoted:
			t.Schema, name, dots = string(name), nil, dots+1
		default:
			name = append(name, c)
		}
	}
	t.Name = string(name)
	if quoted || dots > 1 || t.Name == "" || dots == 1 && t.Schema == "" || strings.ContainsRune(text, 0) {
		return Table{}, fault.Configf(`source_table: %q is not table, schema.table, schema.* or query:SELECT ...; put a name with dots in double quotes`, text)
	}
	t.All = t.Name == "*" && strings.HasSuffix(text, "*")
	return t, nil
}

// String spells a table as ParseTable reads it.
func (t Table) String() string {
	if t.query != "" {
		return "the query"
	}
	return t.spell(func(name string) string {
		if strings.ContainsAny(name, `."*:`) {
			return quoteWith(`"`, name)
		}
		return name
	})
}

func (t Table) spell(quote func(string) string) string {
	if t.Schema == "" {
		return quote(t.Name)
	}
	return quote(t.Schema) + "." + quote(t.Name)
}

func (t Table) from(db database) string {
	if t.query != "" {
		// The line break ends a comment on the query's last line.
		return "(" + t.query + "\n) AS silt_query"
	}
	return t.spell(db.quote)
}

// Tables lists the tables of a schema, or of the connection's own if that is empty.
func Tables(ctx context.Context, a Address, schema string) ([]Table, error) {
	db, err := connect(ctx, a, false)
	if err != nil {
		return nil, err
	}
	defer db.close()
	names, err := db.tables(ctx, schema)
	tables := make([]Table, len(names))
	for i, name := range names {
		tables[i] = Table{Schema: schema, Name: name}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("list the tables of %s: %w", a, err)
	case len(tables) == 0 && schema == "":
		return nil, fault.Configf("%s has no table that this user may read", a)
	case len(tables) == 0:
		return nil, fault.Configf("the schema %q of %s has no table that this user may read", schema, a)
	}
	return tables, nil
}
