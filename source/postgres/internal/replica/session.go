package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/source/sqlread"
)

// session is one connection.
type session struct {
	*pgconn.PgConn
	// version is the server's major one.
	version int
}

// With row_security off, the server refuses a read that would lack rows which the stream has.
const beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL row_security = off"

func connect(ctx context.Context, a sqlread.Address, replication bool) (*session, error) {
	conn, err := sqlread.ConnectPostgres(ctx, a, replication)
	if err != nil {
		return nil, err
	}
	s := &session{PgConn: conn}
	if _, err := fmt.Sscanf(conn.ParameterStatus("server_version"), "%d", &s.version); err != nil || s.version < 10 {
		s.close()
		return nil, fault.Unsupportedf("%s needs PostgreSQL 10 or later, and %s is older; use the source sql_database", Kind, a)
	}
	if s.version >= 14 {
		err = s.exec(ctx, "SET idle_session_timeout = 0")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.Close(ctx) // Nothing is left to commit.
}

func (s *session) exec(ctx context.Context, sql string) error {
	return sqlread.PostgresError(s.Exec(ctx, sql).Close())
}

// since returns sql for a server of at least a version, and else otherwise.
func (s *session) since(version int, sql, otherwise string) string {
	if s.version >= version {
		return sql
	}
	return otherwise
}

// query decodes each row of a result by the names of its columns.
func query[T any](ctx context.Context, s *session, sql string, arguments ...string) ([]T, error) {
	bound := make([][]byte, len(arguments))
	for i, argument := range arguments {
		bound[i] = append([]byte{}, argument...)
	}
	result := s.ExecParams(ctx, "SELECT row_to_json(silt_row) FROM ("+sql+") AS silt_row", bound, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, sqlread.PostgresError(result.Err)
	}
	rows := make([]T, len(result.Rows))
	for i, row := range result.Rows {
		if err := json.Unmarshal(row[0], &rows[i]); err != nil {
			return nil, fmt.Errorf("read the server's catalog: %w", err)
		}
	}
	return rows, nil
}

// one is query for a single value.
func one[T any](ctx context.Context, s *session, expression string, arguments ...string) (value T, err error) {
	rows, err := query[struct{ Value T }](ctx, s, "SELECT "+expression+" AS value", arguments...)
	if err != nil {
		return value, err
	}
	return rows[0].Value, nil
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func literal(text string) string    { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
func number(n uint32) string        { return strconv.FormatUint(uint64(n), 10) }
