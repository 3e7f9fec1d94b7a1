"""Parquet files of other writers load as PyArrow reads them."""

import pyarrow.parquet as pq
import pytest
from conftest import SHARED
from readers import by_delta_rs

FILES = sorted((SHARED / "cases" / "parquet").glob("*.parquet"))


def test_all_files_are_there():
    assert len(FILES) >= 5


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_rows_are_pyarrows(silt, path):
    silt("load", path, "-t", "t")
    want = [{name.replace(" ", "_"): value for name, value in row.items()} for row in pq.read_table(path).to_pylist()]
    assert by_delta_rs(silt.path("t")) == want
