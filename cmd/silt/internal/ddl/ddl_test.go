package ddl

import "testing"

func TestEachEngineGetsItsOwnQuoting(t *testing.T) {
	got := For("Fact-Orders", `s3a://lake/o'neil/Fact-Orders`)
	if want := "CREATE EXTERNAL TABLE IF NOT EXISTS `fact_orders` LOCATION 's3://lake/o\\'neil/Fact-Orders' TBLPROPERTIES ('table_type' = 'DELTA');"; got.Athena != want {
		t.Error(got.Athena)
	}
	if want := "CALL delta.system.register_table(schema_name => 'default', table_name => 'fact_orders', table_location => 's3a://lake/o''neil/Fact-Orders');"; got.Trino != want {
		t.Error(got.Trino)
	}
}
