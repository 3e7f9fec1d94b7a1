package files_test

import (
	"testing"
	"time"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

// loadText loads one file into the table t.
func loadText(t *testing.T, lake laketest.Lake, name, text string, hints ...pipeline.Hint) {
	t.Helper()
	folder := landing{T: t, dir: t.TempDir()}
	folder.put(name, text, time.Hour)
	lake.Must(laketest.ErrorOf(lake.Run(t.Context(), files.Resource("t", folder.dir), hints...)))
}

func TestSettingsForText(t *testing.T) {
	lake := laketest.New(t)
	loadText(t, lake, "a.csv", "# made today\nid,s\n1,'it\\'s,ok'\n2,N/A\nTotal\n",
		pipeline.Setting("csv_comment", "#"), pipeline.Setting("csv_quote", "'"), pipeline.Setting("csv_escape", `\`),
		pipeline.Setting("csv_null", "NULL,N/A"), pipeline.Setting("csv_skip_footer", "1"))
	loadText(t, lake, "b.json", `{"data":[{"id":3,"s":"x"}],"next":2}`+"\n"+`{"data":[]}`, pipeline.Setting("data_selector", "data"))
	lake.Want("t", "id,s", "1,it's,ok 2,- 3,x")
}

func TestTheTableRecordsItsHeaders(t *testing.T) {
	lake := laketest.New(t)
	loadText(t, lake, "a.csv", "Item,Price ($),Price (€)\nA,10,9\n")
	loadText(t, lake, "b.csv", "Item,Price (€)\nB,8\n")
	lake.Want("t", "item,pricex_2", "A,9 B,8")
}

func TestAMergeRecordsHeadersAndSpellings(t *testing.T) {
	lake := laketest.New(t)
	loadText(t, lake, "a.csv", "build,Price ($),Price (€)\n2024.1.5,1,2\n2024.01.5,3,4\nbeta,5,6\n", laketest.Upsert("build")...)
	loadText(t, lake, "b.csv", "build,Price (€)\n2024.1.5,8\n", laketest.Upsert("build")...)
	lake.Want("t", "build,pricex_2", "2024.1.5,8 2024.01.5,4 beta,6")
}
