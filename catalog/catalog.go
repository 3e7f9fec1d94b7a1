// Package catalog tells a catalog about a Delta table, so that engines find it by name.
//
// Each kind of catalog is a package that a program imports for its side effect:
//
//	import _ "github.com/silt/silt/catalog/glue"
//
// A pipeline then follows the setting catalog by itself. [Open] is for programs that write without one.
package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/storage"
)

// The kinds of error, for errors.Is.
var (
	// ErrTaken is a name whose entry points elsewhere, or is no Delta table. The entry is left as it is.
	ErrTaken = errors.New("the name is taken")
	// ErrUnavailable is a catalog that does not answer, or fails for a reason that may pass.
	ErrUnavailable = errors.New("the catalog is unavailable")
)

// Catalog is safe for concurrent use. Its calls end with their context, and its errors hold no secret.
type Catalog interface {
	// Register makes the table's entry, and its database if need be, or brings the entry's columns in step.
	Register(ctx context.Context, table Table) (Outcome, error)
	// HasDatabase reports whether a database exists. It changes nothing.
	HasDatabase(ctx context.Context, name string) (bool, error)
	// String tells this catalog from any other.
	String() string
}

// Table is an external Delta table.
type Table struct {
	// Database and Name are in lower case.
	Database, Name string
	// Location is the URL of the table's folder, with nothing escaped.
	Location string
	// Schema and PartitionColumns are as in txlog.Metadata.
	Schema           *arrow.Schema
	PartitionColumns []string
}

// Outcome is what Register did to an entry.
type Outcome string

// The outcomes.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Unchanged Outcome = "unchanged"
)

// Config is how to reach a catalog.
type Config struct {
	// Type is "glue", "unity" or "hive".
	Type string
	// URI is Unity's server, or the metastores as thrift://host:port with commas between them.
	URI string
	// Name is the catalog within Unity, or Glue's catalog id, which is empty for the account's own.
	Name string
	// Token is for Unity. ClientID and ClientSecret, of a service principal of Databricks, can take its place.
	Token, ClientSecret credentials.Secret
	ClientID            string
	// AWS is for Glue, which takes from it what an S3 store would.
	AWS storage.Config
}

var openers sync.Map

// Provide makes Open use open for a type of catalog.
func Provide(typ string, open func(context.Context, Config) (Catalog, error)) {
	openers.Store(typ, open)
}

// Open returns a catalog. It sends no request.
func Open(ctx context.Context, config Config) (Catalog, error) {
	if open, ok := openers.Load(config.Type); ok {
		return open.(func(context.Context, Config) (Catalog, error))(ctx, config)
	}
	known := []string{"glue", "unity", "hive"}
	if slices.Contains(known, config.Type) {
		return nil, fault.Configf(`this program has no catalog of the type %s; add import _ "github.com/silt/silt/catalog/%[1]s"`, config.Type)
	}
	return nil, fault.Configf("the type of a catalog must be one of %s", strings.Join(known, ", "))
}
