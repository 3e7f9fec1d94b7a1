"""Runs one silt load, or one compaction, on a Spark cluster: plan and commit on the driver, stage on the executors.

    spark-submit spark/silt_job.py orders --tasks 1000 --binary ./silt
    spark-submit spark/silt_job.py --compact orders --tasks 1000 --binary ./silt

Only lines of JSON pass through Spark. silt reads the source and writes the table itself.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext

CONFIG_FILES = ("config.toml", "secrets.toml")
SETTING_PREFIXES = ("DESTINATION__", "RESOURCES__", "CONNECTIONS__", "PIPELINE_NAME", "DATASET_NAME")
GLOBAL_FLAGS = ("--bucket-url", "--dataset-name", "--pipeline-name", "--memory-limit")
PLAN_FLAGS = ("--load-key", "--interval-start", "--interval-end", "--z-order", "--where", "--target-size")
# A merge takes three rounds, and up to three more for each level of child tables. Other writers can cause as many again.
MOST_ROUNDS = 40
EXIT_CONFLICT = 4


@dataclass(frozen=True)
class Silt:
    """What every step runs with. It travels inside Spark's tasks, so no secret is left among the application's files."""

    flags: list[str]
    files: dict[str, bytes]
    env: dict[str, str]
    folder: str

    @contextmanager
    def start(
        self, binary: str, args: list[str], stdin: int | IO[str], stderr: IO[str] | None = None
    ) -> Iterator[subprocess.Popen[str]]:
        with tempfile.TemporaryDirectory(prefix="silt-") as config:
            for name, content in self.files.items():
                Path(config, name).write_bytes(content)
            env = os.environ | self.env
            if task := TaskContext.get():
                env.setdefault("GOMAXPROCS", str(task.cpus()))
            with subprocess.Popen(
                [binary, f"--config-dir={config}", *self.flags, *args],
                # On a shared disk, relative paths then mean what they do on the driver.
                cwd=self.folder if os.access(self.folder, os.X_OK) else config,
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
            ) as process:
                yield process

    def run(self, binary: str, args: list[str], lines: list[str], stderr: IO[str] | None = None) -> tuple[int, str]:
        """Returns the exit code and the output."""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as given:
            given.writelines(line + "\n" for line in lines)
            given.seek(0)
            with self.start(binary, args, given, stderr) as process:
                output, _ = process.communicate()
            return process.returncode, output


def lines_of(text: str) -> list[str]:
    """str.splitlines would also cut at characters that JSON may hold."""
    return [line for line in text.split("\n") if line]


def stage(spark: SparkContext, silt: Silt, shipped: str, tasks: list[str]) -> list[str]:
    def one(task: str) -> str:
        with tempfile.TemporaryFile("w+", encoding="utf-8") as told:
            code, result = silt.run(SparkFiles.get(shipped), ["stage"], [task], told)
            told.seek(0)
            # A vacuum has taken a file that a merge's task reads. The next commit works out what to do instead.
            if code != 0 and not (code == EXIT_CONFLICT and "work" in json.loads(task)):
                raise RuntimeError(f"silt stage exited with {code}:\n{told.read()}")
            sys.stderr.write(told.read())
        return result.rstrip("\n")

    return spark.parallelize(tasks, len(tasks)).map(one).collect()


def load(spark: SparkContext, silt: Silt, binary: str, plan_args: list[str], most_tasks: int) -> int:
    """Returns silt's exit code."""
    results: list[str] = []
    # With --hold, plan keeps the source's snapshot until its input is closed, as it also is if the driver dies.
    with silt.start(binary, ["plan", *plan_args], subprocess.PIPE) as plan:
        assert plan.stdin and plan.stdout
        if not (tasks := lines_of(plan.stdout.read())):
            return max(plan.wait(), 1)
        spark.addFile(binary)
        for left in reversed(range(MOST_ROUNDS)):
            results += stage(spark, silt, Path(binary).name, tasks)
            # Other writers must not keep a merge from ending, so the last commit does what is left by itself.
            code, output = silt.run(binary, ["commit", f"--tasks={most_tasks if left else 1}"], results)
            if code == 0:
                print(output, end="")
                return 0
            # A commit that fails prints nothing, unless it has more tasks.
            if not (tasks := lines_of(output)):
                break
            # The rounds of a merge do not read the source.
            if "work" in json.loads(tasks[0]):
                plan.stdin.close()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="silt-results-", suffix=".jsonl", delete=False) as kept:
        kept.writelines(result + "\n" for result in results)
    print(f"To try the commit again without staging: silt commit < {kept.name}", file=sys.stderr)
    return max(code, 1)


def config_files(given: Path | None) -> dict[str, bytes]:
    """Looks where silt does."""
    folder = given or Path(".dlt" if any(Path(".dlt", name).exists() for name in CONFIG_FILES) else ".")
    return {name: (folder / name).read_bytes() for name in CONFIG_FILES if (folder / name).exists()}


def passed_on(args: argparse.Namespace, flags: tuple[str, ...]) -> list[str]:
    values = {flag: getattr(args, flag[2:].replace("-", "_")) for flag in flags}
    return [f"{flag}={value}" for flag, value in values.items() if value is not None]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("resource", help="a resource of config.toml, or with --compact a table")
    parser.add_argument("--compact", action="store_true", help="as for silt plan")
    parser.add_argument("--no-hold", action="store_true", help="let each task of a PostgreSQL table take its own snapshot")
    parser.add_argument("--tasks", type=int, required=True, help="the most tasks to make")
    parser.add_argument("--binary", default="silt", help="the silt binary, which the executors must be able to run too")
    parser.add_argument("--config-dir", type=Path, help="the folder of config.toml and secrets.toml")
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help="another variable to give the executors")
    parser.add_argument("--refresh", action="store_true", help="as for silt plan")
    for flag in PLAN_FLAGS + GLOBAL_FLAGS:
        parser.add_argument(flag, help="as for silt plan")
    args = parser.parse_args()
    binary = shutil.which(args.binary) or shutil.which(args.binary, path=".")
    if binary is None:
        parser.error(f"--binary: there is no program {args.binary}")
    if args.config_dir and not args.config_dir.is_dir():
        parser.error(f"--config-dir: {args.config_dir} is not a folder")
    if unset := [name for name in args.env if name not in os.environ]:
        parser.error(f"--env: {unset[0]} is not set")
    env = {name: value for name, value in os.environ.items() if name.startswith(SETTING_PREFIXES) or name in args.env}
    silt = Silt(passed_on(args, GLOBAL_FLAGS), config_files(args.config_dir), env, os.getcwd())
    switches = {"--refresh": args.refresh, "--compact": args.compact, "--hold": not args.compact and not args.no_hold}
    plan_args = [f"--tasks={args.tasks}", *passed_on(args, PLAN_FLAGS), *filter(switches.get, switches), "--", args.resource]
    with SparkContext(conf=SparkConf().setIfMissing("spark.app.name", f"silt {args.resource}")) as spark:
        return load(spark, silt, os.path.abspath(binary), plan_args, args.tasks)


if __name__ == "__main__":
    sys.exit(main())
