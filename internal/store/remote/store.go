package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/store/storeoption"
	"github.com/silt/silt/storage"
)

type store struct {
	Service
	url          string
	policy       retry.Policy
	secrets      []credentials.Secret
	singleWriter bool

	proven atomic.Bool
	// probing admits one probe at a time, and guards refusal.
	probing chan struct{}
	refusal error
}

// New returns the folder of service that l names.
func New(service Service, l Location, options *storeoption.Options, singleWriter bool) storage.Store {
	s := &store{
		Service: service, url: l.Root, policy: retry.Policy{Limits: options.Retry, Renew: service.Renew}, secrets: options.Secrets(),
		singleWriter: singleWriter, probing: make(chan struct{}, 1),
	}
	s.proven.Store(service.Exclusion == Documented)
	return storage.Sub(s, l.Folder)
}

func (s *store) URL() string { return s.url }

// do sends a request about key, as often as it takes.
func (s *store) do(ctx context.Context, verb, key string, attempt func() error) error {
	if err := s.checkKey(ctx, verb, key); err != nil {
		return err
	}
	again := false
	return s.policy.Do(ctx, func() error {
		if observe.Request(ctx, strings.Replace(verb, "look up", "stat", 1)); again {
			observe.Count(ctx, observe.StoreRetries)
		}
		again = true
		return s.failure(verb, key, attempt())
	})
}

func (s *store) checkKey(ctx context.Context, verb, key string) error {
	// Servers and proxies may resolve "..", and so reach outside the table.
	if strings.Contains("/"+key+"/", "/../") {
		return s.failure(verb, key, fs.ErrInvalid)
	}
	return ctx.Err()
}

func (s *store) failure(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	return Scrub(fmt.Errorf("%s %s/%s: %w", verb, s.url, key, err), s.secrets)
}

func (s *store) Stat(ctx context.Context, key string) (o storage.Object, err error) {
	err = s.do(ctx, "look up", key, func() error {
		o, err = s.Bucket.Stat(ctx, key)
		return err
	})
	o.Name = key
	return o, err
}

func (s *store) pages(ctx context.Context, q Query) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for q := q; ; {
			var page Page
			err := s.do(ctx, "list", q.Prefix, func() (err error) {
				page, err = s.Bucket.List(ctx, q)
				return err
			})
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			q.Token = page.Next
		}
	}
}

func (s *store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for page, err := range s.pages(ctx, Query{Prefix: prefix, After: after}) {
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
			slices.SortFunc(page.Objects, func(a, b storage.Object) int { return strings.Compare(a.Name, b.Name) })
			for _, o := range page.Objects {
				// Consoles and Hadoop mark a folder with an object whose name ends in a slash.
				wanted := o.Name > after && strings.HasPrefix(o.Name, prefix) && !strings.HasSuffix(o.Name, "/")
				if wanted && !yield(o, nil) {
					return
				}
			}
		}
	}
}

func (s *store) Folders(ctx context.Context, dir string) ([]string, error) {
	if dir = strings.TrimSuffix(dir, "/"); dir != "" {
		dir += "/"
	}
	var names []string
	for page, err := range s.pages(ctx, Query{Prefix: dir, Shallow: true}) {
		if err != nil {
			return nil, err
		}
		for _, folder := range page.Folders {
			if name := strings.Trim(strings.TrimPrefix(folder, dir), "/"); name != "" {
				names = append(names, path.Base(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *store) put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	return s.do(ctx, "write", key, func() error { return s.Bucket.Put(ctx, key, data, ifAbsent) })
}

func (s *store) Delete(ctx context.Context, key string) error {
	err := s.do(ctx, "delete", key, func() error { return s.Bucket.Delete(ctx, key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
