package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/config"
)

func (a *app) alterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter TABLE",
		Short: "Change a table's columns, partitions, constraints or properties",
		Example: "  silt alter orders --set-property delta.enableChangeDataFeed=true\n" +
			"  silt alter orders --change-type 'total=decimal(12,2)' --rename-column ts=created_at --dry-run",
		Args: cobra.ExactArgs(1),
	}
	options := addAlterFlags(cmd.Flags())
	dryRun := addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := options()
		if err != nil {
			return err
		}
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		r, err := table.Alter(cmd.Context(), append(opts, dryRun())...)
		if err != nil {
			return err
		}
		a.warn(r.Warnings)
		return reportChange(a, r.DryRun, r, func(w io.Writer) {
			verb, how := "altered", "the metadata alone"
			if r.DryRun {
				verb = "would alter"
			}
			if r.FilesRemoved > 0 {
				how = fmt.Sprintf("the metadata, and %s into %s", units.Count(r.FilesRemoved, "file"), filesAndBytes(r.FilesAdded, r.BytesWritten))
			}
			if !r.Changed {
				verb, how = "is as asked", "already"
			}
			line(w, "%s: %s %s; version %d", table.Name(), verb, how, r.Version)
		})
	}
	return cmd
}

func addAlterFlags(flags *pflag.FlagSet) func() ([]destination.Option, error) {
	pairs := []struct {
		flag, form, usage string
		option            func(name, value string) destination.Option
	}{
		{"set-property", "K=V", "set a table property", destination.SetProperty},
		{"add-column", "NAME=TYPE", "add a column", destination.AddColumn},
		{"rename-column", "OLD=NEW", "rename a column", destination.RenameColumn},
		{"change-type", "NAME=TYPE", "give a column another type", destination.ChangeType},
		{"add-constraint", "NAME=SQL", "add a condition that all rows must meet", destination.AddConstraint},
	}
	names := map[string]func(string) destination.Option{
		"unset-property": destination.UnsetProperty, "drop-column": destination.DropColumn, "drop-constraint": destination.DropConstraint,
	}
	lists := map[string]func(...string) destination.Option{"partition": destination.PartitionBy, "cluster-by": destination.ClusterBy}
	given := map[string]*[]string{}
	for _, p := range pairs {
		given[p.flag] = flags.StringArray(p.flag, nil, p.usage+", as `"+p.form+"`; may be repeated")
	}
	for flag := range names {
		_, thing, _ := strings.Cut(flag, "-")
		given[flag] = flags.StringArray(flag, nil, "remove the "+thing+" `NAME`; may be repeated")
	}
	given["partition"] = flags.StringArray("partition", nil, "partition by these `COLUMNS` or transforms, or with '' by none")
	given["cluster-by"] = flags.StringArray("cluster-by", nil, "have compactions cluster by these `COLUMNS`, or with '' by none")
	comment := flags.String("comment", "", "the table's description")
	return func() (opts []destination.Option, err error) {
		for _, p := range pairs {
			for _, text := range *given[p.flag] {
				name, value, err := cutPair(p.flag, p.form, text)
				if err != nil {
					return nil, err
				}
				opts = append(opts, p.option(name, value))
			}
		}
		for flag, option := range names {
			for _, name := range *given[flag] {
				opts = append(opts, option(name))
			}
		}
		for flag, option := range lists {
			if flags.Changed(flag) {
				opts = append(opts, option(config.SplitList(strings.Join(*given[flag], ","))...))
			}
		}
		if flags.Changed("comment") {
			opts = append(opts, destination.Comment(*comment))
		}
		return opts, nil
	}
}
