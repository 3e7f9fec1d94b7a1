package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/pipeline"
)

func (a *app) planCommand() *cobra.Command {
	var tasks int
	var compact, hold bool
	var how pipeline.Compaction
	cmd := &cobra.Command{
		Use:   "plan {RESOURCE | --compact TABLE} --tasks N",
		Short: "Cut a resource's load, or a table's compaction, into tasks for many machines",
		Long: "Print one task per line, for silt stage. There is at least one, and at most N.\n" +
			"Every step needs the same configuration, and paths that its machine can reach.",
		Example: "  silt plan orders --tasks 100 > tasks.jsonl\n  silt plan orders --tasks 4 | silt stage | silt commit\n" +
			"  silt plan --compact orders --z-order user_id --tasks 4 | silt stage | silt commit",
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.IntVar(&tasks, "tasks", 0, "the most tasks to make")
	_ = cmd.MarkFlagRequired("tasks") // The flag exists.
	flags.BoolVar(&hold, "hold", false, "close standard output after the tasks, and keep a PostgreSQL snapshot open for them until standard input ends")
	flags.BoolVar(&compact, "compact", false, "plan what silt compact does to a table")
	flags.StringSliceVar(&how.ZOrder, "z-order", nil, "with --compact, cluster the rows by these columns (default the table's cluster_by)")
	flags.StringVar(&how.Where, "where", "", "with --compact, only the partitions that meet this SQL condition")
	flags.String("target-size", "", "with --compact, the size of the new files (default delta.targetFileSize, else 128MiB)")
	hints := addResourceFlags(flags, oneLoadKeys())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := a.pipeline()
		if err != nil {
			return err
		}
		if compact && (hold || len(hints()) > 0) {
			return fault.Configf("--compact loads nothing, so it takes only --tasks, --z-order, --where and --target-size")
		}
		if compact {
			return a.planCompaction(cmd, p, args[0], tasks, how)
		}
		if slices.ContainsFunc([]string{"z-order", "where", "target-size"}, flags.Changed) {
			return fault.Configf("--z-order, --where and --target-size need --compact")
		}
		source, own, err := a.declared(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if own = append(hints(), own...); hold {
			return p.PlanAndHold(cmd.Context(), source, tasks, func(planned []pipeline.Task) error { return a.printAndWait(cmd, planned) }, own...)
		}
		planned, err := p.Plan(cmd.Context(), source, tasks, own...)
		if err != nil {
			return err
		}
		return printLines(a, planned...)
	}
	return cmd
}

func (a *app) planCompaction(cmd *cobra.Command, p *pipeline.Pipeline, table string, tasks int, how pipeline.Compaction) (err error) {
	if size := cmd.Flag("target-size"); size.Changed {
		if how.TargetSize, err = units.ParseBytes(size.Value.String()); err != nil || how.TargetSize <= 0 {
			return fault.Configf("--target-size: %v", cmp.Or(err, errors.New("it must be above 0")))
		}
	}
	if cmd.Flags().Changed("z-order") && len(how.ZOrder) == 0 {
		return fault.Configf("z-order needs at least one column")
	}
	planned, err := p.PlanCompaction(cmd.Context(), table, tasks, how)
	if err != nil {
		return err
	}
	return printLines(a, planned...)
}

// printAndWait ends standard output, so that its reader knows that it has all tasks, and returns when standard input ends.
func (a *app) printAndWait(cmd *cobra.Command, planned []pipeline.Task) error {
	err := printLines(a, planned...)
	if out, ok := a.stdout.(io.Closer); ok && err == nil {
		err = out.Close()
	}
	if err != nil {
		return err
	}
	for _, err := range readLines(cmd.Context(), cmd.InOrStdin()) {
		if err != nil {
			return err
		}
	}
	return nil
}

// declared returns a resource of config.toml, and the hints that silt run would add.
func (a *app) declared(ctx context.Context, name string) (source pipeline.Source, hints []pipeline.Hint, err error) {
	settings, err := a.project()
	if err != nil {
		return nil, nil, err
	}
	source, err = declared.Resources(ctx, settings, []string{name})
	return source, withExport(settings, nil), err
}

func printLines[T ~string](a *app, lines ...T) error {
	a.bar.clear()
	w := bufio.NewWriter(a.stdout)
	for _, text := range lines {
		_, _ = w.WriteString(string(text) + "\n") // Flush reports a failed write.
	}
	return w.Flush()
}
