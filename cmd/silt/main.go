// Command silt loads data into Delta Lake tables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Spark's files name their zone, and a container may have no zone database.

	_ "github.com/silt/silt/cmd/silt/internal/quickstart"
	"github.com/silt/silt/pipeline"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitBadData     = 3
	exitConflict    = 4
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr, endMetrics: func() {}}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	a.bar.clear()
	a.endMetrics()
	if err == nil {
		return exitDone
	}
	code := exitCode(err)
	switch {
	case ctx.Err() != nil && !errors.Is(err, pipeline.ErrCommitUnknown):
		err, code = errors.New("interrupted"), exitInterrupted
	case ctx.Err() != nil:
		code = exitInterrupted
	case !a.started:
		err, code = fmt.Errorf("%w\nSee '%s --help'", err, command.CommandPath()), exitUsage
		a.logger, _ = a.newLogger() // The first mistake is the one to report.
	}
	a.reportError(err, code)
	return code
}

func exitCode(err error) int {
	switch {
	case errors.Is(err, pipeline.ErrCommitUnknown):
		return exitFailed
	case errors.Is(err, pipeline.ErrConfig):
		return exitUsage
	case errors.Is(err, pipeline.ErrData), errors.Is(err, pipeline.ErrSchema):
		return exitBadData
	case errors.Is(err, pipeline.ErrConflict):
		return exitConflict
	}
	return exitFailed
}
