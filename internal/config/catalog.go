package config

// CatalogKeys lists the keys of the destination's catalog, by its type.
var CatalogKeys = map[string][]string{
	"glue":  {"type", "database", "timeout", "uri", "catalog_id", "credentials"},
	"unity": {"type", "database", "timeout", "uri", "catalog_name", "token", "client_id", "client_secret"},
	"hive":  {"type", "database", "timeout", "uri"},
}
