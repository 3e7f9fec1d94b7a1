// Package codec decodes keys and values, with the schemas that a registry has for them.
package codec

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/source/kafka/internal/broker"
)

// Layout gathers values of one schema as typed rows.
type Layout interface {
	Schema() *arrow.Schema
	// Append adds a row. If it fails, the rows so far are dropped too.
	Append(value []byte) error
	// Batch takes the rows out.
	Batch() arrow.RecordBatch
}

// Schema is a Layout that a registry has described.
type Schema interface {
	Layout
	JSON(value []byte) ([]byte, error)
}

// Registry keeps the schemas that it has fetched. Its errors are fault.ErrData only where the record is to blame.
type Registry struct {
	client   *sr.Client
	http     *http.Client
	retry    retry.Policy
	rowLimit int64
	warn     func(string)
	known    map[schemaID]*registered
}

type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return id.guid
	}
	return fmt.Sprint(id.number)
}

// registered has one of its fields, or none for a JSON schema.
type registered struct {
	avro  *Avro
	proto *protoFile
}

// NewRegistry makes no request yet. No decoded row may be larger than rowLimit.
func NewRegistry(c broker.Connection, rowLimit int64, warn func(string)) (*Registry, error) {
	settings := c.Registry
	var urls []string
	for _, text := range settings.URLs {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fault.Configf("schema_registry_url must start with http:// or https://, and name a host")
		}
		if password, _ := u.User.Password(); u.User != nil && settings.Username == "" {
			settings.Username, settings.Password = u.User.Username(), password
		}
		u.User = nil
		urls = append(urls, strings.TrimSuffix(u.String(), "/"))
	}
	r := &Registry{retry: retry.Policy{Limits: c.Limits}, rowLimit: rowLimit, warn: warn, known: map[schemaID]*registered{}}
	r.http = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings.TLS}}
	options := []sr.ClientOpt{sr.URLs(urls...), sr.HTTPClient(r.http), sr.UserAgent("silt")}
	if settings.Username != "" {
		options = append(options, sr.BasicAuth(settings.Username, settings.Password))
	}
	var err error
	r.client, err = sr.NewClient(options...)
	return r, err
}

// Close ends the connections.
func (r *Registry) Close() { r.http.CloseIdleConnections() }

// Check tries the address and the login.
func (r *Registry) Check(ctx context.Context) error {
	return r.ask(ctx, func() error {
		_, err := r.client.Subjects(ctx)
		return err
	})
}

func (r *Registry) ask(ctx context.Context, request func() error) error {
	const noSuchSubject, noSuchSchema = 40401, 40403
	return r.retry.Do(ctx, func() error {
		err := request()
		reply, replied := errors.AsType[*sr.ResponseError](err)
		switch {
		case err == nil:
			return nil
		case !replied:
			return retry.Transport(fmt.Errorf("the schema registry: %w", err))
		case reply.ErrorCode >= noSuchSubject && reply.ErrorCode <= noSuchSchema:
			return fault.Dataf("the registry does not have it: %s", reply.Message)
		case reply.StatusCode >= 500 || reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusRequestTimeout:
			return retry.Transient(fmt.Errorf("the schema registry answers %s with status %d", reply.URL, reply.StatusCode))
		}
		return fault.Configf("the schema registry answers %s with status %d; check schema_registry_url, schema_registry_username and "+
			"schema_registry_password", reply.URL, reply.StatusCode)
	})
}

const frameBytes = 5

// IsFramed reports data that starts with a schema's id, or has one in its header, which may be nil.
func IsFramed(data, header []byte) bool {
	return header != nil || len(data) >= frameBytes && data[0] == 0
}

// BareJSON takes the registry's framing off JSON, if it has any.
func BareJSON(data []byte) []byte {
	if IsFramed(data, nil) {
		return data[frameBytes:]
	}
	return data
}

// Unframe returns the writer's schema, which is nil for JSON, and the value itself.
// header is the record's __value_schema_id or __key_schema_id, or nil.
func (r *Registry) Unframe(ctx context.Context, data, header []byte) (Schema, []byte, error) {
	const glueBytes, glueVersion = 18, 3
	var wire sr.ConfluentHeader
	frame := header
	switch {
	case header != nil:
	case len(data) >= glueBytes && data[0] == glueVersion:
		return nil, nil, fault.Dataf("it is framed for the registry of AWS Glue, and silt reads only Confluent's framing")
	case IsFramed(data, nil):
		frame = data
	}
	number, guid, rest, err := wire.DecodeIDOrGUID(frame)
	if err != nil {
		return nil, nil, fault.Dataf("it has no schema id, in its first five bytes or in a header")
	}
	s, err := r.lookUp(ctx, schemaID{number, guid})
	if err != nil {
		return nil, nil, err
	}
	var schema Schema
	if s.avro != nil {
		schema = s.avro
	} else if s.proto != nil {
		if schema, rest, err = s.proto.message(rest); err != nil {
			return nil, nil, err
		}
	}
	if header != nil {
		rest = data
	}
	return schema, rest, nil
}

func (r *Registry) lookUp(ctx context.Context, id schemaID) (*registered, error) {
	if s := r.known[id]; s != nil {
		return s, nil
	}
	s, err := r.fetch(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", id, err)
	}
	// A stream can meet any number of schemas in its life.
	const most = 1000
	if len(r.known) >= most {
		clear(r.known)
	}
	r.known[id] = s
	return s, nil
}

func (r *Registry) fetch(ctx context.Context, id schemaID) (*registered, error) {
	var s sr.Schema
	err := r.ask(ctx, func() (err error) {
		if id.guid == "" {
			s, err = r.client.SchemaByID(ctx, id.number)
			return err
		}
		found, err := r.client.SchemaByGUID(ctx, id.guid)
		s = found.Schema
		return err
	})
	if err != nil || s.Type == sr.TypeJSON {
		return &registered{}, err
	}
	references, err := r.references(ctx, s, map[sr.SchemaReference]bool{}, nil)
	if err != nil {
		return nil, err
	}
	if s.Type == sr.TypeProtobuf {
		file, err := compileProto(s.Schema, references, r.warn)
		return &registered{proto: file}, err
	}
	avro, err := newAvro(s.Schema, references, r.rowLimit)
	return &registered{avro: avro}, err
}

// reference is a schema that another one uses, by the name that it has there.
type reference struct{ name, text string }

// references appends all that s needs, each after those that it needs itself.
func (r *Registry) references(ctx context.Context, s sr.Schema, seen map[sr.SchemaReference]bool, all []reference) ([]reference, error) {
	for _, ref := range s.References {
		// A name can be defined once, whichever versions are asked for.
		name := sr.SchemaReference{Name: ref.Name}
		if seen[name] {
			continue
		}
		seen[name] = true
		var found sr.SubjectSchema
		err := r.ask(ctx, func() (err error) {
			found, err = r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
			return err
		})
		if err == nil {
			all, err = r.references(ctx, found.Schema, seen, all)
		}
		if err != nil {
			return nil, fmt.Errorf("its reference %s: %w", ref.Name, err)
		}
		all = append(all, reference{ref.Name, found.Schema.Schema})
	}
	return all, nil
}
