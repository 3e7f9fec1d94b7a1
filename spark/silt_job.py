"""Runs one silt load on a Spark cluster: plan and commit on the driver, stage on the executors.

    spark-submit spark/silt_job.py orders --tasks 1000 --binary ./silt

Only lines of JSON pass through Spark. silt reads the source and writes the table itself.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext

CONFIG_FILES = ("config.toml", "secrets.toml")
SETTING_PREFIXES = ("DESTINATION__", "RESOURCES__", "CONNECTIONS__", "PIPELINE_NAME", "DATASET_NAME")
GLOBAL_FLAGS = ("--bucket-url", "--dataset-name", "--pipeline-name", "--memory-limit")
PLAN_FLAGS = ("--load-key", "--interval-start", "--interval-end")
# One round settles every dispute, unless another writer changes the table meanwhile.
MOST_ROUNDS = 5


@dataclass(frozen=True)
class Silt:
    """What every step runs with. It travels inside Spark's tasks, so no secret is left among the application's files."""

    flags: list[str]
    files: dict[str, bytes]
    env: dict[str, str]
    folder: str

    def run(self, binary: str, args: list[str], lines: list[str], on_driver: bool) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory(prefix="silt-") as config:
            for name, content in self.files.items():
                Path(config, name).write_bytes(content)
            env = os.environ | self.env
            if task := TaskContext.get():
                env.setdefault("GOMAXPROCS", str(task.cpus()))
            with tempfile.TemporaryFile("w+", encoding="utf-8") as given:
                given.writelines(line + "\n" for line in lines)
                given.seek(0)
                return subprocess.run(
                    [binary, f"--config-dir={config}", *self.flags, *args],
                    # On a shared disk, relative paths then mean what they do on the driver.
                    cwd=self.folder if os.access(self.folder, os.X_OK) else config,
                    env=env,
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=None if on_driver else subprocess.PIPE,
                    encoding="utf-8",
                )


def lines_of(text: str) -> list[str]:
    """str.splitlines would also cut at characters that JSON may hold."""
    return [line for line in text.split("\n") if line]


def stage(spark: SparkContext, silt: Silt, shipped: str, tasks: list[str]) -> list[str]:
    def one(task: str) -> str:
        done = silt.run(SparkFiles.get(shipped), ["stage"], [task], on_driver=False)
        if done.returncode != 0:
            raise RuntimeError(f"silt stage exited with {done.returncode}:\n{done.stderr}")
        sys.stderr.write(done.stderr)
        return done.stdout.rstrip("\n")

    return spark.parallelize(tasks, len(tasks)).map(one).collect()


def load(spark: SparkContext, silt: Silt, binary: str, plan_args: list[str]) -> int:
    """Returns silt's exit code."""
    done = silt.run(binary, ["plan", *plan_args], [], on_driver=True)
    if done.returncode != 0:
        return done.returncode
    spark.addFile(binary)
    results: list[str] = []
    for _ in range(MOST_ROUNDS):
        results += stage(spark, silt, Path(binary).name, lines_of(done.stdout))
        done = silt.run(binary, ["commit"], results, on_driver=True)
        if done.returncode == 0:
            print(done.stdout, end="")
            return 0
        # A commit that fails prints nothing, unless it has tasks to stage again.
        if not done.stdout:
            break
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="silt-results-", suffix=".jsonl", delete=False) as kept:
        kept.writelines(result + "\n" for result in results)
    print(f"To try the commit again without staging: silt commit < {kept.name}", file=sys.stderr)
    return done.returncode if done.returncode > 0 else 1


def config_files(given: Path | None) -> dict[str, bytes]:
    """Looks where silt does."""
    folder = given or Path(".dlt" if any(Path(".dlt", name).exists() for name in CONFIG_FILES) else ".")
    return {name: (folder / name).read_bytes() for name in CONFIG_FILES if (folder / name).exists()}


def passed_on(args: argparse.Namespace, flags: tuple[str, ...]) -> list[str]:
    values = {flag: getattr(args, flag[2:].replace("-", "_")) for flag in flags}
    return [f"{flag}={value}" for flag, value in values.items() if value is not None]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("resource", help="a resource of config.toml")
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
    plan_args = [f"--tasks={args.tasks}", *passed_on(args, PLAN_FLAGS), *["--refresh"] * args.refresh, "--", args.resource]
    with SparkContext(conf=SparkConf().setIfMissing("spark.app.name", f"silt {args.resource}")) as spark:
        return load(spark, silt, os.path.abspath(binary), plan_args)


if __name__ == "__main__":
    sys.exit(main())
