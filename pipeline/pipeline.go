// Package pipeline loads rows into Delta Lake tables.
//
// A [Resource] is a named stream of rows with hints on how to load them. [Run] loads it where
// config.toml, secrets.toml and the environment say, and [New] makes a [Pipeline] with settings from code.
// The package logs through log/slog. It never prints and sends no telemetry.
package pipeline

import (
	"context"
	"log/slog"
	"sync"

	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/pipeline/internal/registrar"
	"github.com/silt/silt/storage"
)

// The kinds of error, for errors.Is.
var (
	// ErrConfig is a setting or a hint that is wrong or missing.
	ErrConfig = fault.ErrConfig
	// ErrData is input that cannot be read, or a row without its key.
	ErrData = fault.ErrData
	// ErrSchema is a value or a column that the table cannot take.
	ErrSchema = fault.ErrSchema
	// ErrUnsupported is a table feature or an expression that silt cannot honour.
	ErrUnsupported = fault.ErrUnsupported
	// ErrConflict is a lost race that left the table unchanged. Run the load again.
	ErrConflict = fault.ErrConflict
	// ErrCommitUnknown is a load that may have happened, or that the next one completes.
	// Running it again is safe with a cursor, the files source or a load key.
	ErrCommitUnknown = fault.ErrCommitUnknown
)

// Pipeline loads resources into one dataset. It is safe for concurrent use.
type Pipeline struct {
	// shared holds what sources keep for all resources, such as the rate limit of a connection.
	shared sync.Map

	project    *config.Project
	progress   func(Progress)
	onLoad     func(Load, error)
	onMetric   func(Metric)
	keepStatus bool
	// dry is nil unless this is the copy that makes a dry run.
	dry *dryRun

	// registrar opens the catalog on first use. It returns nil if there is none.
	registrar func() (*registrar.Registrar, error)

	lock   sync.Mutex
	bucket storage.Store
}

// Option is a setting from code, which wins over the environment and the files.
type Option struct {
	apply func(*options)
}

type options struct {
	configDir        string
	top, destination config.Tree
	credentials      *credentials.Credentials
	store            storage.Store
	progress         func(Progress)
	onLoad           func(Load, error)
	onMetric         func(Metric)
	keepStatus       bool
}

// BucketURL sets the folder or bucket that holds the datasets. The default is ./lake.
func BucketURL(url string) Option {
	return Option{func(o *options) { o.destination["bucket_url"] = url }}
}

// DatasetName sets the folder, inside the bucket, that holds the tables. The default is <pipeline>_dataset.
func DatasetName(name string) Option {
	return Option{func(o *options) { o.top["dataset_name"] = name }}
}

// ConfigDir sets the folder of config.toml and secrets.toml. The default is ./.dlt, or else the current one.
func ConfigDir(dir string) Option { return Option{func(o *options) { o.configDir = dir }} }

// MemoryLimit sets the number of bytes that one Run may hold. The default is 1 GiB.
func MemoryLimit(bytes int64) Option {
	return Option{func(o *options) { o.destination["memory_limit"] = bytes }}
}

// DestinationSetting sets any key of [destination.delta], with its value as the environment would give it.
func DestinationSetting(key, value string) Option {
	return Option{func(o *options) { o.destination[key] = value }}
}

// Credentials sets the keys to the destination, in place of any from the files or the environment.
func Credentials(c credentials.Credentials) Option {
	return Option{func(o *options) { o.credentials = &c }}
}

// Store makes a Store of the caller's own the bucket, in place of BucketURL.
func Store(bucket storage.Store) Option { return Option{func(o *options) { o.store = bucket }} }

// Progress is how far the load of one resource has come.
type Progress struct {
	Resource string
	// Rows counts root rows. Bytes counts the input that was read, of TotalBytes if that is known.
	Rows, Bytes, TotalBytes int64
}

// OnProgress has report called as rows are read. Loads that run side by side call it concurrently.
func OnProgress(report func(Progress)) Option {
	return Option{func(o *options) { o.progress = report }}
}

// OnLoad has report called after each load, and so after each commit of a stream, with what has happened since
// its last call for that resource. Under [Follow] it also hears of the failures that Run goes on past, which are otherwise
// logged. Loads that run side by side call it concurrently.
func OnLoad(report func(Load, error)) Option {
	return Option{func(o *options) { o.onLoad = report }}
}

// New returns a pipeline. With an empty name it takes pipeline_name from the settings, or else "silt".
func New(name string, opts ...Option) (*Pipeline, error) {
	o := options{top: config.Tree{}, destination: config.Tree{}, progress: func(Progress) {}}
	if name != "" {
		o.top["pipeline_name"] = name
	}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	project, err := config.LoadProject(o.configDir, o.top, o.destination)
	if err != nil {
		return nil, err
	}
	if o.credentials != nil {
		project.Store.Credentials = *o.credentials
	}
	for _, warning := range project.Warnings {
		slog.Warn(warning)
	}
	return &Pipeline{
		project: project, progress: o.progress, onLoad: o.onLoad, onMetric: o.onMetric, keepStatus: o.keepStatus,
		bucket: o.store, registrar: openRegistrar(project),
	}, nil
}

// Run loads source with the pipeline that the files and the environment describe.
func Run(ctx context.Context, source Source, hints ...Hint) (*LoadInfo, error) {
	p, err := New("")
	if err != nil {
		return nil, err
	}
	return p.Run(ctx, source, hints...)
}

// folder opens a folder of the bucket. The bucket is opened once, so that its client and checks are shared.
func (p *Pipeline) folder(ctx context.Context, name string) (storage.Store, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.bucket == nil {
		bucket, err := connect.Open(ctx, p.project.BucketURL, p.project.Store)
		if err != nil {
			return nil, err
		}
		p.bucket = bucket
	}
	return storage.Sub(p.dry.over(p.bucket), name), nil
}

// folderOf opens the folder around the table at tableURL, and gives its name there. Without a tableURL, it opens a folder of the bucket.
func (p *Pipeline) folderOf(ctx context.Context, tableURL, otherwise string) (_ storage.Store, table string, err error) {
	if tableURL == "" {
		store, err := p.folder(ctx, otherwise)
		return store, "", err
	}
	parent, table := connect.SplitTable(tableURL)
	store, err := connect.Open(ctx, parent, p.project.Store)
	if err != nil {
		return nil, "", err
	}
	return p.dry.over(store), table, nil
}
