package main

import (
	"cmp"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/silt/silt/source"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

func (a *app) loadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load FILE...",
		Short: "Load JSON, CSV, Excel, Parquet or Avro files into a table",
		Long: "Load files, folders or globs, local or on any store, into one table; - is standard input.\n" +
			"Files may be compressed, or lie in .zip and .tar archives. A Delta table's folder gives its rows.\n" +
			"Every call is a new load. To make it happen once, give a --load-key, or declare the files for silt run.",
		Example: "  silt load orders.jsonl.gz -w merge -k id --partition 'day(created_at)'\n" +
			"  curl -s https://example.com/users.json | silt load - -t users -w replace",
		Args: cobra.MinimumNArgs(1),
	}
	keys := slices.DeleteFunc(slices.Concat(config.ResourceKeys, extract.Kinds()["files"].Keys), func(key source.Key) bool {
		return slices.Contains([]string{"source", "path", "every", "max_latency", "max_batch_size"}, key.Name)
	})
	hints, dry := addResourceFlags(cmd.Flags(), keys), addDryRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := dry.check(cmd); err != nil {
			return err
		}
		name := cmd.Flag("table-name").Value.String()
		if url := cmd.Flag("table-url").Value.String(); url != "" {
			_, name = connect.SplitTable(url)
			name = cmp.Or(name, "table")
		}
		if name == "" {
			if name = tableNameOf(args[0]); name == "" {
				return fault.Configf("the table cannot be named after %s; name it with -t", strings.Replace(args[0], "-", "standard input", 1))
			}
		}
		p, err := a.pipeline()
		if err != nil {
			return err
		}
		return a.reportLoad(dry.run(cmd.Context(), p, files.Load(name, args), hints()))
	}
	return cmd
}

// oneLoadKeys are the settings that a command takes for one load of a declared resource.
func oneLoadKeys() []source.Key {
	return slices.DeleteFunc(slices.Clone(config.ResourceKeys), func(key source.Key) bool {
		return !slices.Contains(config.OneLoadKeys, key.Name)
	})
}

// addResourceFlags adds a flag for each key, and returns a function that reads them.
func addResourceFlags(flags *pflag.FlagSet, keys []source.Key) func() []pipeline.Hint {
	short := map[string]string{"table_name": "t", "write_disposition": "w", "primary_key": "k"}
	lists := []string{"primary_key", "merge_key", "partition", "cluster_by", "type_hints", "csv_null", "rename_columns", "add_columns", "exclude_columns"}
	keyOf := map[string]string{}
	for _, key := range keys {
		name := strings.ReplaceAll(key.Name, "_", "-")
		switch keyOf[name] = key.Name; {
		case key.Flag:
			flags.Bool(name, false, key.Help)
		case slices.Contains(lists, key.Name):
			flags.VarP(new(listFlag), name, short[key.Name], key.Help)
		default:
			flags.StringP(name, short[key.Name], "", key.Help)
		}
	}
	return func() []pipeline.Hint {
		var hints []pipeline.Hint
		flags.Visit(func(f *pflag.Flag) {
			if key := keyOf[f.Name]; key != "" {
				hints = append(hints, pipeline.Setting(key, f.Value.String()))
			}
		})
		return hints
	}
}

// listFlag joins its uses with commas, so that -k a -k b is -k a,b.
type listFlag []string

func (l *listFlag) String() string { return strings.Join(*l, ",") }
func (l *listFlag) Type() string   { return "list" }

func (l *listFlag) Set(item string) error {
	*l = append(*l, item)
	return nil
}

// tableNameOf is the file's name without its extensions or, for a glob, what comes before the first wildcard.
func tableNameOf(file string) string {
	file = filepath.ToSlash(file)
	if wildcard := strings.IndexAny(file, "*?[{"); wildcard >= 0 {
		file = file[:wildcard]
	}
	name := path.Base(strings.TrimRight(file, "/-_. "))
	extensions := []string{
		".gz", ".gzip", ".zst", ".zstd", ".bz2", ".snappy", ".zip", ".tar", ".tgz", ".tbz2", ".tzst",
		".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".parquet", ".avro", ".xlsx", ".xlsm",
	}
	for slices.Contains(extensions, strings.ToLower(path.Ext(name))) {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return strings.Trim(name, "./")
}

func (a *app) reportLoad(info *pipeline.LoadInfo, err error) error {
	// The error says all that there is to say of a single load that failed, but not of a replica, whose other tables have gone on.
	if info == nil || err != nil && len(info.Loads) == 1 && info.Loads[0].RetainedWAL == nil {
		return err
	}
	a.printing.Lock()
	defer a.printing.Unlock()
	printErr := reportChange(a, info.DryRun, info, func(w io.Writer) {
		for text := range strings.SplitSeq(info.String(), "\n") {
			line(w, "%s", text)
		}
	})
	for _, load := range info.Loads {
		// The summary has the notes, but not where it is silenced or meant for a program.
		for _, warning := range load.Warnings {
			if a.logger == nil && (a.quiet || a.json) {
				line(a.stderr, "warning: %s: %s", load.Resource, warning)
			}
		}
	}
	return cmp.Or(err, printErr)
}
