"""Workbooks, Avro files, archives and Delta folders, as real writers make them."""

import bz2
import datetime as dt
import io
import subprocess
import tarfile
import uuid
import zipfile
from decimal import Decimal

import fastavro
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def stored(silt, table):
    rows = DeltaTable(silt.path(table)).to_pyarrow_table()
    return rows.select([name for name in rows.column_names if not name.startswith("_dlt")]).to_pylist()


AT = dt.datetime(2024, 2, 29, 13, 5, 59)
HEADER = ["id", "sum", "zip", "ok", "day", "at", "time", "note"]
CELLS = [123456789012345, 0.1 + 0.7, "00501", True, AT.date(), AT, AT.time(), 'a "b" <&>\n_x000D_ é']


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("writer", ["openpyxl", "iso", "xlsxwriter", "inline"])
def test_cell_types(silt, writer, from_1904):
    path = silt.folder / "a.xlsx"
    if writer in ("openpyxl", "iso"):
        book = openpyxl.Workbook(iso_dates=writer == "iso")
        if from_1904:
            book.epoch = CALENDAR_MAC_1904
        for row in (["Report"], [], HEADER, [*CELLS[:-1], CELLS[-1].replace("_x", "_x005F_x")]):
            book.active.append(row)
        book.save(path)
    else:
        with xlsxwriter.Workbook(path, {"date_1904": from_1904, "constant_memory": writer == "inline"}) as book:
            sheet = book.add_worksheet()
            sheet.merge_range("B1:E1", "Report")
            sheet.write_row(2, 1, HEADER)
            formats = {4: "d mmm yyyy", 5: "m/d/yy h:mm AM/PM", 6: "hh:mm", 1: '0.00 "days"'}
            for i, value in enumerate(CELLS):
                sheet.write(3, 1 + i, value, book.add_format({"num_format": formats.get(i, "General")}))
    assert "skipped 1 row above the header" in silt("load", path).stdout
    [row] = stored(silt, "a")
    assert row == dict(zip(HEADER, CELLS, strict=True)) | {
        "at": AT.replace(tzinfo=dt.UTC),
        "time": "13:05:59",
    }


def test_formulas_and_rich_text(silt):
    with xlsxwriter.Workbook(silt.folder / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "text", "error"])
        sheet.write_formula("A2", "=1+2", None, 3)
        sheet.write_rich_string("B2", "very ", book.add_format({"bold": True}), "bold")
        sheet.write_formula("C2", "=1/0", None, "#DIV/0!")
        sheet.write_row(2, 0, [4, "plain", 1.5])
        book.add_worksheet("More").write_column(0, 0, ["x", 1])
    out = silt("load", "a.xlsx").stdout
    assert "#DIV/0! in C2" in out and 'also data in "More"; set sheet' in out
    assert stored(silt, "a") == [{"n": 3, "text": "very bold", "error": None}, {"n": 4, "text": "plain", "error": 1.5}]
    silt("load", "a.xlsx", "--sheet", "More", "-t", "more")
    assert stored(silt, "more") == [{"x": 1}]


def logical(base, kind, **more):
    return {"type": base, "logicalType": kind, **more}


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz"])
def test_avro_types(silt, codec):
    at, key = AT.replace(microsecond=123000, tzinfo=dt.UTC), uuid.UUID(int=7)
    node = {
        "type": "record",
        "name": "Node",
        "fields": [{"name": "next", "type": ["null", "Node"]}, {"name": "n", "type": "int"}],
    }
    wide = Decimal("-" + "9" * 40 + ".5")
    # Each has the type, what is written, and what is read.
    columns = {
        "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-12.34"), Decimal("-12.34")),
        "wide": (logical("fixed", "decimal", name="W", size=20, precision=45, scale=1), wide, str(wide)),
        "day": (logical("int", "date"), at.date(), at.date()),
        "time": (logical("long", "time-micros"), AT.time(), "13:05:59"),
        "at": (logical("long", "timestamp-millis"), at, at),
        "nanos": (logical("long", "timestamp-nanos"), 1000, dt.datetime(1970, 1, 1, 0, 0, 0, 1, dt.UTC)),
        "key": (logical("string", "uuid"), key, str(key)),
        "span": (logical("fixed", "duration", name="D", size=12), bytes([1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]), "P1M2DT0.003S"),
        "suit": ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, "B", "B"),
        "again": (["null", "Suit"], None, None),
        "nothing": ({"type": "array", "items": "null"}, [None], [None]),
        "either": (["null", "string", "long"], 5, {"string": None, "long": 5}),
        "tags": ({"type": "map", "values": {"type": "array", "items": "float"}}, {"a": [1.5]}, [("a", [1.5])]),
        "node": (node, {"next": {"next": None, "n": 2}, "n": 1}, {"next": '{"next":null,"n":2}', "n": 1}),
    }
    schema = {
        "type": "record",
        "name": "Row",
        "namespace": "x.y",
        "fields": [{"name": k, "type": v[0]} for k, v in columns.items()],
    }
    with (silt.folder / "a.avro").open("wb") as out:
        fastavro.writer(out, schema, [{k: v[1] for k, v in columns.items()}] * 300, codec=codec)
    silt("load", "a.avro")
    assert stored(silt, "a") == [{k: v[2] for k, v in columns.items()}] * 300


