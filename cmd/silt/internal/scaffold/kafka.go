package scaffold

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/silt/silt/internal/base/fault"
)

// topicOf takes host:port/topic. Either part may be missing.
func topicOf(url string) (project, error) {
	if strings.Contains(url, "@") {
		return project{}, fault.Configf("--url takes host:port/topic; put the login in the secrets.toml that silt init writes")
	}
	if _, rest, hasScheme := strings.Cut(url, "://"); hasScheme {
		url = rest
	}
	servers, topic, _ := strings.Cut(url, "/")
	return project{
		resources: []string{"events"},
		secrets: fmt.Sprintf(`
[connections.broker]
bootstrap_servers = %s
# security_protocol = "SASL_SSL"
# sasl_mechanisms = "SCRAM-SHA-512"
# sasl_username = "silt"
# sasl_password = "..."
# schema_registry_url = "https://registry.example.com"
`, quote(cmp.Or(servers, "localhost:9092"))),
		config: fmt.Sprintf(`
[resources.events]
source = "kafka"
connection = "broker"
topics = %s    # a name, a list or a glob
# value_format = "avro"
# envelope = "debezium"
`, quote(cmp.Or(topic, "events"))),
	}, nil
}
