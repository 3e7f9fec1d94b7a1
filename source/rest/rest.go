// Package rest reads HTTP APIs that answer in JSON, by the settings of dlt's rest_api source.
package rest

import (
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/rest/internal/restapi"
)

func init() {
	extract.Register(extract.Kind{Name: restapi.Kind, Keys: restapi.Keys, Declare: restapi.Declare, Probe: restapi.Probe})
}

// Resource returns a resource of the rows of one endpoint. Run it together with those that depend on it, through [pipeline.All],
// and its pages are requested once for all.
//
// url is the API's base. endpoint is a path, or all of dlt's keys as a JSON object or an inline TOML table, such as
// `{ path = "tickets", paginator = "header_link" }`. Either may be empty, and is then taken from the resource's settings.
// Use [pipeline.Setting] for connection, include_from_parent and the other keys.
func Resource(name, url, endpoint string, hints ...pipeline.Hint) *pipeline.Resource {
	var own []pipeline.Hint
	if url != "" {
		own = append(own, pipeline.Setting("url", url))
	}
	if endpoint != "" {
		own = append(own, pipeline.Setting("endpoint", endpoint))
	}
	return pipeline.FromReader(name, restapi.Reader{}, append(own, hints...)...)
}
