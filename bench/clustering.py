"""Z-orders two uniform columns with silt and with delta-rs, and prints the share of the files that a point query can read."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

ROOT = Path(__file__).resolve().parent.parent
ROWS = "SELECT i AS id, (hash(i, 1) % 1000000)::BIGINT AS x, (hash(i, 2) % 1000000)::BIGINT AS y FROM range(2000000) t(i)"


def files_of(path: Path) -> list[dict[str, int]]:
    return list(pa.table(DeltaTable(path).get_add_actions(flatten=True)).to_pylist())


def share(path: Path) -> str:
    """A query for one value of x or of y can read each file whose bounds hold that value."""
    files, points = files_of(path), range(500, 1_000_000, 1000)
    read = sum(f[f"min.{column}"] <= point <= f[f"max.{column}"] for f in files for column in "xy" for point in points)
    return f"{read / (2 * len(points) * len(files)):.0%} of {len(files)}"


def by_delta_rs(source: Path, path: Path, files: int) -> str:
    """Its target is corrected until it makes that many files, since it compresses otherwise than the source."""
    target = sum(f["size_bytes"] for f in files_of(source)) // files
    for _ in range(6):
        shutil.rmtree(path, ignore_errors=True)
        DeltaTable(shutil.copytree(source, path)).optimize.z_order(["x", "y"], target_size=target)
        if (made := len(files_of(path))) == files:
            break
        target = target * made // files
    return share(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=int, default=[12, 16, 24, 64], help="the table's size, in target sizes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["go", "build", "-o", folder / "silt", "./cmd/silt"], cwd=ROOT, check=True)
        write_deltalake(folder / "source", pa.table(duckdb.sql(ROWS)))
        size = sum(f["size_bytes"] for f in files_of(folder / "source"))
        print("| Table / target size | Files read, silt | delta-rs, with as many files |\n|---|---|---|")
        for files in args.files:
            own = Path(shutil.copytree(folder / "source", folder / f"silt-{files}"))
            compact = ["compact", str(own), "--z-order", "x,y", "--target-size", str(size // files), "--quiet"]
            subprocess.run([folder / "silt", *compact], check=True)
            print(
                f"| {files} | {share(own)} | {by_delta_rs(folder / 'source', folder / 'peer', len(files_of(own)))} |", flush=True
            )


if __name__ == "__main__":
    main()
