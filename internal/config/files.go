// Package config reads settings from code, the environment, secrets.toml and config.toml, in that order.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/charset"
)

// Load returns the top of the configuration. The files lie in dir or, if that is empty, in ./.dlt or else in ".".
func Load(dir string) (Section, error) {
	if dir == "" {
		if dir = "."; isFile(".dlt/config.toml") || isFile(".dlt/secrets.toml") {
			dir = ".dlt"
		}
	} else if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return Section{}, fault.Configf("--config-dir: %s is not a folder", dir)
	}
	s := Section{layers: []layer{{fromEnv: true}}, failed: new(error)}
	for _, name := range []string{"secrets.toml", "config.toml"} {
		path := filepath.Join(dir, name)
		tree, err := readTOML(path)
		if err != nil {
			return Section{}, err
		}
		s.layers = append(s.layers, layer{origin: path, tree: tree})
	}
	return s, nil
}

func isFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"|'[^']*'`)

// hideText leaves the quoted punctuation of TOML itself, which tells nothing of a secret.
func hideText(quote string) string {
	if inner := quote[1 : len(quote)-1]; inner == `\n` || inner == `\r` || len(inner) <= 3 && strings.Trim(inner, `.=,[]{}"'`) == "" {
		return quote
	}
	return "…"
}

func readTOML(path string) (Tree, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fault.Configf("%w", err)
	}
	// Windows PowerShell and Notepad may save UTF-16.
	decoded, _, err := charset.Unicode(bytes.NewReader(text))
	if err == nil {
		text, err = io.ReadAll(decoded)
	}
	if err != nil {
		return nil, fault.Configf("%s: %v", path, err)
	}
	var tree Tree
	if _, err = toml.Decode(string(text), &tree); err == nil {
		return tree, nil
	}
	// The parser quotes what it stumbled on, which may be a secret.
	where, what := path, "it is not TOML"
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		where, what = fmt.Sprintf("%s, line %d", path, syntax.Position.Line), quoted.ReplaceAllStringFunc(syntax.Message, hideText)
	}
	return nil, fault.Configf(`%s: %s; put text in quotes, and a Windows path in single ones: 'C:\data'`, where, what)
}
