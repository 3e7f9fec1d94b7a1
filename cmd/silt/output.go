package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/batch/render"
)

// report prints what a command did: as JSON under --json, not at all under --quiet, and else as text.
func report[T any](a *app, result T, text func(w io.Writer)) error {
	if a.quiet && !a.json {
		return nil
	}
	return answer(a, result, text)
}

// reportChange is report for a command that changes a table. Its exit code must tell of the table, since a scheduler
// repeats what has failed, so output that cannot be written is an error only in a dry run.
func reportChange[T any](a *app, dryRun bool, result T, text func(w io.Writer)) error {
	err := report(a, result, text)
	if err == nil || dryRun {
		return err
	}
	slog.Warn(fmt.Sprintf("the work is done, but its summary could not be printed: %v", err))
	return nil
}

// outliveClosedPipes has a write to a closed pipe fail, and not end the process between a commit and its exit.
func outliveClosedPipes(*cobra.Command, []string) { signal.Ignore(syscall.SIGPIPE) }

// answer prints what a command was asked for, which --quiet does not silence. Tabs in the text align columns.
func answer[T any](a *app, result T, text func(w io.Writer)) error {
	a.bar.clear()
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	aligned := tabwriter.NewWriter(a.stdout, 0, 4, 2, ' ', 0)
	text(aligned)
	return aligned.Flush()
}

// line prints one line. Text from data or from a table cannot steer the terminal.
func line(w io.Writer, format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = render.Escape(text)
		}
	}
	_, _ = fmt.Fprintf(w, format+"\n", args...) // Flush reports a failed write.
}

// reportSetback tells of a failure that the run outlives.
func (a *app) reportSetback(err error) {
	if a.logger == nil {
		a.reportError(err, exitCode(err))
		return
	}
	a.logger.Error("a step failed, and will be tried again", "error", err)
}

func (a *app) reportError(err error, code int) {
	a.printing.Lock()
	defer a.printing.Unlock()
	a.bar.clear()
	if a.logger != nil {
		a.logger.Error("silt failed", "error", err, "exit_code", code)
		return
	}
	if a.json {
		_ = json.NewEncoder(a.stderr).Encode(struct {
			Error    string `json:"error"`
			ExitCode int    `json:"exit_code"`
		}{err.Error(), code})
		return
	}
	prefix := "silt: "
	for text := range strings.SplitSeq(err.Error(), "\n") {
		_, _ = fmt.Fprintln(a.stderr, prefix+strings.ReplaceAll(render.Escape(text), `\\`, `\`))
		prefix = ""
	}
}
