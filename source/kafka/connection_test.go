package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

// certify writes a certificate that signs itself, for both ends, with its key.
func certify(t *testing.T) (file string, config *tls.Config) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	pair, err := tls.X509KeyPair(text, text)
	if file = filepath.Join(t.TempDir(), "all.pem"); err != nil || os.WriteFile(file, text, 0o600) != nil {
		t.Fatal("no certificate", err)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(text)
	return file, &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
}

func TestSASLOverTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	const password = "s3cret-word"
	file, secure := certify(t)
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.TLS(secure), kfake.EnableSASL()}
	for _, mechanism := range mechanisms {
		options = append(options, kfake.Superuser(mechanism, "silt", password))
	}
	w := worldOf(t, options, set("security_protocol", "SASL_SSL"), set("sasl_username", "silt"), set("sasl_password", password), set("retry_timeout", "50ms"))
	w.producer = w.client(kgo.DialTLSConfig(secure), kgo.SASL(plain.Auth{User: "silt", Pass: password}.AsMechanism()))
	w.refuse(nil, "certificate")
	w.hints = append(w.hints, set("ssl_ca_location", file))
	w.refuse(nil, "certificate")
	w.hints = append(w.hints, set("ssl_certificate_location", file), set("ssl_key_location", file))
	for id, mechanism := range mechanisms {
		w.put(0, id)
		w.run(set("sasl_mechanisms", mechanism))
		_, err := w.try(set("sasl_mechanisms", mechanism), set("sasl_password", password+"x"))
		if err == nil || strings.Contains(err.Error(), password) || !strings.Contains(err.Error(), "security_protocol") {
			t.Errorf("%s with a wrong password: %v", mechanism, err)
		}
	}
	w.Want("t", "id", "0 1 2")
}

func TestTheProbeLoadsNothing(t *testing.T) {
	w := newWorld(t, 2, set("group_id", "g"))
	w.registry()
	w.put(0, 1)
	var found []string
	probe := extract.Kinds()["kafka"].Probe(func(_, detail string) { found = append(found, detail) })
	w.Must(laketest.ErrorOf(w.Run(t.Context(), pipeline.FromReader("t", probe, w.hints...), set("topics", "t"), set("bootstrap_servers", w.cluster.ListenAddrs()[0]))))
	if len(found) != 4 || len(w.Objects("")) > 0 {
		t.Errorf("it found %q, and wrote %q", found, w.Objects(""))
	}
}

func TestWrongSettings(t *testing.T) {
	w := newWorld(t, 1)
	for words, hints := range map[string][]pipeline.Hint{
		"cannot replace":            {pipeline.Replace()},
		"cannot mirror":             {set("strategy", "mirror")},
		"incremental_key":           {pipeline.Incremental("id")},
		"did you mean t?":           {set("topics", "tt")},
		"no topic matches":          {set("topics", "x*")},
		"neither a name nor a glob": {set("topics", "t[")},
		"schema_registry_url":       {set("value_format", "avro")},
		"not earliest":              {set("start_from", "soon")},
		"SASL_PLAINTEXT":            {set("sasl_username", "u")},
		"nowhere.pem":               {set("ssl_ca_location", "nowhere.pem"), set("security_protocol", "SSL")},
		"keeps a replica":           {debezium, pipeline.Append()},
		"number of a partition":     {set("partitions", "day")},
	} {
		w.refuse(pipeline.ErrConfig, words, hints...)
	}
	if _, err := w.Diff(t.Context(), w.resource()); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("a diff gave %v", err)
	}
}

func TestAFrozenBrokerEndsTheRun(t *testing.T) {
	for _, request := range []kmsg.Key{kmsg.ApiVersions, kmsg.ListOffsets, kmsg.Fetch} {
		t.Run(request.Name(), func(t *testing.T) {
			w := newWorld(t, 1, set("retry_timeout", "100ms"))
			w.put(0, 1)
			w.cluster.ControlKey(request.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				w.cluster.KeepControl()
				return nil, nil, true
			})
			w.refuse(nil, "no answer within 2s")
		})
	}
}
