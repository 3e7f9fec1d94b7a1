package sqlread

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-sql-driver/mysql"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
)

// mysqlServer uses the driver without database/sql, which would copy each value and reconnect unasked.
type mysqlServer struct{ conn driver.Conn }

func openMySQL(ctx context.Context, a Address) (database, error) {
	settings, err := mysqlSettings(a)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, fault.Configf("%w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	conn, err := connector.Connect(ctx)
	return &mysqlServer{conn}, mysqlError(err)
}

// mysqlSettings takes the options by PyMySQL's names, and the Go driver's tls.
func mysqlSettings(a Address) (*mysql.Config, error) {
	s := mysql.NewConfig()
	host, port := a.hostAndPort()
	s.User, s.Passwd, s.DBName = a.user, *a.password, a.database
	s.Net, s.Addr = "tcp", net.JoinHostPort(cmp.Or(host, "localhost"), cmp.Or(port, "3306"))
	s.Logger, s.Timeout, s.TLSConfig = &mysql.NopLogger{}, connectTimeout, "preferred"
	for key := range a.options {
		switch value := a.options.Get(key); key {
		case "charset", "ssl_ca", "ssl_cert", "ssl_key":
		case "unix_socket":
			s.Net, s.Addr, s.TLSConfig = "unix", value, ""
		case "tls":
			s.TLSConfig = value
		case "connect_timeout":
			seconds, err := strconv.ParseUint(value, 10, 16)
			if s.Timeout = time.Duration(seconds) * time.Second; err != nil || seconds == 0 {
				return nil, fault.Configf("connect_timeout must be a number of seconds")
			}
		default:
			return nil, fault.Configf("the URL's option %q is none of charset, connect_timeout, unix_socket, tls, ssl_ca, ssl_cert and ssl_key", key)
		}
	}
	authority, certificate := a.options.Get("ssl_ca"), a.options.Get("ssl_cert")
	if authority+certificate == "" {
		return s, nil
	}
	s.TLS, s.TLSConfig = &tls.Config{ServerName: cmp.Or(host, "localhost")}, ""
	if authority != "" {
		s.TLS.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(authority); err != nil || !s.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fault.Configf("ssl_ca: no certificate can be read from %s", authority)
		}
	}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(a.options.Get("ssl_key"), certificate))
		if err != nil {
			return nil, fault.Configf("ssl_cert: %w", err)
		}
		s.TLS.Certificates = []tls.Certificate{pair}
	}
	return s, nil
}

// mysqlError marks what the settings can put right: a login, a database, a name, a privilege or a query.
func mysqlError(err error) error {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		switch string(e.SQLState[:2]) {
		case "28", "3D", "42":
			return fault.Configf("%s", e.Message)
		}
	}
	if errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) {
		return fmt.Errorf("the connection was lost: %w", err)
	}
	return err
}

func (m *mysqlServer) close() { _ = m.conn.Close() } // Nothing is left to commit.

func (m *mysqlServer) exec(ctx context.Context, sql string) error {
	_, err := m.conn.(driver.ExecerContext).ExecContext(ctx, sql, nil)
	return mysqlError(err)
}