@pytest.mark.parametrize("kind", ["uncompressed", "snappy", "deflate", "xlsx"])
def test_files_of_polars(silt, kind):
    frame = pl.DataFrame({"the id": [1, 2], "name": ["a", None], "share": [0.5, 2.0]})
    if kind == "xlsx":
        frame.write_excel(silt.folder / "a.xlsx")
    else:
        frame.write_avro(silt.folder / "a.avro", kind)
    silt("load", "a.*")
    assert stored(silt, "a") == frame.rename({"the id": "the_id"}).to_dicts()


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tgz", "a.tar.bz2"])
def test_archives(silt, name):
    drop = silt.folder / "drop"
    (drop / "__MACOSX").mkdir(parents=True)
    (drop / "__MACOSX/._1.csv").write_bytes(b"\0\5")
    (drop / "1.csv.bz2").write_bytes(bz2.compress(b"id\n1\n"))
    pl.DataFrame({"id": [2]}).write_parquet(drop / "2.parquet")
    pl.DataFrame({"id": [3]}).write_excel(drop / "3.xlsx")
    with tarfile.open(drop / "4.tgz", "w:gz") as inner:
        member = tarfile.TarInfo("../4.jsonl")
        member.size = 9
        inner.addfile(member, io.BytesIO(b'{"id":4}\n'))
    if name == "a.zip":
        with zipfile.ZipFile(silt.folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in drop.rglob("*"):
                archive.write(path, path.relative_to(drop))
    else:
        (drop / "link.csv").symlink_to("1.csv.bz2")
        subprocess.run(["tar", "-caf", name, "-C", "drop", "."], cwd=silt.folder, check=True)
    silt("load", name)
    with (silt.folder / name).open("rb") as piped:
        subprocess.run([silt.binary, "load", "-", "-t", "piped"], stdin=piped, cwd=silt.folder, check=True)
    for table in ("a", "piped"):
        assert sorted(row["id"] for row in stored(silt, table)) == [1, 2, 3, 4]


@pytest.mark.parametrize("path", ["in/t", "in", "in/**/*.parquet", "in/t/day=*/*.parquet"])
def test_a_delta_folder_gives_its_live_rows(silt, path):
    write_deltalake(silt.folder / "in/t", pa.table({"id": [1, 2, 3], "day": ["01", "01", "02"]}), partition_by="day")
    DeltaTable(silt.folder / "in/t").delete("id = 2")
    silt("load", path, "-t", "copy")
    assert sorted((row["id"], row["day"]) for row in stored(silt, "copy")) == [(1, "01"), (3, "02")]
    assert "only some files of the Delta table" in silt("load", "in/t/day=01", "-t", "copy", code=2).stderr


def test_tasks_take_tables_and_archives_whole(silt):
    write_deltalake(silt.folder / "in/t", pa.table({"id": [1, 2, 3]}))
    DeltaTable(silt.folder / "in/t").delete("id = 2")
    with tarfile.open(silt.folder / "in/a.tar", "w") as archive:
        archive.add(silt.write({"id": i} for i in range(4, 5000)), "a.jsonl")
    silt.configure('[resources.copy]\nsource = "files"\npath = "in"\n')
    tasks = silt("plan", "copy", "--tasks", 4).stdout
    # A commit after the plan is left to the next load.
    write_deltalake(silt.folder / "in/t", pa.table({"id": [0]}), mode="append")
    for step in (["stage"], ["commit"]):
        done = subprocess.run([silt.binary, *step], input=tasks, cwd=silt.folder, stdout=subprocess.PIPE, text=True, check=True)
        tasks = done.stdout
    assert sorted(row["id"] for row in stored(silt, "copy")) == [1, *range(3, 5000)]
