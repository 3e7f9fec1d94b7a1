package registrar

import (
	"cmp"
	"os"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/store/storeoption"
)

// plainCharacters are those that every catalog takes in a name.
const plainCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_"

// entryName is a folder's name in the catalog.
func entryName(folder string) string {
	if lower := strings.ToLower(folder); strings.Trim(lower, plainCharacters) == "" {
		return lower
	}
	return naming.Normalize(folder)
}

// locate spells the URL of a store as Hadoop's file systems do.
func (r *Registrar) locate(location string) (string, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		return "file:///" + strings.TrimPrefix(location, "/"), nil
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "sftp", "gdrive":
		return "", fault.Configf("no engine reads a catalog's table from %s://; remove catalog from the destination", scheme)
	case "gcs":
		scheme = "gs"
	case "az", "azure", "abfs", "abfss", "wasb", "wasbs":
		return r.locateInAzure(scheme, rest)
	}
	return scheme + "://" + rest, nil
}

func (r *Registrar) locateInAzure(scheme, rest string) (string, error) {
	authority, path, _ := strings.Cut(rest, "/")
	container, host, _ := strings.Cut(authority, "@")
	if strings.Contains(host, ".") && scheme != "az" && scheme != "azure" {
		return scheme + "://" + rest, nil
	}
	o, err := storeoption.Parse(scheme, r.store.Credentials, r.store.Options)
	if err != nil {
		return "", err
	}
	// A host with a scheme, a port or a path is an emulator or a proxy, which engines do not know.
	if own := strings.TrimSuffix(strings.TrimPrefix(o.Azure.AccountHost, "https://"), "/"); host == "" && !strings.ContainsAny(own, ":/?@") {
		host = own
	}
	switch host = cmp.Or(host, o.Azure.AccountName, os.Getenv("AZURE_STORAGE_ACCOUNT_NAME")); {
	case host == "":
		return "", fault.Configf("a catalog needs the storage account; set azure_storage_account_name")
	case !strings.Contains(host, "."):
		host += ".dfs.core.windows.net"
	}
	return "abfss://" + container + "@" + strings.Replace(host, ".blob.", ".dfs.", 1) + "/" + path, nil
}
