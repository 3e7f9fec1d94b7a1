// Package ddl spells the statements with which engines register and read a table.
package ddl

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/dlt/naming"
)

// Statements are the ways to reach one table.
type Statements struct {
	// HiveMetastore serves AWS Glue too.
	HiveMetastore string `json:"hive_metastore"`
	UnityCatalog  string `json:"unity_catalog"`
	Athena        string `json:"athena"`
	Trino         string `json:"trino"`
	SQL           string `json:"spark_sql"`
	DataFrame     string `json:"dataframe"`
}

// For returns the statements for the table at url.
func For(name, url string) Statements {
	create := func(prefix string) string {
		return "CREATE TABLE IF NOT EXISTS " + prefix + identifier(cmp.Or(name, "table")) + " USING DELTA LOCATION " + literal(url) + ";"
	}
	// Athena takes no other names, and Trino has them all in lower case.
	plain, s3, withScheme := strings.ToLower(cmp.Or(name, "table")), url, url
	if strings.Trim(plain, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		plain = naming.Normalize(name)
	}
	if rest, hadoops := strings.CutPrefix(url, "s3a://"); hadoops {
		s3 = "s3://" + rest
	}
	if !strings.Contains(url, "://") {
		withScheme = "file:///" + strings.TrimPrefix(url, "/")
	}
	return Statements{
		HiveMetastore: create(""), UnityCatalog: create("`main`.`default`."),
		Athena: "CREATE EXTERNAL TABLE IF NOT EXISTS " + identifier(plain) + " LOCATION " + athenaLiteral(s3) + " TBLPROPERTIES ('table_type' = 'DELTA');",
		Trino: "CALL delta.system.register_table(schema_name => 'default', table_name => " + standardLiteral(plain) +
			", table_location => " + standardLiteral(withScheme) + ");",
		SQL:       "SELECT * FROM delta." + identifier(url) + ";",
		DataFrame: `spark.read.format("delta").load(` + strconv.Quote(url) + ")",
	}
}

func identifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// literal escapes with backslashes: Spark would take a doubled quote for two strings. "${" would start a variable.
func literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\t", `\t`, "${", `$\{`).Replace(text) + "'"
}

// athenaLiteral follows Hive's grammar, which Athena uses for DDL.
func athenaLiteral(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

func standardLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (s Statements) String() string {
	return "-- AWS Glue or a Hive Metastore, in the current database\n" + s.HiveMetastore +
		"\n\n-- Unity Catalog; put in your catalog and schema\n" + s.UnityCatalog +
		"\n\n-- Athena, in the current database; the table must lie in S3\n" + s.Athena +
		"\n\n-- Trino, with delta.register-table-procedure.enabled=true; put in your catalog and schema\n" + s.Trino +
		"\n\n-- Spark SQL, by path\n" + s.SQL +
		"\n\n-- A DataFrame, by path\n-- " + s.DataFrame + "\n"
}
