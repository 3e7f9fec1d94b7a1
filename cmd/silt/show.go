package main

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/ddl"
	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) showCommand() *cobra.Command {
	var statements bool
	cmd := &cobra.Command{
		Use:     "show TABLE",
		Short:   "Show a table's schema, partitions, protocol, properties, cursors and file sizes",
		Example: "  silt show orders\n  silt show s3://lake/sales/orders --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := a.table(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			d, err := table.Describe(cmd.Context())
			if err != nil {
				return err
			}
			if statements {
				return a.printDDL(d)
			}
			return answer(a, d, func(w io.Writer) { printDescription(w, d) })
		},
	}
	cmd.Flags().BoolVar(&statements, "ddl", false, "print the statements that register the table with Spark, Athena or Trino, and read it by path")
	return cmd
}

func (a *app) printDDL(d destination.Description) error {
	statements := ddl.For(d.Name, d.URL)
	return answer(a, statements, func(w io.Writer) { _, _ = io.WriteString(w, statements.String()) })
}

func printDescription(w io.Writer, d destination.Description) {
	line(w, "Table\t%s", d.URL)
	line(w, "Version\t%d", d.Version)
	line(w, "Rows\t%s in %s (%s)", rowCount(d.Rows), units.Count(d.Files, "file"), units.Bytes(d.Bytes))
	line(w, "Partitioned by\t%s", cmp.Or(strings.Join(d.PartitionColumns, ", "), "nothing"))
	line(w, "Protocol\treader %d, writer %d", d.Protocol.MinReaderVersion, d.Protocol.MinWriterVersion)
	if features := d.Protocol.WriterFeatures; len(features) > 0 {
		line(w, "Features\t%s", strings.Join(features, ", "))
	}
	for _, c := range d.Cursors {
		line(w, "Cursor\t%s: %s = %s", c.Resource, c.Column, c.Value)
	}
	line(w, "\nColumns")
	for _, c := range d.Columns {
		if c.Nullable {
			line(w, "  %s\t%s", c.Name, c.Type)
		} else {
			line(w, "  %s\t%s not null", c.Name, c.Type)
		}
	}
	if len(d.Properties) > 0 {
		line(w, "\nProperties")
	}
	for _, key := range slices.Sorted(maps.Keys(d.Properties)) {
		line(w, "  %s\t%s", key, d.Properties[key])
	}
	line(w, "\nFile sizes")
	for _, b := range d.FileSizes {
		if b.Files > 0 {
			line(w, "  from %s\t%s\t%s", units.Bytes(b.From), units.Count(b.Files, "file"), strings.Repeat("#", int(1+29*b.Files/d.Files)))
		}
	}
}
