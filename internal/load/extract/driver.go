package extract

import (
	"context"
	"sync"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
)

// Driver is a Direct that begins and commits loads itself: several in one read, and for several resources at once.
type Driver interface {
	Direct
	// Implied returns the hints that the source's own settings stand for.
	Implied(env *Env) config.Tree
	// Leader names the resource whose read also serves env's. peers are the run's resources of this kind.
	Leader(env *Env, peers []*Env) string
	// Drive reads once for members that have one leader. shared lasts as long as the pipeline.
	Drive(ctx context.Context, members []Member, shared *sync.Map) error
}

// Member is one resource of a Driver's read.
type Member struct {
	*Env
	// Begin starts a load, which is aborted unless it is committed before Drive returns.
	Begin func() (*Open, error)
}

// Open is a load in progress.
type Open struct {
	*Request
	// Rows is nil if a load with the same key has happened.
	Rows *normalize.Normalizer
	// Flush waits until the rows are staged, and Commit makes the load happen. last says that no other follows in this read.
	Flush  func() error
	Commit func(last bool) error
}
