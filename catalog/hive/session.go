package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
)

// metastore has the addresses of servers that stand in for each other.
type metastore struct{ addresses []string }

func open(_ context.Context, config catalog.Config) (catalog.Catalog, error) {
	var m metastore
	for uri := range strings.SplitSeq(config.URI, ",") {
		if uri = strings.TrimSpace(uri); !strings.Contains(uri, "://") {
			uri = "thrift://" + uri
		}
		u, err := url.Parse(strings.TrimRight(uri, "/"))
		if err != nil || u.Scheme != "thrift" || u.Hostname() == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
			return nil, fault.Configf("the catalog's uri must look like thrift://host:9083, with no password, path or query")
		}
		m.addresses = append(m.addresses, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9083")))
	}
	return m, nil
}

func (m metastore) String() string {
	return "the Hive metastore at thrift://" + strings.Join(m.addresses, ",thrift://")
}

// session is one connection.
type session struct {
	protocol *thrift.TBinaryProtocol
	sequence int32
}

// with runs work on a connection of its own, and again on another if that breaks.
func (m metastore) with(ctx context.Context, work func(*session) error) error {
	return entry.Request(ctx, nil, nil, func() error {
		conn, err := m.dial(ctx)
		if err != nil {
			return fmt.Errorf("no answer from the server: %w; check the catalog's uri and the network", err)
		}
		defer func() { _ = conn.Close() }()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		config := &thrift.TConfiguration{MaxMessageSize: entry.LongestReply, TBinaryStrictRead: new(true)}
		return work(&session{protocol: thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), config)})
	})
}

func (m metastore) dial(ctx context.Context) (conn net.Conn, err error) {
	for i, address := range m.addresses {
		var dialer net.Dialer
		if i < len(m.addresses)-1 {
			dialer.Timeout = 2 * time.Second
		}
		if conn, err = dialer.DialContext(ctx, "tcp", address); err == nil {
			break
		}
	}
	return conn, err
}

var errUnknownMethod = errors.New("the server lacks a method")

// thrown is an exception that a method declares, by its number there.
type thrown struct {
	number          int16
	method, message string
}

func (e thrown) Error() string { return fmt.Sprintf("%s was refused: %s", e.method, e.message) }

func threw(err error, number int16) bool {
	e, ok := errors.AsType[thrown](err)
	return ok && e.number == number
}

// call returns a method's result.
func (s *session) call(ctx context.Context, method string, arguments ...value) (value, error) {
	kind, reply, err := s.exchange(ctx, method, arguments)
	switch {
	case retry.IsUnanswered(err):
		return value{}, retry.Transient(fmt.Errorf("the connection broke, as it does with a server that needs Kerberos or TLS: %w", err))
	case err != nil:
		return value{}, errNotThrift
	case kind == thrift.EXCEPTION && reply[2].number == thrift.UNKNOWN_METHOD:
		return value{}, fmt.Errorf("%w, %s; check that the catalog's uri names the metastore, and not HiveServer2", errUnknownMethod, method)
	case kind == thrift.EXCEPTION:
		return value{}, retry.Transient(fmt.Errorf("%s failed: %s", method, reply[1].text))
	}
	for number, exception := range reply {
		if number != 0 {
			message, _, _ := strings.Cut(exception.fields[1].text, "\n")
			return value{}, thrown{number, method, message}
		}
	}
	return reply[0], nil
}

func (s *session) exchange(ctx context.Context, method string, arguments []value) (thrift.TMessageType, fields, error) {
	s.sequence++
	p, numbered := s.protocol, fields{}
	for i, argument := range arguments {
		numbered[int16(i+1)] = argument
	}
	if err := cmp.Or(p.WriteMessageBegin(ctx, method, thrift.CALL, s.sequence), structOf(numbered).write(ctx, p), p.Flush(ctx)); err != nil {
		return 0, nil, err
	}
	name, kind, sequence, err := p.ReadMessageBegin(ctx)
	if err != nil {
		return 0, nil, err
	}
	if name != method || sequence != s.sequence || kind != thrift.REPLY && kind != thrift.EXCEPTION {
		return 0, nil, errNotThrift
	}
	reply, err := (&decoder{TBinaryProtocol: p}).readFields(ctx, 0)
	return kind, reply, err
}
