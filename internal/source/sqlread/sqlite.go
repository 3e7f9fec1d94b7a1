package sqlread

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

// sqlite stops at the end of the context that it was opened with.
type sqlite struct{ conn *sqlite3.Conn }

func openSQLite(ctx context.Context, a Address, writes bool) (database, error) {
	if _, err := os.Stat(a.database); err != nil {
		return nil, fault.Configf("%w", err)
	}
	flags := sqlite3.OPEN_READONLY
	if writes {
		flags = sqlite3.OPEN_READWRITE
	}
	conn, err := sqlite3.OpenFlags(a.database, flags)
	if err != nil {
		return nil, err
	}
	conn.SetInterrupt(ctx)
	s := &sqlite{conn}
	if err := cmp.Or(conn.BusyTimeout(connectTimeout), conn.CreateFunction("silt_micros", 1, sqlite3.DETERMINISTIC, micros)); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func sqliteError(err error) error {
	if errors.Is(err, sqlite3.ERROR) || errors.Is(err, sqlite3.NOTADB) {
		return fault.Configf("%w", err)
	}
	return err
}

func (s *sqlite) close() { _ = s.conn.Close() } // Nothing is left to commit.

func (s *sqlite) exec(_ context.Context, sql string) error { return sqliteError(s.conn.Exec(sql)) }

func (s *sqlite) begin(ctx context.Context) error {
	return s.exec(ctx, "PRAGMA query_only = true; BEGIN")
}

func (s *sqlite) quote(identifier string) string { return quoteWith("`", identifier) }

func (s *sqlite) prepare(sql string, use func(*sqlite3.Stmt) error) error {
	statement, _, err := s.conn.Prepare(sql)
	if err != nil {
		return sqliteError(err)
	}
	return cmp.Or(use(statement), statement.Close())
}

func (s *sqlite) texts(sql string, bound ...string) (texts []string, err error) {
	err = s.prepare(sql, func(statement *sqlite3.Stmt) error {
		for i, text := range bound {
			if err := statement.BindText(i+1, text); err != nil {
				return err
			}
		}
		for statement.Step() {
			texts = append(texts, statement.ColumnText(0))
		}
		return sqliteError(statement.Err())
	})
	return texts, err
}

func (s *sqlite) tables(_ context.Context, schema string) ([]string, error) {
	return s.texts(`SELECT name FROM pragma_table_list WHERE schema = ? AND type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY 1`,
		cmp.Or(schema, "main"))
}

func (s *sqlite) primaryKey(_ context.Context, t Table) ([]string, error) {
	if t.Schema != "" && t.Schema != "main" {
		// Only pre_actions attach another file, and they have not run.
		return nil, nil
	}
	return s.texts("SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", t.Name)
}

func (s *sqlite) describe(_ context.Context, t Table) (columns []*column, err error) {
	from := t.from(s)
	err = s.prepare("SELECT * FROM "+from, func(statement *sqlite3.Stmt) error {
		for i := range statement.ColumnCount() {
			declared := strings.ToUpper(statement.ColumnDeclType(i))
			columns = append(columns, &column{name: statement.ColumnName(i), declared: declared, natural: sqliteType(declared), json: declared == "JSON"})
		}
		return nil
	})
	for _, c := range columns {
		if c.natural == nil && err == nil {
			c.natural, err = s.typeOfValues(c, from)
		}
	}
	return columns, err
}

// typeOfValues looks through a column whose declaration does not tell, such as an expression.
func (s *sqlite) typeOfValues(c *column, from string) (arrow.DataType, error) {
	classes, err := s.texts("SELECT DISTINCT typeof(" + s.quote(c.name) + ") FROM " + from)
	for i, class := range []string{"blob", "text", "real", "integer"} {
		if slices.Contains(classes, class) {
			return []arrow.DataType{binaryType, textType, doubleType, bigintType}[i], err
		}
	}
	return nil, err
}

func sqliteType(declared string) arrow.DataType {
	name, size, _ := strings.Cut(declared, "(")
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	switch name = strings.TrimSpace(name); {
	case name == "DECIMAL", name == "NUMERIC":
		var precision, scale int64
		_, _ = fmt.Sscanf(strings.ReplaceAll(size, " ", ""), "%d,%d", &precision, &scale) // Either may be left out.
		return decimalType(precision, scale)
	case name == "DATE":
		return dateType
	case has("DATETIME", "TIMESTAMP"):
		return cast.TimestampType
	case has("BOOL"):
		return booleanType
	case name == "TIME", name == "JSON", has("CHAR", "CLOB", "TEXT", "UUID"):
		return textType
	case has("INT") && !has("POINT", "INTERVAL"):
		return bigintType
	case has("BLOB"):
		return binaryType
	case has("REAL", "FLOA", "DOUB"):
		return doubleType
	}
	return nil
}

func (s *sqlite) selected(c *column) string { return s.quote(c.name) }

func (s *sqlite) ordered(c *column, typ arrow.DataType) string {
	numeric := func(t arrow.DataType) bool {
		return t != nil && (arrow.IsInteger(t.ID()) || t.ID() == arrow.FLOAT64 || t.ID() == arrow.DECIMAL128)
	}
	switch name := s.quote(c.name); {
	case typ.ID() == arrow.TIMESTAMP || typ.ID() == arrow.DATE32:
		return "silt_micros(" + name + ")"
	case numeric(typ) && numeric(c.natural):
		return name
	case numeric(typ) && c.natural != nil && c.natural.ID() == arrow.TIMESTAMP:
		// A DATETIME that holds Unix seconds.
		return name
	case typ.ID() != arrow.STRING || c.natural != textType || c.json:
		return ""
	case strings.Contains(c.declared, "TEXT") || strings.Contains(c.declared, "CHAR"):
		return "(" + name + " COLLATE BINARY)"
	default:
		return "(CAST(" + name + " AS TEXT) COLLATE BINARY)"
	}
}

func (s *sqlite) parameter(int, arrow.DataType) string { return "?" }

func (s *sqlite) stream(_ context.Context, q query, into *batcher) error {
	return s.prepare(q.sql, func(statement *sqlite3.Stmt) error {
		for i, v := range q.bound {
			if err := bindSQLite(statement, i+1, v); err != nil {
				return err
			}
		}
		for statement.Step() {
			for i, c := range q.columns {
				v := sqliteValue(statement, i, c)
				if id := c.typ.ID(); id == arrow.TIMESTAMP || id == arrow.DATE32 {
					v = sqliteTime(v, c)
				}
				if err := into.add(i, v); err != nil {
					return err
				}
			}
			if err := into.endRow(); err != nil {
				return err
			}
		}
		return statement.Err()
	})
}

func bindSQLite(statement *sqlite3.Stmt, n int, v cast.Value) error {
	switch v.Kind {
	case cast.Int, cast.Timestamp, cast.LocalTimestamp:
		return statement.BindInt64(n, v.Int)
	case cast.Date:
		return statement.BindInt64(n, v.Int*microsPerDay)
	case cast.Float, cast.Float32:
		return statement.BindFloat(n, v.Float)
	case cast.Number:
		whole, fraction, _ := strings.Cut(string(v.Bytes), ".")
		if i, err := strconv.ParseInt(whole, 10, 64); err == nil && strings.Trim(fraction, "0") == "" {
			return statement.BindInt64(n, i)
		}
		f, err := strconv.ParseFloat(string(v.Bytes), 64)
		return cmp.Or(err, statement.BindFloat(n, f))
	}
	return statement.BindText(n, string(v.Bytes))
}

func sqliteValue(statement *sqlite3.Stmt, i int, c *column) cast.Value {
	switch statement.ColumnType(i) {
	case sqlite3.INTEGER:
		v := cast.Value{Kind: cast.Int, Int: statement.ColumnInt64(i)}
		if c.typ.ID() == arrow.BOOL && v.Int>>1 == 0 {
			v.Kind = cast.Bool
		}
		return v
	case sqlite3.FLOAT:
		return cast.Value{Kind: cast.Float, Float: statement.ColumnFloat(i)}
	case sqlite3.TEXT:
		return cast.Value{Kind: cast.Text, Bytes: statement.ColumnRawText(i)}
	case sqlite3.BLOB:
		return cast.Value{Kind: cast.Binary, Bytes: statement.ColumnRawBlob(i)}
	}
	return cast.Value{}
}
