package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) compactCommand() *cobra.Command {
	var zOrder []string
	var where string
	cmd := &cobra.Command{
		Use:     "compact TABLE",
		Short:   "Pack small files, and cluster rows so that queries skip files",
		Example: "  silt compact orders\n  silt compact events --z-order user_id,created_at --where \"region = 'eu'\"",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&zOrder, "z-order", nil, "cluster the rows by these columns (default the table's cluster_by)")
	flags.StringVar(&where, "where", "", "only the partitions that meet this SQL condition")
	targetSize, children, dryRun := addTargetSizeFlag(cmd), addChildrenFlag(cmd), addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		size, err := targetSize()
		if err != nil {
			return err
		}
		root, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return change(a, cmd, root, *children, func(table *destination.Table) (destination.CompactResult, error) {
			opts := []destination.Option{size, dryRun(), a.showProgress("rewritten")}
			// The other flags name columns, which a child does not share.
			if table != root {
				return table.Compact(cmd.Context(), opts...)
			}
			if opts = append(opts, destination.Where(where)); flags.Changed("z-order") {
				return table.ZOrder(cmd.Context(), zOrder, opts...)
			}
			return table.Compact(cmd.Context(), opts...)
		}, printCompaction)
	}
	return cmd
}

// addTargetSizeFlag adds --target-size, and returns a function that reads it.
func addTargetSizeFlag(cmd *cobra.Command) func() (destination.Option, error) {
	text := cmd.Flags().String("target-size", "", "the size of the new files (default delta.targetFileSize, else 128MiB)")
	return func() (destination.Option, error) {
		if !cmd.Flags().Changed("target-size") {
			return destination.Option{}, nil
		}
		size, err := units.ParseBytes(*text)
		if err != nil {
			return destination.Option{}, fault.Configf("--target-size: %v", err)
		}
		return destination.TargetSize(size), nil
	}
}

func printCompaction(w io.Writer, name string, r destination.CompactResult) {
	if summarizeCompaction(w, name, r); r.FilesRemoved == 0 {
		return
	}
	about := ""
	if r.DryRun {
		about = "about "
	}
	line(w, "  before:\t%s", filesAndBytes(r.FilesBefore, r.BytesBefore))
	line(w, "  after:\t%s%s", about, filesAndBytes(r.FilesAfter, r.BytesAfter))
}

func summarizeCompaction(w io.Writer, name string, r destination.CompactResult) {
	if r.FilesRemoved == 0 {
		line(w, "%s: nothing to compact; %s; version %d", name, filesAndBytes(r.FilesBefore, r.BytesBefore), r.Version)
		return
	}
	verb, about, order := "rewrote", "", ""
	if r.DryRun {
		verb, about = "would rewrite", "about "
	}
	if len(r.ZOrder) > 0 {
		order = ", z-ordered by " + strings.Join(r.ZOrder, ", ")
	}
	line(w, "%s: %s %s in %s as %s%s%s; version %d", name, verb, filesAndBytes(r.FilesRemoved, r.BytesRemoved),
		units.Count(r.Partitions, "partition"), about, units.Count(r.FilesAdded, "file"), order, r.Version)
}

func filesAndBytes(files, bytes int64) string {
	return units.Count(files, "file") + " (" + units.Bytes(bytes) + ")"
}

// addDryRunFlag adds --dry-run, and returns a function that reads it.
func addDryRunFlag(cmd *cobra.Command) func() destination.Option {
	dryRun := cmd.Flags().Bool("dry-run", false, "print the plan, and change nothing")
	return func() destination.Option {
		if *dryRun {
			return destination.DryRun()
		}
		return destination.Option{}
	}
}

func (a *app) showProgress(verb string) destination.Option {
	return destination.OnProgress(func(done, total int64) {
		a.bar.draw(done, total, units.Bytes(done)+" of "+units.Bytes(total)+" "+verb)
	})
}
