package tablewrite_test

import (
	"fmt"
	"testing"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

func field(name, typ, metadata string) string {
	return fmt.Sprintf(`{"name":%q,"type":%q,"nullable":true,"metadata":{%s}}`, name, typ, metadata)
}

// create makes the table t as another engine would have.
func create(l laketest.Lake, fields string, configuration map[string]string) {
	l.Helper()
	schema, err := deltaschema.Parse(`{"type":"struct","fields":[` + fields + `]}`)
	l.Must(err)
	meta, err := txlog.PrepareMetadata(txlog.Metadata{Schema: schema, Configuration: configuration})
	l.Must(err)
	l.Must(laketest.ErrorOf(txlog.Open(storage.Sub(l.Bucket, "d/t")).Commit(l.Context(), nil, txlog.Transaction{Operation: "CREATE TABLE", Metadata: &meta})))
}

func TestConstraintsAndInvariantsAreChecked(t *testing.T) {
	l := laketest.New(t)
	create(l, field("ID", "integer", `"delta.invariants":"{\"expression\":{\"expression\":\"ID < 100\"}}"`)+","+
		field("code", "string", `"__CHAR_VARCHAR_TYPE_STRING":"varchar(2)"`), map[string]string{"delta.constraints.positive": "id > 0"})
	l.Load(`{"id":1,"code":"äö"}`)
	l.Refuse(pipeline.ErrSchema, "positive", `{"id":2,"l":[1]} {"id":0}`)
	l.Refuse(pipeline.ErrSchema, "positive", `{"code":"a"}`)
	l.Refuse(pipeline.ErrSchema, "invariant", `{"id":100,"l":[1]}`, laketest.Upsert("id")...)
	l.Refuse(pipeline.ErrSchema, "varchar(2)", `{"id":2,"code":"abc"}`)
	l.Want("t", "ID,code", "1,äö")
}

func TestAnUnknownExpressionIsRefusedByName(t *testing.T) {
	l := laketest.New(t)
	create(l, field("id", "long", ""), map[string]string{"delta.constraints.odd": "my_udf(id)"})
	l.Refuse(pipeline.ErrUnsupported, "my_udf", `{"id":1}`)
}

func TestComputedColumns(t *testing.T) {
	l := laketest.New(t)
	create(l, field("k", "long", "")+","+field("twice", "long", `"delta.generationExpression":"k * 2"`)+","+
		field("status", "string", `"CURRENT_DEFAULT":"'new'"`)+","+
		field("n", "long", `"delta.identity.start":10,"delta.identity.step":5,"delta.identity.allowExplicitInsert":false`), nil)
	l.Load(`{"k":1} {"k":2,"twice":4}`)
	l.Load(`{"k":2,"status":"paid"} {"k":3,"status":null} {"k":4}`, laketest.Upsert("k")...)
	l.Want("t", "k,twice,status,n", "1,2,new,10 2,4,paid,15 3,6,-,20 4,8,new,25")
	l.Refuse(pipeline.ErrSchema, "twice", `{"k":5,"twice":1}`)
	l.Refuse(pipeline.ErrSchema, "IDENTITY", `{"k":5,"n":1}`)
}

func TestAppendOnly(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.appendOnly": true}`))
	l.Load(`{"id":1,"v":1}`)
	l.Load(`{"id":1} {"id":2}`, pipeline.Merge(pipeline.InsertOnly), pipeline.PrimaryKey("id"))
	l.Refuse(pipeline.ErrUnsupported, "appendOnly", `{"id":1,"v":2}`, laketest.Upsert("id")...)
	l.Refuse(pipeline.ErrUnsupported, "appendOnly", `{"id":1}`, pipeline.Replace())
	l.Want("t", "id,v", "1,1 2,-")
}

func TestHintsFindAnotherEnginesSpelling(t *testing.T) {
	l := laketest.New(t)
	create(l, field("userId", "integer", "")+","+field("Price", "decimal(5,2)", ""), nil)
	l.Load(`{"userId":1,"price":1.5}`, laketest.Upsert("userId")...)
	l.Load(`{"userId":1,"PRICE":2} {"userId":2,"price":0.001}`, laketest.Upsert("userId")...)
	l.Want("t", "userId,Price", "1,2.000 2,0.001")
}

func TestConstraintsAsDeltaRsQuotesThem(t *testing.T) {
	l := laketest.New(t)
	create(l, field("Status", "string", "")+","+field("V", "long", ""),
		map[string]string{"delta.constraints.status": `"Status" != 'bad' AND "Status" != '"V"' AND "Status" != "worse"`, "delta.constraints.v": `"V" > 0`})
	l.Load(`{"Status":"V","V":1}`)
	for _, text := range []string{`{"Status":"bad","V":1}`, `{"Status":"worse","V":1}`, `{"Status":"\"V\"","V":1}`, `{"V":1}`, `{"Status":"ok","V":0}`} {
		l.Refuse(pipeline.ErrSchema, "CHECK", text)
	}
}
