package restapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/dlt/normalize"
)

// gate is what the resources of one connection share.
type gate struct {
	transport *http.Transport
	cookies   http.CookieJar
	slots     chan struct{}
	rate      *rate.Limiter
}

func newGate(concurrency int, perSecond float64) *gate {
	g := &gate{slots: make(chan struct{}, concurrency), rate: rate.NewLimiter(rate.Limit(perSecond), 1)}
	g.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: concurrency, IdleConnTimeout: 30 * time.Second,
	}
	g.cookies, _ = cookiejar.New(nil) // It never fails.
	return g
}

// client sends the requests of one resource.
type client struct {
	base    *url.URL
	allowed []string
	headers http.Header
	auth    auth
	actions []action
	timeout time.Duration
	largest int64
	policy  retry.Policy
	gate    *gate
	known   *secrets
	warn    func(string)
	// shapings are those of the resource and its parents. address, if it is set, is shown in place of URLs, which hold a masked value.
	shapings []*normalize.Shaping
	address  string
}

// action matches the replies to ignore.
type action struct {
	status  int
	content string
}

type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
}

type reply struct {
	method, status string
	// url is where the reply came from, after any redirect.
	url     *url.URL
	header  http.Header
	body    []byte
	ignored bool
}

// errStatus marks a request that the server has refused for good.
var errStatus = errors.New("refused by the server")

func originOf(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// admit refuses a URL to which the credentials must not go. A bare name in allowed_hosts does not allow a step down from HTTPS.
func (c *client) admit(u *url.URL) error {
	secure := u.Scheme == "https" || u.Scheme == c.base.Scheme
	if originOf(u) == originOf(c.base) || slices.ContainsFunc(c.allowed, func(host string) bool {
		if origin, err := url.Parse(host); err == nil && strings.Contains(host, "://") {
			return originOf(origin) == originOf(u)
		}
		return secure && (strings.EqualFold(host, u.Host) || strings.EqualFold(host, u.Hostname()))
	}) {
		return nil
	}
	return fault.Configf("%s is not at the connection's own origin, %s, so it was not requested; to trust it with the credentials, add %q to allowed_hosts",
		c.show(u), originOf(c.base), c.known.scrub(u.Scheme+"://"+u.Host))
}

// do keeps its slot while it waits to try again, so that a server in trouble gets fewer requests.
func (c *client) do(ctx context.Context, r request) (got *reply, err error) {
	if err := c.admit(r.url); err != nil {
		return nil, err
	}
	select {
	case c.gate.slots <- struct{}{}:
		defer func() { <-c.gate.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = c.policy.Do(ctx, func() error {
		// Other requests may use up a new token before this one is sent again.
		for renewals := 0; ; renewals++ {
			if got, err = c.attempt(ctx, r); !errors.Is(err, errExpired) || renewals == 2 {
				return err
			}
		}
	})
	return got, err
}

var errExpired = errors.New("the access token was refused")

func (c *client) attempt(ctx context.Context, r request) (*reply, error) {
	if err := retry.Sleep(ctx, c.gate.rate.Reserve().Delay()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, fault.Dataf("%s is not a URL that can be requested", c.show(r.url))
	}
	out.URL.User, out.Header = nil, r.header.Clone()
	if host := out.Header.Get("Host"); host != "" {
		out.Host = host
	}
	if err := c.auth.apply(out, c); err != nil {
		return nil, err
	}
	for name, values := range out.Header {
		if strings.ContainsFunc(strings.Join(values, ""), isControl) || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ':' }) {
			return nil, fault.Dataf("the header %q would hold a line break or another character that no header can", c.known.scrub(name))
		}
	}
	sender := http.Client{Transport: c.gate.transport, Jar: c.gate.cookies, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return fault.Configf("the server redirects without end")
		}
		if err := c.admit(next.URL); err != nil {
			return fmt.Errorf("redirected: %w", err)
		}
		next.Header.Del("Referer")
		maps.Copy(next.Header, r.header)
		return c.auth.apply(next, c)
	}}
	in, err := sender.Do(out)
	if err != nil {
		return nil, c.unanswered(r.method, r.url, err)
	}
	defer func() { _ = in.Body.Close() }() // It has only been read.
	var body bytes.Buffer
	body.Grow(int(min(max(in.ContentLength, 0), c.largest)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(in.Body, c.largest+1)); err != nil {
		return nil, c.unanswered(r.method, r.url, err)
	}
	got := &reply{method: r.method, status: statusOf(in), url: in.Request.URL, header: in.Header, body: body.Bytes()}
	got.ignored = slices.ContainsFunc(c.actions, func(a action) bool {
		return (a.status == 0 || a.status == in.StatusCode) && bytes.Contains(got.body, []byte(a.content))
	})
	switch {
	case in.StatusCode/100 == 2 && int64(len(got.body)) > c.largest:
		return nil, fault.Dataf("%s %s: the page has more than %d bytes; ask for smaller pages, or raise max_page_size", r.method, c.show(got.url), c.largest)
	case got.ignored || in.StatusCode/100 == 2:
		return got, nil
	case in.StatusCode == http.StatusUnauthorized && c.auth.tokens != nil:
		c.auth.tokens.refused(out.Header.Get("Authorization"))
		return nil, fault.Newf(errExpired, "%s", c.describe(got))
	}
	return nil, judge(errors.New(c.describe(got)), in)
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

func statusOf(r *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", r.StatusCode, http.StatusText(r.StatusCode)))
}

func judge(err error, r *http.Response) error {
	if r.StatusCode == http.StatusTooManyRequests || r.StatusCode == http.StatusRequestTimeout || r.StatusCode >= 500 ||
		r.StatusCode == http.StatusForbidden && r.Header.Get("Retry-After") != "" {
		return retry.After(retry.Transient(err), r.Header)
	}
	return fault.Newf(errStatus, "%w", err)
}

func (c *client) describe(r *reply) string {
	// A link may have brought secrets of its own, which the body repeats.
	var linked secrets
	linked.addQuery(r.url.Query())
	return fmt.Sprintf("%s %s: %s: %s", r.method, c.show(r.url), r.status, c.excerpt([]byte(linked.scrub(c.known.scrub(string(r.body[:min(len(r.body), searched)]))))))
}

// badReply reports a reply that came well, and cannot be used.
func (c *client) badReply(r *reply, format string, args ...any) error {
	return fault.Dataf("%s. The reply to %s", c.known.scrub(fmt.Sprintf(format, args...)), c.describe(r))
}

// scrubbed is an error whose own text may hold a secret.
type scrubbed struct {
	text  string
	cause error
}

func (e scrubbed) Error() string { return e.text }
func (e scrubbed) Unwrap() error { return e.cause }

func (c *client) unanswered(method string, u *url.URL, err error) error {
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err
	}
	text := c.known.scrub(err.Error())
	if errors.Is(err, context.DeadlineExceeded) {
		text = fmt.Sprintf("no whole reply within the request_timeout of %s", c.timeout)
	}
	return retry.Transport(scrubbed{fmt.Sprintf("%s %s: %s", method, c.show(u), text), err})
}
