package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/metrics"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
)

// startMetrics does what the flags ask, until a.endMetrics is called.
func (a *app) startMetrics(cmd *cobra.Command) error {
	if a.metricsAddress+a.metricsFile == "" {
		return nil
	}
	if dryRun, _ := cmd.Flags().GetBool("dry-run"); dryRun {
		return fault.Configf("a dry run has no metrics, which would pass for a real run's; leave out --metrics-address and --metrics-file")
	}
	if err := checkWritable(a.metricsFile); err != nil {
		return fault.Configf("--metrics-file: %s cannot be written: %v", a.metricsFile, err)
	}
	registry := metrics.New()
	ctx, stop := context.WithCancel(context.WithoutCancel(cmd.Context()))
	var running sync.WaitGroup
	a.endMetrics = func() {
		stop()
		running.Wait()
	}
	if a.metricsAddress != "" {
		listener, err := net.Listen("tcp", a.metricsAddress)
		if err != nil {
			return fault.Configf("--metrics-address: %v; give a free HOST:PORT, such as 127.0.0.1:9464", err)
		}
		slog.Info("serving metrics", "address", listener.Addr().String())
		server := &http.Server{Handler: registry.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		running.Go(func() {
			if err := server.Serve(listener); ctx.Err() == nil {
				slog.Warn("the metrics are no longer served", "error", err)
			}
		})
	}
	if a.metricsFile != "" {
		running.Go(func() { keepFile(ctx, registry, a.metricsFile) })
	}
	cmd.SetContext(observe.With(cmd.Context(), registry.Add))
	return nil
}

// checkWritable finds a mistake before the load, after which the exit code must tell of the table alone.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is no ordinary file, and would be replaced by one")
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// keepFile writes the file now and then, and when ctx ends.
func keepFile(ctx context.Context, registry *metrics.Registry, path string) {
	const interval = 15 * time.Second
	for last, warned := false, false; !last; {
		last = retry.Sleep(ctx, interval) != nil
		err := registry.WriteFile(path)
		if err != nil && !warned {
			slog.Warn("the metrics were not written", "error", err)
		}
		warned = err != nil
	}
}
