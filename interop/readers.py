"""Other engines' view of a table, in a form that compares."""

import math

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from older_peers import delta_scan


def by_duckdb(path, where="true"):
    return delta_scan(path, where).to_pylist()


def by_delta_rs(path, where="true", **options):
    """Reads through DataFusion, which unlike the PyArrow reader knows deletion vectors."""
    query = QueryBuilder().register("t", DeltaTable(path, **options)).execute(f"SELECT * FROM t WHERE {where}")
    return pa.table(query.read_all()).to_pylist()


def by_pyarrow(path, filters=None):
    return DeltaTable(path).to_pyarrow_table(filters=filters).to_pylist()


READERS = [by_delta_rs, by_duckdb]


def pick(rows, *columns):
    """The named columns of each row, in a fixed order."""

    def plain(value):
        return "NaN" if isinstance(value, float) and math.isnan(value) else value

    return sorted((tuple(plain(row.get(column)) for column in columns) for row in rows), key=repr)
