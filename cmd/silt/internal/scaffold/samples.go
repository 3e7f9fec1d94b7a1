package scaffold

import (
	"errors"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"
)

func sampleFiles() project {
	return project{
		resources: []string{"events"},
		config: `
# Each file is loaded once, whenever it arrives. The path may be on any store, such as s3://bucket/events/*.csv.gz.
[resources.events]
source = "files"
path = "landing/events/**/*.jsonl"
`,
		samples: []file{{
			path: filepath.Join("landing", "events", "sample.jsonl"), mode: 0o644,
			text: `{"id": 1, "kind": "signup", "at": "2025-03-01T09:00:00Z", "user": {"name": "Ada"}}
{"id": 2, "kind": "login", "at": "2025-03-01T09:05:00Z", "user": {"name": "Ada"}}
{"id": 3, "kind": "signup", "at": "2025-03-02T14:30:00Z", "user": {"name": "Lin"}}
`,
		}},
	}
}

func sampleDatabase() project {
	return project{
		resources: []string{"customers", "orders"},
		config: `
# A mirror keeps the table equal to its source, deletes included. The primary key and the types come from the database.
[resources.customers]
source = "sql_database"
connection = "db"
source_table = "customers"
strategy = "mirror"

# Only rows from the last run's highest updated_at onwards are read, and the keys of the others.
[resources.orders]
source = "sql_database"
connection = "db"
source_table = "orders"
strategy = "mirror"
incremental_key = "updated_at"
`,
		secrets: `
[connections.db]
# Or postgresql://user:password@host/database, or mysql://user:password@host/database
url = "sqlite:///sample.db"
`,
		samples: []file{{path: "sample.db", mode: 0o644, fill: fillDatabase}},
	}
}

func fillDatabase(path string) error {
	conn, err := sqlite3.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(`BEGIN;
		CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT);
		CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, total DECIMAL(10, 2), updated_at DATETIME NOT NULL);
		INSERT INTO customers VALUES (1, 'Ada', 'GB'), (2, 'Lin', 'SG');
		INSERT INTO orders VALUES (1, 1, 19.90, '2025-03-01 09:00:00'), (2, 1, 5.25, '2025-03-01 17:45:00'), (3, 2, 120, '2025-03-02 14:30:00');
		COMMIT`), conn.Close())
}
