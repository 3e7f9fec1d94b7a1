// Package broker connects to a Kafka cluster, and fetches committed records from exact offsets.
package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/config"
)

var tlsKeys = []string{"ssl_ca_location", "ssl_certificate_location", "ssl_key_location"}

// Keys are those of a connection.
var Keys = slices.Concat(tlsKeys, []string{
	"bootstrap_servers", "group_id", "security_protocol", "sasl_mechanisms", "sasl_username", "sasl_password",
	"schema_registry_url", "schema_registry_username", "schema_registry_password", "schema_registry_ca_location", "retry_timeout",
})

// Connection is how to reach a cluster and its schema registry.
type Connection struct {
	Servers  []string
	Protocol string
	Limits   retry.Limits
	Registry Registry

	tls  *tls.Config
	sasl sasl.Mechanism
}

// Registry has no URLs if there is none.
type Registry struct {
	URLs               []string
	Username, Password string
	TLS                *tls.Config
}

// ReadConnection reads a section with dlt's keys, and the files that it names.
func ReadConnection(s config.Section) (Connection, error) {
	s.Only(Keys...)
	c := Connection{
		Servers:  s.Names("bootstrap_servers"),
		Protocol: cmp.Or(s.Choice("security_protocol", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), "plaintext"),
		Limits:   retry.Limits{Timeout: s.Duration("retry_timeout", time.Duration(0))},
		Registry: Registry{
			URLs: s.Names("schema_registry_url"), Username: s.String("schema_registry_username"), Password: s.String("schema_registry_password"),
		},
	}
	if len(c.Servers) == 0 {
		return c, cmp.Or(s.Err(), s.Missing("bootstrap_servers", "set it to host:port, in a section under [connections] that connection names"))
	}
	for i, server := range c.Servers {
		if strings.Contains(server, "@") {
			s.Fail("bootstrap_servers", "it takes host:port; a login goes in sasl_username and sasl_password")
		}
		if _, address, hasScheme := strings.Cut(server, "://"); hasScheme {
			c.Servers[i] = address
		}
	}
	secure := readTLS(s)
	if strings.HasSuffix(c.Protocol, "ssl") {
		c.tls = secure
	} else if !slices.ContainsFunc(c.Registry.URLs, func(url string) bool { return strings.HasPrefix(url, "https:") }) {
		needs(s, `security_protocol = "SSL" or "SASL_SSL"`, tlsKeys...)
	}
	if strings.HasPrefix(c.Protocol, "sasl") {
		c.sasl = readSASL(s)
	} else {
		needs(s, `security_protocol = "SASL_SSL" or "SASL_PLAINTEXT"`, "sasl_mechanisms", "sasl_username", "sasl_password")
	}
	if c.Registry.TLS = secure.Clone(); s.Has("schema_registry_ca_location") {
		c.Registry.TLS.RootCAs = addAuthorities(s, "schema_registry_ca_location", x509.NewCertPool())
	} else if system, err := systemAuthorities(s, c.Registry); err == nil && system != nil {
		c.Registry.TLS.RootCAs = addAuthorities(s, "ssl_ca_location", system)
	}
	if len(c.Registry.URLs) == 0 {
		needs(s, "a schema_registry_url", "schema_registry_username", "schema_registry_password", "schema_registry_ca_location")
	}
	return c, s.Err()
}

// systemAuthorities returns them if the brokers' own would otherwise hide them from a registry, which often has a public certificate.
func systemAuthorities(s config.Section, r Registry) (*x509.CertPool, error) {
	if len(r.URLs) == 0 || !s.Has("ssl_ca_location") {
		return nil, nil
	}
	return x509.SystemCertPool()
}

func needs(s config.Section, what string, keys ...string) {
	for _, key := range keys {
		if s.String(key) != "" {
			s.Fail(key, "it needs %s", what)
		}
	}
}

func readTLS(s config.Section) *tls.Config {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.Has("ssl_ca_location") {
		c.RootCAs = addAuthorities(s, "ssl_ca_location", x509.NewCertPool())
	}
	certificate, key := s.Location("ssl_certificate_location"), s.Location("ssl_key_location")
	if certificate == "" {
		needs(s, "an ssl_certificate_location", "ssl_key_location")
		return c
	}
	pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
	if err != nil {
		s.Fail("ssl_certificate_location", "%v; it and ssl_key_location take PEM files, the key without a password", err)
	}
	c.Certificates = []tls.Certificate{pair}
	return c
}

func addAuthorities(s config.Section, key string, pool *x509.CertPool) *x509.CertPool {
	if text, err := os.ReadFile(s.Location(key)); err != nil {
		s.Fail(key, "%v", err)
	} else if !pool.AppendCertsFromPEM(text) {
		s.Fail(key, "the file has no certificate in PEM")
	}
	return pool
}

func readSASL(s config.Section) sasl.Mechanism {
	user, password := s.String("sasl_username"), s.String("sasl_password")
	if user == "" || password == "" {
		s.Fail("security_protocol", "SASL needs sasl_username and sasl_password")
	}
	switch s.Choice("sasl_mechanisms", "plain", "scram-sha-256", "scram-sha-512") {
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}
