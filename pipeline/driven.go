package pipeline

import (
	"context"
	"slices"

	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/writer"
)

// leaders returns the runs that read for themselves. Of those that one read serves, the first takes the others as its followers.
func leaders(runs []*resourceRun) (leading []*resourceRun) {
	peers := map[string][]*extract.Env{}
	for _, r := range runs {
		peers[r.kind()] = append(peers[r.kind()], &r.env)
	}
	first := map[string]*resourceRun{}
	for _, r := range runs {
		if driver, ok := r.reader.(extract.Driver); ok {
			name := driver.Leader(&r.env, peers[r.kind()])
			if leader := first[name]; leader != nil && leader.follow == r.follow && !leader.serves(r.env.Resource) {
				leader.followers = append(leader.followers, r)
				continue
			}
			first[name] = r
		}
		leading = append(leading, r)
	}
	return leading
}

func (r *resourceRun) members() []*resourceRun { return append([]*resourceRun{r}, r.followers...) }

func (r *resourceRun) serves(resource string) bool {
	return slices.ContainsFunc(r.members(), func(m *resourceRun) bool { return m.env.Resource == resource })
}

// drive lets a source load this resource and its followers.
func (r *resourceRun) drive(ctx context.Context, driver extract.Driver) error {
	open := map[*writer.Load]*resourceRun{}
	defer func() {
		for l := range open {
			l.Abort(ctx)
		}
	}()
	var members []extract.Member
	for _, m := range r.members() {
		if err := m.check(ctx); err != nil {
			return err
		}
		env := m.env
		env.Settings = m.current()
		members = append(members, extract.Member{Env: &env, Begin: func() (*extract.Open, error) {
			// A sample is cut and committed after its read has been stopped.
			return m.begin(m.scope(ctx), open)
		}})
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	if r.dry.samples() {
		for _, m := range r.members() {
			defer context.AfterFunc(m.previewing.enough, func() {
				if !slices.ContainsFunc(r.members(), (*resourceRun).wantsRows) {
					stop()
				}
			})()
		}
	}
	if err := driver.Drive(reading, members, &r.shared); err != nil {
		if ctx.Err() != nil || reading.Err() == nil {
			return err
		}
		for l, m := range open {
			if err := m.commitDirect(m.scope(ctx), l); err != nil {
				return err
			}
		}
	}
	for _, m := range r.members() {
		m.dropOneOffs()
	}
	return nil
}

// wantsRows reports a resource that has a table, and whose sample is not full.
func (r *resourceRun) wantsRows() bool {
	r.lock.Lock()
	defer r.lock.Unlock()
	return len(r.roots) > 0 && r.previewing.enough.Err() == nil
}

// begin starts a load, which stays in open until it is committed.
func (r *resourceRun) begin(ctx context.Context, open map[*writer.Load]*resourceRun) (*extract.Open, error) {
	t, err := r.table(ctx, "")
	if err != nil {
		return nil, err
	}
	l, err := t.Writer.Begin(ctx, writer.Options{})
	if err != nil {
		return nil, err
	}
	open[l] = r
	r.summary.add(writer.Result{ID: l.ID})
	o := &extract.Open{Request: r.request(t, l, false)}
	o.Flush = func() error { return finishRead(ctx, l, o.Request, nil) }
	o.Commit = func(last bool) error {
		delete(open, l)
		err := r.commitDirect(ctx, l)
		if err == nil && !last {
			r.announce(ctx, news{})
		}
		return err
	}
	if !l.Repeated {
		o.Rows, err = l.Rows(ctx)
	}
	return o, err
}
