package destination

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
)

// Option is a setting of an operation. Each method says which ones it takes, and reports any other as an
// error that matches pipeline.ErrConfig. All take MemoryLimit and Resolver. The zero Option does nothing.
type Option struct {
	name  string
	apply func(*settings)
}

type settings struct {
	target        load.Target
	version       *int64
	time          *time.Time
	columns       []string
	where         string
	targetSize    *int64
	retain        *time.Duration
	force, dryRun bool
	alter         journal.Alter
	all, rejects  bool
	progress      func(done, total int64)
	store         storage.Config
	// write holds a Writer's options, by the keys of a resource.
	write      config.Tree
	replace    bool
	properties map[string]string
	txn        *journal.Txn
	afterAlter func(context.Context, []string)
}

// anyOperation is the name of the options that New and every method take.
const anyOperation = ""

func (t *Table) settings(method string, opts []Option, takes ...string) (settings, error) {
	s := settings{target: t.target, write: config.Tree{}}
	for _, opt := range opts {
		if opt.name != anyOperation && !slices.Contains(takes, opt.name) {
			return s, fault.Configf("%s does not take the option %s", method, opt.name)
		}
		if opt.apply != nil {
			opt.apply(&s)
		}
	}
	return s, t.misuse
}

// MemoryLimit sets the number of bytes that one operation may hold. The default is 1 GiB.
func MemoryLimit(bytes int64) Option {
	return Option{anyOperation, func(s *settings) { s.target.Memory = budget.Fixed(max(bytes, 1<<20)) }}
}

// Resolver opens the files that a table, such as a shallow clone, names by URLs outside its folder.
// resolve returns a store and the file's name in it.
func Resolver(resolve func(ctx context.Context, url string) (storage.Store, string, error)) Option {
	return Option{anyOperation, func(s *settings) { s.target.Resolve = resolve }}
}

// AfterAlter, given to New, has report called after each Alter and Restore, with the names of the tables whose columns
// may have changed. A pipeline keeps its catalog in step by it.
func AfterAlter(report func(ctx context.Context, tables []string)) Option {
	return Option{"AfterAlter", func(s *settings) { s.afterAlter = report }}
}

// AtVersion chooses a version of the table.
func AtVersion(version int64) Option {
	return Option{"AtVersion", func(s *settings) { s.version, s.time = &version, nil }}
}

// AtTime chooses the newest version that was committed at or before t.
func AtTime(t time.Time) Option {
	return Option{"AtTime", func(s *settings) { s.version, s.time = nil, &t }}
}

// Columns names the columns to read, in order. With no names, all are read.
func Columns(names ...string) Option {
	names = append([]string(nil), names...)
	return Option{"Columns", func(s *settings) { s.columns = names }}
}

// Where narrows an operation by a SQL condition. An empty one narrows nothing.
func Where(condition string) Option {
	return Option{"Where", func(s *settings) { s.where = condition }}
}

// TargetSize sets the size of the files to write. The default is the table's delta.targetFileSize, or else 128 MiB.
func TargetSize(bytes int64) Option {
	return Option{"TargetSize", func(s *settings) { s.targetSize = &bytes }}
}

// Retain sets how long old versions stay readable. The default is the table's
// delta.deletedFileRetentionDuration, or else 7 days. A shorter time needs Force.
func Retain(d time.Duration) Option {
	return Option{"Retain", func(s *settings) { s.retain = &d }}
}

// Force lets Retain be shorter than the table's own retention, and has Purge do its work.
func Force() Option { return Option{"Force", func(s *settings) { s.force = true }} }

// DryRun returns the plan, and changes nothing.
func DryRun() Option { return Option{"DryRun", func(s *settings) { s.dryRun = true }} }

// OnProgress has report called, one call at a time, with the bytes that are done and the bytes to do in all.
func OnProgress(report func(done, total int64)) Option {
	return Option{"OnProgress", func(s *settings) { s.progress = report }}
}
