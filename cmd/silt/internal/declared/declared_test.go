package declared

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/pipeline"
)

// runStar runs only [resources.all], and returns the tables of the lake with their own columns.
func runStar(t *testing.T, settings string) (string, error) {
	t.Chdir(t.TempDir())
	db, err := sqlite3.Open("shop.db")
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(db.Exec(`CREATE TABLE Customers (id INT, email TEXT); CREATE TABLE orders (id INT); CREATE TABLE tmp_1 (id INT)`), db.Close(),
		os.WriteFile("config.toml", []byte("[connections.db]\nurl = 'sqlite:///shop.db'\n[resources.all]\n"+sql+"source_table = 'main.*'\n"+settings), 0o644))
	project, loadErr := config.LoadProject("", nil, nil)
	if err = errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	resources, err := Resources(t.Context(), project, []string{"all"})
	if err == nil {
		_, err = pipeline.Run(t.Context(), resources)
	}
	logs, _ := filepath.Glob("lake/*/*/_delta_log/*0.json")
	var tables []string
	for _, log := range logs {
		name := filepath.Base(filepath.Dir(filepath.Dir(log)))
		if text, _ := os.ReadFile(log); strings.Contains(string(text), "email") {
			name += "+email"
		}
		tables = append(tables, name)
	}
	return strings.Join(tables, " "), err
}

const sql = "source = 'sql_database'\nconnection = 'db'\n"

func TestWhatAStarLoads(t *testing.T) {
	const masked, prefix = "source_table = 'query:SELECT id FROM customers'\n", "table_name = 'raw_*'\n"
	for i, c := range []struct{ settings, want, refusal string }{
		{"", "customers+email orders tmp_1", ""},
		{"exclude_tables = ['tmp_*', 'main.customers', 'old_*']", "orders", ""},
		{"exclude_tables = ['m*']", "customers+email orders tmp_1", ""},
		{"exclude_tables = ['custmers']", "", "Customers?"},
		{"exclude_tables = ['[']", "", "no glob"},
		{"sql_exclude_columns = ['email']", "customers orders tmp_1", ""},
		{"sql_exclude_columns = ['emial']", "", "no table has"},
		{"[resources.customers]\n" + sql + masked, "orders tmp_1", ""},
		{prefix + "[resources.customers]\n" + sql + masked, "raw_orders raw_tmp_1", ""},
		{prefix + "[resources.raw_customers]\n" + sql + masked, "raw_orders raw_tmp_1", ""},
		{"[resources.safe]\ntable_name = 'customers'\n" + sql + masked, "orders tmp_1", ""},
		{"[resources.people]\nsource_table = 'customers'\n" + sql, "orders tmp_1", ""},
		{"[resources.people]\nsource = 'sql_database'\nurl = 'sqlite:///./shop.db'\nsource_table = 'main.Customers'", "orders tmp_1", ""},
		{prefix + "[resources.customers]\nsql_exclude_columns = 'email'", "raw_orders raw_tmp_1", ""},
		{prefix + "[resources.customers]\nsource = 'sql_database'\nurl = 'sqlite:///other.db'", "raw_customers+email raw_orders raw_tmp_1", ""},
		{"[resources.customers]\npath = 'customers.csv'", "", "exclude_tables"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			got, err := runStar(t, c.settings)
			if got != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s\ngives %q and %v", c.settings, got, err)
			}
		})
	}
}
