package entry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/store/remote"
)

// LongestReply bounds what is read from a server.
const LongestReply = 32 << 20

// ErrRace is an entry that another writer has made, changed or dropped since it was read.
var ErrRace = errors.New("another writer keeps changing the entry")

// Settle calls register, which reads an entry and then writes it, again after ErrRace.
func Settle(ctx context.Context, register func() (catalog.Outcome, error)) (catalog.Outcome, error) {
	const tries, pause = 4, 50 * time.Millisecond
	for try := 1; ; try++ {
		outcome, err := register()
		if err == nil {
			return outcome, nil
		}
		if !errors.Is(err, ErrRace) || try == tries || retry.Sleep(ctx, time.Duration(try)*pause) != nil {
			return "", err
		}
	}
}

// Request repeats attempt only briefly, since a load waits for it and the next run catches up. renew is as in retry.Policy.
func Request(ctx context.Context, renew func(context.Context, time.Time) bool, secrets []credentials.Secret, attempt func() error) error {
	policy := retry.Policy{Limits: retry.Limits{Retries: new(2)}, Renew: renew}
	var last error
	err := policy.Do(ctx, func() error {
		if last = attempt(); last != nil {
			last = remote.Scrub(last, secrets)
		}
		return last
	})
	if err != nil && (ctx.Err() != nil || retry.IsTransient(last) || retry.IsUnanswered(last)) {
		return fault.Newf(catalog.ErrUnavailable, "%w", err)
	}
	return err
}

// Client follows no redirect, which would turn a POST into a GET that seems to succeed.
func Client(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Send returns a reply with its body. setting names the server.
func Send(client *http.Client, request *http.Request, setting string) (*http.Response, []byte, error) {
	// A connection that is kept would outlive the run, for the sake of a few requests.
	request.Close = true
	reply, err := client.Do(request)
	if err != nil {
		return nil, nil, remote.Unanswered(err, setting)
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(reply.Body, LongestReply))
	if err != nil {
		return nil, nil, retry.Transient(fmt.Errorf("the reply was not whole: %w", err))
	}
	return reply, body, nil
}
