package main

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/pipeline"
)

// version is set by the release build.
var version string

// app is the global flags and the streams.
type app struct {
	stdout, stderr io.Writer
	bar            progressBar
	// printing keeps apart the reports of loads that end at once.
	printing sync.Mutex
	// started tells a command's own failure from a mistake on the command line.
	started bool
	// logger is nil unless a flag asks for logs, which then take the place of all else on stderr.
	logger     *slog.Logger
	endMetrics func()

	bucketURL, datasetName, pipelineName, configDir, memoryLimit string
	logFormat, logLevel, metricsAddress, metricsFile             string
	json, quiet                                                  bool
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "silt",
		Short:         "Load data into Delta Lake tables",
		Example:       "  silt load orders.jsonl -w merge -k id\n  silt cat orders --limit 5",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			return a.start(cmd)
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.bucketURL, "bucket-url", "b", "", "the folder or bucket that holds the datasets (default ./lake)")
	flags.StringVarP(&a.datasetName, "dataset-name", "d", "", "the dataset (default <pipeline>_dataset)")
	flags.StringVar(&a.pipelineName, "pipeline-name", "", "the pipeline, which cursors belong to (default silt)")
	flags.StringVar(&a.configDir, "config-dir", "", "the folder of config.toml and secrets.toml (default ./.dlt, else .)")
	flags.StringVar(&a.memoryLimit, "memory-limit", "", "the memory that silt may use (default 1GiB)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.quiet, "quiet", false, "print no progress and no summary")
	flags.StringVar(&a.logFormat, "log-format", "", "write logs to standard error, as text or json")
	flags.StringVar(&a.logLevel, "log-level", "", "the least that is logged: debug, info, warn or error (default info)")
	flags.StringVar(&a.metricsAddress, "metrics-address", "", "serve Prometheus' /metrics, and /healthz, at this HOST:PORT")
	flags.StringVar(&a.metricsFile, "metrics-file", "", "write the metrics to this file")
	for _, cmd := range []*cobra.Command{a.loadCommand(), a.runCommand(), a.commitCommand(), a.compactCommand(), a.vacuumCommand(), a.maintainCommand(), a.restoreCommand()} {
		cmd.PreRun = outliveClosedPipes
		root.AddCommand(cmd)
	}
	for _, cmd := range []*cobra.Command{a.alterCommand(), a.deleteCommand(), a.updateCommand(), a.purgeCommand()} {
		cmd.PreRun = outliveClosedPipes
		root.AddCommand(cmd)
	}
	root.AddCommand(
		a.planCommand(),
		a.stageCommand(),
		a.initCommand(),
		a.checkCommand(),
		a.statusCommand(),
		a.dropSlotCommand(),
		a.registerCommand(),
		a.tablesCommand(),
		a.showCommand(),
		a.historyCommand(),
		a.snapshotsCommand(),
		a.catCommand(),
		a.queryCommand(),
		a.verifyCommand(),
		a.diffCommand(),
		a.completionCommand(),
	)
	return root
}

// start follows a command line that is in order.
func (a *app) start(cmd *cobra.Command) (err error) {
	a.started = true
	if a.logger, err = a.newLogger(); err != nil {
		return err
	}
	a.bar.start(a.stderr, a.quiet || a.logger != nil)
	slog.SetDefault(cmp.Or(a.logger, slog.New(&plainHandler{app: a})))
	if a.logger != nil {
		cmd.SetContext(observe.WithLogger(cmd.Context(), a.logger))
	}
	return a.startMetrics(cmd)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// project reads the settings, with the global flags on top.
func (a *app) project() (*config.Project, error) {
	given := func(pairs ...string) config.Tree {
		tree := config.Tree{}
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i+1] != "" {
				tree[pairs[i]] = pairs[i+1]
			}
		}
		return tree
	}
	return config.LoadProject(a.configDir, given("pipeline_name", a.pipelineName, "dataset_name", a.datasetName),
		given("bucket_url", a.bucketURL, "memory_limit", a.memoryLimit))
}

func (a *app) pipeline(opts ...pipeline.Option) (*pipeline.Pipeline, error) {
	project, err := a.project()
	if err != nil {
		return nil, err
	}
	limitHeap(project.Memory)
	return pipeline.New(project.Pipeline, append([]pipeline.Option{
		pipeline.ConfigDir(a.configDir), pipeline.BucketURL(project.BucketURL), pipeline.DatasetName(project.Dataset),
		pipeline.MemoryLimit(project.Memory), pipeline.OnProgress(a.bar.load),
	}, opts...)...)
}

func (a *app) table(ctx context.Context, name string) (*destination.Table, error) {
	p, err := a.pipeline()
	if err != nil {
		return nil, err
	}
	return p.Table(ctx, name)
}

// limitHeap has the collector keep garbage within the limit that silt's own buffers follow.
func limitHeap(limit int64) {
	// Below this, the runtime's own needs would keep the collector running all the time.
	const least = 64 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(limit, least))
	}
}
