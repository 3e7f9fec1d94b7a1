package hive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
)

var table = catalog.Table{
	Database: "d", Name: "t", Location: "s3://b/t", Schema: arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil),
}

func serve(t *testing.T, handle func(net.Conn)) catalog.Catalog {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			handle(conn)
			_ = conn.Close()
		}
	}()
	c, err := catalog.Open(t.Context(), catalog.Config{Type: "hive", URI: listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAnOldMetastoreGetsBackAllThatItSent(t *testing.T) {
	ctx, altered := t.Context(), make(chan fields, 1)
	present := fields{
		tableParameters: mapOf(entry.Parameters(nil)), 99: listOf(thrift.I64, []value{{typ: thrift.I64, number: 7}}),
		tableStorage: structOf(fields{
			storageLocation: text("s3a://b/t"), storageColumns: listOf(thrift.STRUCT, []value{structOf(fields{1: text("id"), 2: text("int"), 3: text("the key")})}),
		}),
	}
	c := serve(t, func(conn net.Conn) {
		p := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil)
		for {
			method, _, sequence, err := p.ReadMessageBegin(ctx)
			if err != nil {
				return
			}
			arguments, _ := (&decoder{TBinaryProtocol: p}).readFields(ctx, 0)
			kind, reply := thrift.REPLY, fields{}
			switch method {
			case "get_table":
				reply[0] = structOf(present)
			case "alter_table":
				altered <- arguments[3].fields
			default:
				kind, reply[2] = thrift.EXCEPTION, value{typ: thrift.I32, number: thrift.UNKNOWN_METHOD}
			}
			_ = errors.Join(p.WriteMessageBegin(ctx, method, kind, sequence), structOf(reply).write(ctx, p), p.Flush(ctx))
		}
	})
	if got, err := c.Register(ctx, table); got != catalog.Updated || err != nil {
		t.Fatal(got, err)
	}
	got := <-altered
	column := got[tableStorage].fields[storageColumns].items[0].fields
	if got[99].items[0].number != 7 || column[columnType].text != "bigint" || column[columnComment].text != "the key" {
		t.Fatal(got)
	}
}

func TestServersThatAreNoMetastore(t *testing.T) {
	for name, c := range map[string]struct {
		handle func(net.Conn)
		want   error
	}{
		"silent":   {func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, catalog.ErrUnavailable},
		"hangs up": {func(net.Conn) {}, catalog.ErrUnavailable},
		"HTTP": {func(conn net.Conn) {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}, errNotThrift},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if _, err := serve(t, c.handle).Register(ctx, table); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
}

func TestURIs(t *testing.T) {
	c, err := open(t.Context(), catalog.Config{URI: "thrift://a:1/, b,[::1]:2"})
	if err != nil || !slices.Equal(c.(metastore).addresses, []string{"a:1", "b:9083", "[::1]:2"}) {
		t.Error(c, err)
	}
	for _, uri := range []string{"", "a,", "http://a", "thrift://u:hunter2@a", "thrift://a?p=hunter2", "a:port"} {
		if _, err := open(t.Context(), catalog.Config{URI: uri}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", uri, err)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	ctx := context.Background()
	encode := func(v fields) []byte {
		out := thrift.NewTMemoryBuffer()
		_ = structOf(v).write(ctx, thrift.NewTBinaryProtocolConf(out, nil))
		return out.Bytes()
	}
	decode := func(data []byte) (fields, error) {
		p := thrift.NewTBinaryProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}, &thrift.TConfiguration{MaxMessageSize: entry.LongestReply})
		return (&decoder{TBinaryProtocol: p}).readFields(ctx, 0)
	}
	f.Add(encode(fields{1: mapOf(map[string]string{"a": "b"}), 2: columnList([]entry.Column{{Name: "a", Type: "int"}}, nil), 3: {typ: thrift.DOUBLE}}))
	f.Add(bytes.Repeat([]byte{byte(thrift.STRUCT), 0, 1}, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decode(data)
		if err != nil {
			return
		}
		if second, err := decode(encode(first)); err != nil || !bytes.Equal(encode(first), encode(second)) {
			t.Fatal(first, second, err)
		}
	})
}
