package unity

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/store/remote"
	"github.com/silt/silt/internal/store/storeoption"
)

const apiPath = "/api/2.1/unity-catalog"

var errNotUnity = errors.New("the server does not answer as Unity Catalog does; check the catalog's uri")

type client struct {
	server string
	config catalog.Config
	http   *http.Client
	// principal is nil unless tokens come from a service principal.
	principal *retry.Lease[*credentials.Secret]
}

func open(_ context.Context, config catalog.Config) (catalog.Catalog, error) {
	u, err := remote.Endpoint("the catalog's uri", config.URI, &storeoption.Options{})
	switch hasID, hasSecret := config.ClientID != "", config.ClientSecret.Reveal() != ""; {
	case err != nil:
		return nil, err
	case config.Name == "":
		return nil, fault.Configf("Unity Catalog needs catalog_name")
	case hasID != hasSecret, hasID && config.Token.Reveal() != "":
		return nil, fault.Configf("Unity Catalog takes either a token, or both client_id and client_secret")
	}
	config.Token = credentials.NewSecret(strings.TrimSpace(config.Token.Reveal()))
	u.Fragment = ""
	c := &client{server: strings.TrimSuffix(u.String(), apiPath), config: config}
	c.http = entry.Client(&http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true})
	if config.ClientID != "" {
		c.principal = retry.NewLease(c.signIn)
	}
	return c, nil
}

func (c *client) String() string { return "Unity Catalog " + c.config.Name + " at " + c.server }

func (c *client) signIn(ctx context.Context) (*credentials.Secret, time.Time, error) {
	flow := clientcredentials.Config{
		ClientID: c.config.ClientID, ClientSecret: c.config.ClientSecret.Reveal(),
		TokenURL: c.server + "/oidc/v1/token", Scopes: []string{"all-apis"}, AuthStyle: oauth2.AuthStyleInHeader,
	}
	token, err := flow.Token(context.WithValue(ctx, oauth2.HTTPClient, c.http))
	if err == nil {
		return new(credentials.NewSecret(token.AccessToken)), token.Expiry, nil
	}
	// The body of a refusal is left out, since it may repeat the secret in any encoding.
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		err = remote.Unanswered(err, "the catalog's uri")
	case refusal.Response.StatusCode >= http.StatusInternalServerError, refusal.Response.StatusCode == http.StatusTooManyRequests:
		err = remote.Status(refusal.Response.StatusCode, "", "")
	default:
		err = remote.Rejected(fmt.Sprintf("status %d", refusal.Response.StatusCode), "the catalog's client_id and client_secret")
	}
	return nil, time.Time{}, err
}

// call sends input, unless it is nil, and decodes the answer into output, likewise. What is missing is fs.ErrNotExist.
func (c *client) call(ctx context.Context, method, path string, input, output any) error {
	var body []byte
	if input != nil {
		var err error
		if body, err = json.Marshal(input); err != nil {
			return err
		}
	}
	var renew func(context.Context, time.Time) bool
	if c.principal != nil {
		renew = c.principal.Renew
	}
	return entry.Request(ctx, renew, []credentials.Secret{c.config.ClientSecret}, func() (err error) {
		token := &c.config.Token
		if c.principal != nil {
			if token, err = c.principal.Get(ctx); err != nil {
				return err
			}
		}
		if err := c.send(ctx, *token, method, path, body, output); err != nil {
			return remote.Scrub(err, []credentials.Secret{*token})
		}
		return nil
	})
}

func (c *client) send(ctx context.Context, token credentials.Secret, method, path string, body []byte, output any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.server+apiPath+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if token.Reveal() != "" {
		request.Header.Set("Authorization", "Bearer "+token.Reveal())
	}
	reply, answer, err := entry.Send(c.http, request, "the catalog's uri")
	switch {
	case err != nil:
		return err
	case reply.StatusCode/100 != 2:
		return retry.After(explain(reply.StatusCode, answer), reply.Header)
	case output != nil && json.Unmarshal(answer, output) != nil:
		return errNotUnity
	}
	return nil
}

func explain(status int, answer []byte) error {
	var problem struct {
		Code    string `json:"error_code"`
		Message string
		// Error is how the routes under /delta report.
		Error struct{ Message string }
	}
	_ = json.Unmarshal(answer, &problem) // A proxy's page leaves only the status to go by.
	detail := strings.Trim(problem.Code+": "+cmp.Or(problem.Message, problem.Error.Message), ": .")
	switch {
	// A name that is taken is 409 or 400, by the server's release.
	case status == http.StatusConflict, strings.HasSuffix(problem.Code, "ALREADY_EXISTS"):
		return fmt.Errorf("%w (%s)", entry.ErrRace, detail)
	case status == http.StatusNotFound:
		return fault.Newf(fs.ErrNotExist, "status 404 (%s); check the catalog's uri and catalog_name", cmp.Or(detail, "Not Found"))
	case status == http.StatusMethodNotAllowed:
		status = http.StatusNotImplemented
	}
	return remote.Status(status, detail, "the rights that docs/catalogs.md lists")
}
