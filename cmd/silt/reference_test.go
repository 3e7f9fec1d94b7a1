package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/silt/silt/internal/testing/compat"
)

func everyCommand() (root *cobra.Command, commands []*cobra.Command) {
	root = (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand()
	return root, root.Commands()
}

func ownFlags(cmd *cobra.Command) (flags []*pflag.Flag) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f) })
	return flags
}

func TestTheCommandLineIsKept(t *testing.T) {
	lines := strings.Split(fmt.Sprintf("exit %d done,exit %d failed,exit %d usage,exit %d bad data,exit %d conflict,exit %d interrupted",
		exitDone, exitFailed, exitUsage, exitBadData, exitConflict, exitInterrupted), ",")
	root, commands := everyCommand()
	for _, cmd := range append(commands, root) {
		lines = append(lines, cmd.CommandPath())
		for _, f := range ownFlags(cmd) {
			lines = append(lines, fmt.Sprintf("%s --%s %s", cmd.CommandPath(), f.Name, f.Value.Type()))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		}
	}
	compat.Keep(t, "../../api/commands.txt", lines)
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	text, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{}
	commandTable, _, _ := strings.Cut(string(text), "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)[ `].*$").FindAllStringSubmatch(commandTable, -1) {
		rows[row[1]] = row[0]
	}
	root, commands := everyCommand()
	for _, f := range ownFlags(root) {
		if !strings.Contains(commandTable, "`--"+f.Name+"`") {
			t.Errorf("docs/commands.md lacks --%s", f.Name)
		}
	}
	for _, cmd := range commands {
		row, listed := rows[cmd.Name()]
		if delete(rows, cmd.Name()); !listed {
			t.Errorf("docs/commands.md lacks %s", cmd.Name())
		}
		for _, f := range ownFlags(cmd) {
			isKey := slices.Contains(resourceKeys(), strings.ReplaceAll(f.Name, "-", "_"))
			if !strings.Contains(row, "`--"+f.Name+"`") && (cmd.Name() != "load" || !isKey) {
				t.Errorf("docs/commands.md lacks %s --%s", cmd.Name(), f.Name)
			}
		}
		for _, flag := range regexp.MustCompile("`--([a-z-]+)`").FindAllStringSubmatch(row, -1) {
			if cmd.Flag(flag[1]) == nil {
				t.Errorf("docs/commands.md gives %s the flag %s, which it lacks", cmd.Name(), flag[0])
			}
		}
	}
	for name := range rows {
		t.Errorf("docs/commands.md lists %s, which is no command", name)
	}
}

func TestEveryHelpHasAnExampleWithRealFlags(t *testing.T) {
	root, commands := everyCommand()
	for _, cmd := range commands {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, call := range regexp.MustCompile(`silt ([a-z-]+)([^|\n]*)`).FindAllStringSubmatch(cmd.Example, -1) {
			called, _, err := root.Find(call[1:2])
			if err != nil {
				t.Fatal(err)
			}
			for _, flag := range regexp.MustCompile(` --([a-z-]+)`).FindAllStringSubmatch(call[2], -1) {
				if called.Flag(flag[1]) == nil {
					t.Errorf("the example %q has an unknown flag", call[0])
				}
			}
		}
	}
}
