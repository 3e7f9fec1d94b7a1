// Package retry repeats a request that failed for a reason that may pass.
package retry

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"time"
)

// Policy is how often a request is repeated.
type Policy struct {
	Retries int
}

const (
	firstWait   = 100 * time.Millisecond
	longestWait = 10 * time.Second
)

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Transient marks err as worth another attempt.
func Transient(err error) error { return transient{err} }

// IsTransient reports whether err is marked so, or is a connection that broke or went quiet.
func IsTransient(err error) bool {
	if _, marked := errors.AsType[transient](err); marked {
		return true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Do calls attempt until it succeeds, fails for good, or has used its retries.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	for failures := 0; ; failures++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := attempt()
		if err == nil {
			return nil
		}
		if err := p.Wait(ctx, failures, err); err != nil {
			return err
		}
	}
}

// Wait pauses before the attempt that follows cause and that many earlier failures.
// If there is to be none, it returns the error to report.
func (p Policy) Wait(ctx context.Context, failures int, cause error) error {
	if ctx.Err() == nil {
		if failures >= p.Retries || !IsTransient(cause) {
			return cause
		}
		select {
		case <-time.After(rand.N(min(firstWait<<min(failures, 10), longestWait))):
			return nil
		case <-ctx.Done():
		}
	}
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return errors.Join(ctx.Err(), cause)
}
