package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
)

// newLogger returns nil if no flag asks for logs.
func (a *app) newLogger() (*slog.Logger, error) {
	if a.logFormat+a.logLevel == "" {
		return nil, nil
	}
	var level slog.Level
	if name := strings.Replace(strings.ToLower(cmp.Or(a.logLevel, "info")), "warning", "warn", 1); level.UnmarshalText([]byte(name)) != nil {
		return nil, fault.Configf("--log-level: %q is not debug, info, warn or error", a.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(cmp.Or(a.logFormat, "text")) {
	case "text":
		return slog.New(scopeHandler{slog.NewTextHandler(a.stderr, options)}), nil
	case "json":
		return slog.New(scopeHandler{slog.NewJSONHandler(a.stderr, options)}), nil
	}
	return nil, fault.Configf("--log-format: %q is not text or json", a.logFormat)
}

// scopeHandler adds what a record's context is working on, unless the record says so itself.
type scopeHandler struct{ slog.Handler }

func (h scopeHandler) Handle(ctx context.Context, r slog.Record) error {
	scope := observe.ScopeOf(ctx)
	attrs := []slog.Attr{slog.String("resource", scope.Resource), slog.String("table", scope.Table), slog.String("load_id", scope.LoadID)}
	for own := range r.Attrs {
		attrs = slices.DeleteFunc(attrs, func(attr slog.Attr) bool { return attr.Key == own.Key })
		attrs = append(attrs, own)
	}
	scoped := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	scoped.AddAttrs(slices.DeleteFunc(attrs, func(attr slog.Attr) bool { return attr.Value.Equal(slog.StringValue("")) })...)
	return h.Handler.Handle(ctx, scoped)
}

func (h scopeHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return scopeHandler{h.Handler.WithAttrs(attrs)}
}

func (h scopeHandler) WithGroup(name string) slog.Handler {
	return scopeHandler{h.Handler.WithGroup(name)}
}

// plainHandler prints the library's warnings as plain lines, where no flag asks for logs.
type plainHandler struct {
	app   *app
	attrs []slog.Attr
}

func (h *plainHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h *plainHandler) Handle(_ context.Context, r slog.Record) error {
	text := "warning: " + r.Message
	r.AddAttrs(h.attrs...)
	r.Attrs(func(attr slog.Attr) bool {
		text += fmt.Sprintf("; %s: %v", attr.Key, attr.Value.Resolve())
		return true
	})
	h.app.bar.clear()
	line(h.app.stderr, "%s", text)
	return nil
}

func (h *plainHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &plainHandler{h.app, slices.Concat(h.attrs, attrs)}
}

func (h *plainHandler) WithGroup(string) slog.Handler { return h }
