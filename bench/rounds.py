"""Upserts 2M keys into 20M rows on one machine, in rounds of tasks and with Spark's MERGE. Start it through bench/run rounds."""

import argparse
import os
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import data
from cases import MILLION, VECTORS, Cases
from measure import TABLE, digest

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".cache" / "bench"
SILT = WORK / "bin/silt"
CORES = [str(core) for core in sorted(os.sched_getaffinity(0))]
sys.path.append(str(ROOT / "interop"))

from spark_session import jars  # type: ignore[import-not-found]  # noqa: E402

# It leaves out the start of the session, and prints the seconds and processor seconds of the statement alone.
SPARK_MERGE = """
import os, sys, time
from pathlib import Path
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[2]").config(map={
    "spark.driver.extraClassPath": sys.argv[3], "spark.driver.memory": "6g",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "8", "spark.databricks.delta.snapshotPartitions": "1",
    "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false",
}).getOrCreate()
stat = Path(f"/proc/{spark._jvm.ProcessHandle.current().pid()}/stat")
def used(): return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")
spark.read.parquet(sys.argv[2]).selectExpr("*", "'1' AS _dlt_load_id", "md5(string(id)) AS _dlt_id").createOrReplaceTempView("s")
started, before = time.monotonic(), used()
spark.sql(f"MERGE INTO delta.`{sys.argv[1]}` t USING s ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *")
print(time.monotonic() - started, used() - before)
"""


class Run:
    """One contender's processes in a folder with the table, and the processor seconds of each kind."""

    def __init__(self, folder: Path, changes: Path, tasks: int) -> None:
        self.folder, self.changes, self.tasks = folder, changes, tasks
        self.used: list[tuple[str, float]] = []
        self.seconds = 0.0
        resource = f'[resources.t]\npath = "{changes}"\nwrite_disposition = "merge"\nprimary_key = "id"\n'
        (folder / "config.toml").write_text(resource)

    def silt(self, kind: str, cores: Sequence[str], *args: str, given: str = "") -> tuple[int, str]:
        with (
            tempfile.TemporaryFile("w+") as stdin,
            tempfile.TemporaryFile("w+") as stdout,
            tempfile.TemporaryFile("w+") as stderr,
        ):
            stdin.write(given)
            stdin.seek(0)
            command: list[str | Path] = ["taskset", "-c", ",".join(cores), SILT, "-d", "d", "--quiet", *args]
            process = subprocess.Popen(command, cwd=self.folder, stdin=stdin, stdout=stdout, stderr=stderr)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            self.used.append((kind, usage.ru_utime + usage.ru_stime))
            stdout.seek(0)
            stderr.seek(0)
            if (output := stdout.read()) == "" and process.returncode != 0:
                sys.exit(stderr.read())
            return process.returncode, output

    def alone(self, cores: int) -> None:
        self.silt("run", CORES[:cores], "run", "t")

    def in_rounds(self, workers: int) -> None:
        """Each task is a process on one core, as on Spark."""
        free: queue.Queue[str] = queue.Queue()
        for core in CORES[:workers]:
            free.put(core)

        def stage(kind: str, task: str) -> str:
            core = free.get()
            try:
                return self.silt(kind, [core], "stage", given=task)[1]
            finally:
                free.put(core)

        results, code, round = "", 3, 0
        _, tasks = self.silt("plan", CORES[:1], "plan", "t", f"--tasks={self.tasks}")
        while code != 0:
            lines, round = tasks.splitlines(), round + 1
            with ThreadPoolExecutor(workers) as pool:
                results += "".join(pool.map(stage, [f"round {round}"] * len(lines), lines))
            code, tasks = self.silt("commit", CORES[:1], "commit", f"--tasks={self.tasks}", given=results)

    def by_spark(self) -> None:
        command: list[str | Path] = [
            sys.executable,
            "-c",
            SPARK_MERGE,
            self.folder / TABLE,
            self.changes,
            os.pathsep.join(jars()),
        ]
        env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
        printed = subprocess.run(command, cwd=self.folder, env=env, check=True, stdout=subprocess.PIPE).stdout
        self.seconds, used = map(float, printed.split()[-2:])
        self.used.append(("merge", used))


CONTENDERS: dict[str, Callable[[Run], None]] = {
    "One machine of one core": lambda run: run.alone(1),
    "One machine of two cores": lambda run: run.alone(2),
    "One worker": lambda run: run.in_rounds(1),
    "Two workers": lambda run: run.in_rounds(2),
    "Spark's `MERGE` on two cores": Run.by_spark,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how often each contender runs; the median counts")
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--vectors", action="store_true", help="give the table deletion vectors")
    parser.add_argument("--silt-only", action="store_true", help="leave Spark out")
    args = parser.parse_args()
    subprocess.run(["go", "build", "-o", SILT, "./cmd/silt"], cwd=ROOT, check=True)
    cases, rows = Cases(data.Data(WORK / "data"), SILT.parent), 20 * MILLION
    # One key in each ten, and a twentieth of them new.
    changes = cases.inputs.file(f"changes-{rows}-tenth.parquet", data.flat(rows // 10, "(i * 10 + hash(i) % 10) * 1.05", salt=1))
    name, env = (f"table-{rows}-vectors", VECTORS) if args.vectors else (f"table-{rows}", None)
    table, digests = cases.table(name, cases.flat(rows, "parquet"), env), []

    print("| Contender | Seconds | Processor seconds | Of which |\n|---|---|---|---|")
    for title, contend in list(CONTENDERS.items())[: -1 if args.silt_only else None]:
        runs = []
        for turn in range(args.runs):
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                shutil.copytree(table, Path(folder, TABLE), copy_function=os.link)
                run, started = Run(Path(folder), changes, args.tasks), time.monotonic()
                contend(run)
                run.seconds = run.seconds or time.monotonic() - started
                runs.append(run)
                digests += [digest(Path(folder, TABLE))] if turn == 0 else []
        if digests[-1] != digests[0]:
            sys.exit(f"{title} wrote {digests[-1]}, and one machine {digests[0]}")
        kinds: dict[str, float] = defaultdict(float)
        for kind, used in sorted(runs, key=lambda run: sum(used for _, used in run.used))[len(runs) // 2].used:
            kinds[kind] += used
        parts = ", ".join(f"{kind} {used:.2f}" for kind, used in kinds.items() if len(kinds) > 1)
        print(
            f"| {title} | {statistics.median(run.seconds for run in runs):.1f} | {sum(kinds.values()):.1f} | {parts} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
