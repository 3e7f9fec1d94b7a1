"""A mirror follows a real database through a random history, and silt diff agrees with delta-rs on the result."""

import json
import random
from decimal import Decimal

import pytest
from databases import mariadb, mariadb_server, postgres, postgres_server  # noqa: F401
from deltalake import DeltaTable
from readers import READERS, by_delta_rs, pick


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


class History:
    """Random changes to one table. Each moves the column tick, as a trigger on updated_at would."""

    def __init__(self, db, rng, keyed):
        self.db, self.rng, self.keyed = db, rng, keyed
        self.tick, self.last_id, self.digits, self.extras = 0, 0, 4, []
        db(f"CREATE TABLE t (id int {'PRIMARY KEY' if keyed else ''}, tick int NOT NULL, price decimal(6,2), note varchar(20))")
        self.insert()

    def columns(self):
        return ["id", "tick", "price", "note", *self.extras]

    def some(self):
        return f"mod(id, {self.rng.randint(3, 9)}) = {self.rng.randint(0, 2)}"

    def price(self):
        return Decimal(self.rng.randrange(10 ** (self.digits + 2))) / 100

    def insert(self, tick=None):
        rows = []
        for _ in range(self.rng.randint(5, 40)):
            self.last_id += 1
            note = self.rng.choice(["NULL", "''", "'é'", "'x'"])
            rows += [f"({self.last_id}, {self.tick if tick is None else tick}, {self.price()}, {note})"] * (
                1 if self.keyed else self.rng.randint(1, 3)
            )
        self.db(f"INSERT INTO t (id, tick, price, note) VALUES {', '.join(rows)}")

    def insert_late(self):
        self.insert(tick=0)

    def update(self):
        self.db(f"UPDATE t SET tick = {self.tick}, price = {self.price()}, note = NULL WHERE {self.some()}")

    def change_keys(self):
        self.db(f"UPDATE t SET tick = {self.tick}, id = id + {self.last_id} WHERE {self.some()}")
        self.last_id *= 2

    def delete(self):
        self.db(f"DELETE FROM t WHERE {self.some()}")

    def add_column(self):
        self.extras.append(f"c{self.tick}_{len(self.extras)}")
        self.db(f"ALTER TABLE t ADD COLUMN {self.extras[-1]} varchar(9) DEFAULT 'web'")

    def rename_column(self):
        if self.extras:
            self.db(f"ALTER TABLE t RENAME COLUMN {self.extras[-1]} TO {self.extras[-1]}r")
            self.extras[-1] += "r"

    def drop_column(self):
        if self.extras:
            self.db(f"ALTER TABLE t DROP COLUMN {self.extras.pop(0)}")

    def widen(self):
        self.digits += 2
        how = "ALTER COLUMN price TYPE" if self.db.url.startswith("postgres") else "MODIFY price"
        self.db(f"ALTER TABLE t {how} decimal({self.digits + 2},2)")
        self.update()

    def step(self):
        self.tick += 1
        rows = [self.insert, self.insert_late, self.update, self.update, self.change_keys, self.delete, self.delete]
        for change in self.rng.sample(rows, 2):
            change()
        if self.tick % 2:
            [self.add_column, self.widen, self.rename_column, self.add_column, self.drop_column][self.tick // 2 % 5]()


def declare(silt, db, settings="", properties=""):
    silt.configure(
        f"[destination.delta]\ndeltalake_configuration = {{ {properties} }}\n"
        f'[resources.t]\nsource = "sql_database"\nurl = "{db.url}"\nstrategy = "mirror"\n{settings}\n'
    )


@pytest.mark.parametrize("seed, mode", [(0, "key"), (1, "cursor"), (2, "no key")])
def test_a_random_history(silt, server, seed, mode):
    history = History(server, random.Random(seed), keyed=mode != "no key")
    vectors = '"delta.enableDeletionVectors" = "true"' if seed % 2 else ""
    declare(silt, server, 'incremental_key = "tick"' if mode == "cursor" else "", vectors)
    for _ in range(14):
        silt("run")
        columns = history.columns()
        assert pick(by_delta_rs(silt.path("t")), *columns) == sorted(server(f"SELECT {', '.join(columns)} FROM t"), key=repr)
        silt("diff", "t")
        version = DeltaTable(silt.path("t")).version()
        assert "nothing to change" in silt("run").stdout and DeltaTable(silt.path("t")).version() == version
        history.step()


def test_diff_finds_each_kind_of_difference(silt, server):
    server("CREATE TABLE t (id int PRIMARY KEY, tick int, a int, b int)", "INSERT INTO t VALUES (1,1,1,1), (2,1,2,2), (3,5,3,3)")
    declare(silt, server, 'incremental_key = "tick"')
    silt("run")
    server("DELETE FROM t WHERE id = 1", "UPDATE t SET b = NULL WHERE id = 2", "INSERT INTO t VALUES (4,6,4,4)")
    before = sorted((silt.folder / "lake").rglob("*"))
    (diff,) = json.loads(silt("diff", "t", "--json", code=1).stdout)["diffs"]
    assert [diff[kind + "_keys"] for kind in ("missing", "extra", "changed")] == [["id = 4"], ["id = 1"], ["id = 2"]]
    assert (diff["missing"], diff["extra"], diff["changed"], diff["columns"]) == (1, 1, 1, ["b"])
    assert sorted((silt.folder / "lake").rglob("*")) == before
    assert "all rows were read" not in silt("run").stdout
    # The update left the cursor alone, so only a whole read sees it.
    assert "0 missing, 0 extra, 1 changed" in silt("diff", code=1).stdout
    declare(silt, server)
    silt("run")
    silt("diff")


def test_other_engines_read_a_replaced_range_and_the_rejects(silt):
    rejecting = ["--on-bad-row", "reject", "--type-hints", "n=bigint", "--partition", "day"]
    silt.load("t", [{"day": "a", "n": "x"}], *rejecting)
    for read in READERS:
        assert read(silt.path("t")) == []
    silt.load("t", [{"day": "a", "n": 1}, {"day": "b", "n": 2}], *rejecting)
    silt.load("t", [{"day": "a", "n": 3}, {"day": "a", "n": "y"}], *rejecting, "--replace-where", "day = 'a'")
    for read in READERS:
        assert pick(read(silt.path("t")), "day", "n") == [("a", 3), ("b", 2)]
        assert pick(read(silt.path("t_rejects")), "position") == [(1,), (2,)]
    raw = silt("cat", "t_rejects", "--columns", "raw", "--format", "raw").stdout
    assert [json.loads(line)["n"] for line in raw.splitlines()] == ["x", "y"]