func (m *mysqlServer) begin(ctx context.Context) error {
	for _, sql := range []string{
		"COMMIT",
		"SET NAMES utf8mb4",
		// The server gives up on a client that stops reading for net_write_timeout, as one does while it uploads.
		"SET time_zone = '+00:00', net_write_timeout = 3600, sql_select_limit = 18446744073709551615, sql_auto_is_null = 0",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
		"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
	} {
		if err := m.exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func (m *mysqlServer) quote(identifier string) string { return quoteWith("`", identifier) }

// query prepares its statement, since only the binary protocol gives every digit of a FLOAT.
// Closing the rows would fetch those that remain, so a failure leaves them to the connection's end.
func (m *mysqlServer) query(ctx context.Context, sql string, bound []driver.Value, row func([]driver.Value) error) ([]*column, error) {
	statement, err := m.conn.(driver.ConnPrepareContext).PrepareContext(ctx, sql)
	if err != nil {
		return nil, mysqlError(err)
	}
	arguments := make([]driver.NamedValue, len(bound))
	for i, value := range bound {
		arguments[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, arguments)
	if err != nil {
		return nil, mysqlError(err)
	}
	var columns []*column
	for i, name := range rows.Columns() {
		declared := rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i)
		precision, scale, _ := rows.(driver.RowsColumnTypePrecisionScale).ColumnTypePrecisionScale(i)
		columns = append(columns, &column{name: name, declared: declared, natural: mysqlType(declared, precision, scale), json: declared == "JSON"})
	}
	for values := make([]driver.Value, len(columns)); ; {
		if err := rows.Next(values); err == io.EOF {
			return columns, mysqlError(cmp.Or(rows.Close(), statement.Close()))
		} else if err != nil {
			return nil, mysqlError(err)
		}
		if err := row(values); err != nil {
			return nil, err
		}
	}
}

func (m *mysqlServer) texts(ctx context.Context, sql string, bound ...driver.Value) (texts []string, err error) {
	_, err = m.query(ctx, sql, bound, func(row []driver.Value) error {
		text, _ := row[0].([]byte)
		texts = append(texts, string(text))
		return nil
	})
	return texts, err
}

func (m *mysqlServer) tables(ctx context.Context, schema string) ([]string, error) {
	return m.texts(ctx, `SELECT table_name FROM information_schema.tables WHERE table_schema = coalesce(nullif(?, ''), database())
		AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1`, schema)
}

func (m *mysqlServer) primaryKey(ctx context.Context, t Table) ([]string, error) {
	return m.texts(ctx, `SELECT column_name FROM information_schema.statistics WHERE table_schema = coalesce(nullif(?, ''), database())
		AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index`, t.Schema, t.Name)
}

func (m *mysqlServer) describe(ctx context.Context, t Table) ([]*column, error) {
	describe := func(list string) ([]*column, error) {
		return m.query(ctx, "SELECT "+list+" FROM "+t.from(m)+" LIMIT 0", nil, func([]driver.Value) error { return nil })
	}
	// The * fails for a user who may read only some columns, and leaves out the invisible ones.
	visible, err := describe("*")
	if err != nil || t.query != "" {
		return visible, err
	}
	names, err := m.texts(ctx, "SHOW COLUMNS FROM "+t.from(m))
	if err != nil || len(names) == len(visible) {
		return visible, err
	}
	for i, name := range names {
		names[i] = m.quote(name)
	}
	return describe(strings.Join(names, ", "))
}

func mysqlType(declared string, precision, scale int64) arrow.DataType {
	if declared == "UNSIGNED BIGINT" {
		return decimalType(20, 0)
	}
	switch declared = strings.TrimPrefix(declared, "UNSIGNED "); declared {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "YEAR", "BIT", "BOOLEAN":
		return bigintType
	case "DECIMAL":
		return decimalType(precision, scale)
	case "FLOAT":
		return floatType
	case "DOUBLE":
		return doubleType
	case "DATE":
		return dateType
	case "DATETIME", "TIMESTAMP":
		return cast.TimestampType
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY", "VECTOR":
		return binaryType
	}
	return textType
}

func (m *mysqlServer) selected(c *column) string {
	switch c.declared {
	case "BIT":
		return "CAST(" + m.quote(c.name) + " AS UNSIGNED)"
	case "TIME":
		// dlt writes all six digits, and a row is known by its values.
		return "CAST(CAST(" + m.quote(c.name) + " AS TIME(6)) AS CHAR)"
	}
	return m.quote(c.name)
}

func (m *mysqlServer) ordered(c *column, typ arrow.DataType) string {
	switch {
	case !sortsAlike(c.natural, typ) || c.json:
		return ""
	case typ.ID() == arrow.STRING:
		return "CAST(CONVERT(" + m.selected(c) + " USING utf8mb4) AS BINARY)"
	}
	return m.selected(c)
}

func (m *mysqlServer) parameter(_ int, typ arrow.DataType) string {
	switch typ := typ.(type) {
	case *arrow.Decimal128Type:
		// Text would be compared as a double.
		return fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", typ.Scale)
	case *arrow.TimestampType:
		return "CAST(? AS DATETIME(6))"
	}
	return "?"
}

func (m *mysqlServer) stream(ctx context.Context, q query, into *batcher) error {
	bound := make([]driver.Value, len(q.bound))
	for i, v := range q.bound {
		switch v.Kind {
		case cast.Int:
			bound[i] = v.Int
		case cast.Float, cast.Float32:
			bound[i] = v.Float
		default:
			bound[i] = boundText(v)
		}
	}
	_, err := m.query(ctx, q.sql, bound, func(row []driver.Value) error {
		for i, c := range q.columns {
			v, known := mysqlValue(c, row[i])
			if !known {
				return fmt.Errorf("the column %q came as a %T, which cannot be read", c.name, row[i])
			}
			if err := into.add(i, v); err != nil {
				return err
			}
		}
		return into.endRow()
	})
	return err
}

func mysqlValue(c *column, value driver.Value) (v cast.Value, known bool) {
	switch value := value.(type) {
	case nil:
	case int64:
		if v = (cast.Value{Kind: cast.Int, Int: value}); c.typ.ID() == arrow.BOOL && value>>1 == 0 {
			v.Kind = cast.Bool
		}
	case float32:
		v = cast.Value{Kind: cast.Float32, Float: float64(value)}
	case float64:
		v = cast.Value{Kind: cast.Float, Float: value}
	case []byte:
		switch v = (cast.Value{Kind: cast.Text, Bytes: value}); c.natural.ID() {
		case arrow.BINARY:
			v.Kind = cast.Binary
		case arrow.DECIMAL128:
			// ZEROFILL pads a number.
			for len(v.Bytes) > 1 && v.Bytes[0] == '0' && v.Bytes[1] != '.' {
				v.Bytes = v.Bytes[1:]
			}
		}
	default:
		return v, false
	}
	return v, true
}
