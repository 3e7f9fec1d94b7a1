package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete TABLE",
		Short:   "Delete rows, with their rows in child tables",
		Example: "  silt delete orders --where \"customer_id = 42\" --dry-run\n  silt delete orders --all",
		Args:    cobra.ExactArgs(1),
	}
	options := addRowFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		result, err := table.Delete(cmd.Context(), options()...)
		if err != nil {
			return err
		}
		return a.reportEdit("delete", result)
	}
	return cmd
}

func (a *app) updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update TABLE",
		Short:   "Give rows new values",
		Example: "  silt update orders --set \"status='void'\" --set total=0 --where \"id = 7\"\n  silt update orders --set \"email=lower(email)\" --all",
		Args:    cobra.ExactArgs(1),
	}
	assignments := cmd.Flags().StringArray("set", nil, "a column and its new value, as `NAME=SQL`; may be repeated")
	_ = cmd.MarkFlagRequired("set") // The flag exists.
	options := addRowFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		set := map[string]string{}
		for _, text := range *assignments {
			name, sql, err := cutPair("set", "NAME=SQL", text)
			if err != nil {
				return err
			}
			if _, twice := set[name]; twice {
				return fault.Configf("--set: the column %q is named twice", name)
			}
			set[name] = sql
		}
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		result, err := table.Update(cmd.Context(), set, options()...)
		if err != nil {
			return err
		}
		return a.reportEdit("update", result)
	}
	return cmd
}

func addRowFlags(cmd *cobra.Command) func() []destination.Option {
	// A second condition must not silently take the place of the first.
	conditions := cmd.Flags().StringArray("where", nil, "the rows, as a `SQL` condition; if repeated, all must hold")
	all := cmd.Flags().Bool("all", false, "take every row")
	dryRun := addDryRunFlag(cmd)
	return func() []destination.Option {
		where := strings.Join(*conditions, "\n) AND (")
		if len(*conditions) > 1 {
			where = "(" + where + "\n)"
		}
		opts := []destination.Option{dryRun(), destination.Where(where)}
		if *all {
			opts = append(opts, destination.All())
		}
		return opts
	}
}

// cutPair reads NAME=VALUE. A name with an equals sign in it stands in backticks.
func cutPair(flag, form, text string) (name, value string, err error) {
	name, value, found := strings.Cut(text, "=")
	if rest, quoted := strings.CutPrefix(text, "`"); quoted {
		name, rest, _ = strings.Cut(rest, "`")
		value, found = strings.CutPrefix(strings.TrimSpace(rest), "=")
	} else {
		name = strings.TrimSpace(name)
	}
	if !found || name == "" {
		return "", "", fault.Configf("--%s: write %s, not %q", flag, form, text)
	}
	return name, strings.TrimSpace(value), nil
}

func (a *app) reportEdit(verb string, r destination.EditResult) error {
	if verb += "d"; r.DryRun {
		verb = "would " + strings.TrimSuffix(verb, "d")
	}
	a.warn(r.Warnings)
	return reportChange(a, r.DryRun, r, func(w io.Writer) {
		for _, t := range r.Tables {
			line(w, "%s:\t%s %s; %s in (%s), %s out; version %d", t.Name, verb, units.Count(t.Updated+t.Deleted, "row"),
				units.Count(t.FilesAdded, "file"), units.Bytes(t.BytesWritten), units.Count(t.FilesRemoved, "file"), t.Version)
		}
	})
}

// warn prints warnings, unless they go out with the JSON.
func (a *app) warn(warnings []string) {
	for _, text := range warnings {
		if !a.json {
			line(a.stderr, "warning: %s", text)
		}
	}
}
