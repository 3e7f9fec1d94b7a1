"""Each public table either takes an append and an upsert, or is refused by the name of its feature."""

import json
import shutil

import pytest
from conftest import SHARED

TABLES = SHARED / "tables" / "delta"
REFUSED = {"catalog-managed": "catalog", "row-tracking-liquid": "liquid"}
NAMES = sorted(path.name for path in TABLES.iterdir() if path.is_dir())


def texts(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def test_all_tables_are_there():
    assert len(NAMES) == 29


@pytest.mark.parametrize("name", NAMES)
def test_append_and_upsert(silt, name):
    shutil.copytree(TABLES / name, silt.path("t"), copy_function=shutil.copyfile)
    if name in REFUSED:
        assert REFUSED[name] in silt.load("t", [{"id": 1}], code=1).stderr.lower()
        return
    before = silt.rows("t")
    shown = json.loads(silt("show", "t", "--json").stdout)
    given = {column["name"]: column["type"] for column in shown["columns"]}
    if name == "identity-column":
        del given["id"]

    # What cat prints is valid input, so a row of the table comes back as it was.
    sample = max(before, key=lambda row: sum(value is not None for value in row.values()), default={})
    sample = {column: value for column, value in sample.items() if column in given}
    silt.load("t", [sample | {"marker": 1}])
    rows = silt.rows("t")
    (added,) = [row for row in rows if row["marker"] == 1]
    assert {column: added[column] for column in sample} == sample
    assert set(added) - {column["name"] for column in shown["columns"]} == {"marker", "_dlt_id", "_dlt_load_id"}

    def old(rows):
        return texts({column["name"]: row[column["name"]] for column in shown["columns"]} for row in rows if not row["marker"])

    assert old(rows) == texts(before)
    if shown["properties"].get("delta.appendOnly") == "true":
        assert "appendOnly" in silt.load("t", [sample | {"marker": 1, "more": 1}], "-w", "merge", "-k", "marker", code=1).stderr
        return
    scalars = [c for c, value in sample.items() if value not in (None, "") and not isinstance(value, dict | list)]
    key = scalars[0] if scalars else "marker"
    update = sample | {"marker": 1, "more": 2}
    silt.load("t", [update], "-w", "merge", "-k", key)
    rows = silt.rows("t")
    assert [row["more"] for row in rows if row["marker"]] == [2]
    assert old(rows) == texts(row for row in before if row.get(key) != update[key])
