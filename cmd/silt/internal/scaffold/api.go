package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline"
)

const apiKind = "rest_api"

// detectedSelector finds the setting in the probe's report. Once it is written down, another list in a later reply is not taken for the rows.
var detectedSelector = regexp.MustCompile(`detected data_selector = ("(?:[^"\\]|\\["\\])*")`)

// fromAPI declares the endpoint at a URL. Its query may hold a key, and so stays with the connection, in secrets.toml.
func fromAPI(ctx context.Context, address string) (project, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return project{}, fault.Configf("%s has no sample; give an endpoint as --url https://api.example.org/v2/tickets", apiKind)
	}
	whole := u.EscapedPath()
	cut := strings.LastIndexByte(strings.TrimRight(whole, "/"), '/') + 1
	name := cmp.Or(strings.Trim(path.Base(strings.TrimSuffix(u.Path, ".json")), "/."), "api")
	name, endpoint := naming.Legacy(naming.Normalize(name)), whole[cut:]
	base := (&url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}).String() + whole[:cut] + strings.TrimSuffix("?"+u.RawQuery, "?")

	found, err := tryAPI(ctx, name, base, endpoint)
	// An API that wants credentials has still shown that it is there.
	if err != nil && (strings.Contains(err.Error(), ": 401 Unauthorized: ") || strings.Contains(err.Error(), ": 403 Forbidden: ")) {
		found, err = "The server wants credentials: set auth in secrets.toml, and try it with silt check", nil
	} else if err != nil && strings.Contains(err.Error(), "no paginator was detected") {
		found, err = "The server has more pages, and does not show how to reach them: set the endpoint's paginator, and try it with silt check", nil
	}
	keys := "path = " + quote(endpoint)
	if m := detectedSelector.FindStringSubmatch(found); m != nil && m[1] != `"$"` {
		keys += ", " + m[0][len("detected "):]
	}
	return project{
		resources: []string{name}, note: found,
		secrets: "\n[connections.api]\nurl = " + quote(base) + "\n# auth = { type = \"bearer\", token = \"...\" }\n",
		config: "\n# Each run reads all pages. To read only what has changed, merge by a primary_key, and add to the endpoint:\n" +
			"# incremental = { cursor_path = \"updated_at\", start_param = \"since\" }\n" +
			fmt.Sprintf("[resources.%s]\nsource = %q\nconnection = \"api\"\nwrite_disposition = \"replace\"\nendpoint = { %s }\n", name, apiKind, keys),
	}, err
}

func tryAPI(ctx context.Context, name, base, endpoint string) (found string, err error) {
	// The probe writes nothing, wherever the bucket is.
	p, err := pipeline.New("silt", pipeline.BucketURL("lake"))
	if err != nil {
		return "", err
	}
	reader := extract.Kinds()[apiKind].Probe(func(_, detail string) { found = detail })
	_, err = p.Run(ctx, pipeline.FromReader(name, reader, pipeline.Setting("url", base), pipeline.Setting("endpoint", "{ path = "+quote(endpoint)+" }")))
	return found, err
}
