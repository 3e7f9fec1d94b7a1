package main

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/testing/compat"
)

func credentialKeys() (keys []string) {
	_, _ = credentials.FromSettings(func(key string) string {
		keys = append(keys, key)
		return ""
	})
	return keys
}

func resourceKeys() (keys []string) {
	for _, key := range slices.Concat(config.ResourceKeys, extract.AllKeys()) {
		keys = append(keys, key.Name)
	}
	return keys
}

func projectFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheSettingsAreKept(t *testing.T) {
	var lines []string
	for _, key := range config.DestinationKeys {
		lines = append(lines, "destination.delta: "+key)
	}
	for typ, keys := range config.CatalogKeys {
		for _, key := range keys {
			lines = append(lines, "catalog, "+typ+": "+key)
		}
	}
	for _, key := range credentialKeys() {
		lines = append(lines, "credentials: "+key)
	}
	for _, key := range config.ResourceKeys {
		lines = append(lines, "resources: "+key.Name)
	}
	for name, kind := range extract.Kinds() {
		for _, key := range kind.Keys {
			lines = append(lines, "resources, "+name+": "+key.Name)
		}
	}
	compat.Keep(t, "../../api/settings.txt", lines)
}

func TestTheManualHasEveryKey(t *testing.T) {
	for page, keys := range map[string][]string{
		"docs/configuration.md": slices.Concat(config.DestinationKeys, resourceKeys()), "docs/stores.md": credentialKeys(),
		"docs/catalogs.md": slices.Concat(slices.Collect(maps.Values(config.CatalogKeys))...),
	} {
		for _, key := range keys {
			if !strings.Contains(projectFile(t, page), "`"+key+"`") {
				t.Errorf("%s lacks %s", page, key)
			}
		}
	}
}

// With every commented line switched on, the examples must load without a warning and name every key.
func TestTheExampleFilesHaveEveryKeyAndNoOther(t *testing.T) {
	dir, all := t.TempDir(), ""
	for _, name := range []string{"config.toml", "secrets.toml"} {
		text := regexp.MustCompile(`(?m)^# (\[|\w+ = )`).ReplaceAllString(projectFile(t, name+".example"), "$1")
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		all += text
	}
	project, err := config.LoadProject(dir, nil, nil)
	if err != nil || len(project.Warnings) > 0 {
		t.Fatal(project, err)
	}
	resources := project.Root.Sub("resources")
	for _, name := range resources.Keys() {
		kind := resources.Sub(name).String("source")
		if err := extract.CheckKeys(resources.Sub(name), kind, extract.Kinds()[kind].Keys); err != nil {
			t.Error(err)
		}
	}
	for _, key := range slices.Concat(config.DestinationKeys, resourceKeys(), credentialKeys()) {
		if !strings.Contains(all, "\n"+key+" = ") && !strings.Contains(all, "."+key+"]") {
			t.Errorf("the .example files lack %s", key)
		}
	}
}
