package registrar

import "testing"

func TestLocationsAreSpeltForHadoop(t *testing.T) {
	r := &Registrar{}
	r.store.Credentials.Azure.AccountName = "acct"
	for given, want := range map[string]string{
		"/lake/a b":         "file:///lake/a b",
		"C:/lake/t":         "file:///C:/lake/t",
		"s3a://b/t":         "s3a://b/t",
		"gcs://b/t":         "gs://b/t",
		"az://c/d/t":        "abfss://c@acct.dfs.core.windows.net/d/t",
		"abfss://c@other/t": "abfss://c@other.dfs.core.windows.net/t",
		"abfss://c@other.dfs.core.usgovcloudapi.net/t": "abfss://c@other.dfs.core.usgovcloudapi.net/t",
	} {
		if got, err := r.locate(given); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", given, got, err, want)
		}
	}
}

func TestEntryNames(t *testing.T) {
	for given, want := range map[string]string{"orders__items": "orders__items", "FactOrders": "factorders", "Sales-EU": "sales_eu", "a.b": "a_b"} {
		if got := entryName(given); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}
