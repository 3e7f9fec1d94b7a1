"""The cases of a load that is spread over machines."""

import base64
import datetime
import json
import os
import random
import shutil
import subprocess
import uuid
from pathlib import Path

from data import Data
from measure import Contender

# Each worker is a process on a core of its own, and takes every nth task.
WORKERS = """
set -e
silt=$1 tasks=$2
shift 2
"$silt" -d d plan t --tasks "$tasks" > tasks
turn=0
for core; do
    awk "NR % $# == $turn" tasks | taskset -c "$core" "$silt" -d d stage > "results-$turn" &
    turn=$((turn + 1))
done
wait
cat results-* | "$silt" -d d --quiet commit
"""

# The staged files are too many to copy for each run, so the last run's commit is taken back instead.
COMMIT = 'cd "$2" && rm -rf lake/d/t/_delta_log lake/d/t/_silt && exec "$1" -d d --quiet commit < results'


def workers(silt: Path, source: Path, tasks: int) -> list[Contender]:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    env = {"RESOURCES__T__PATH": str(source)}
    return [
        Contender(name, ["sh", "-c", WORKERS, "sh", silt, str(tasks), *cores[:count]], env=env)
        for name, count in (("silt", 2), ("one worker", 1))
    ]


def commit(inputs: Data, silt: Path, source: Path, tasks: int, files_each: int) -> list[Contender]:
    """Multiplies one real result. Each task has read as many files as it has written, and these are links to one."""

    def make(folder: Path) -> None:
        folder.mkdir()

        def step(*args: str, given: bytes = b"") -> bytes:
            env = os.environ | {"RESOURCES__T__PATH": str(source)}
            return subprocess.run(
                [silt, "-d", "d", *args], input=given, cwd=folder, env=env, check=True, capture_output=True
            ).stdout

        result = json.loads(step("stage", given=step("plan", "t", "--tasks", "1")))
        del result["digest"]
        (share,), (piece,) = result["staged"]["tables"], result["part"]["files"]
        (file,), table = share["files"], folder / "lake/d/t"
        result["plan"]["tasks"], share["rows"] = tasks, share["rows"] * files_each
        with (folder / "results").open("w") as results:
            for number in range(1, tasks + 1):
                names = [f"part-{i:05}-{uuid.uuid4()}.snappy.parquet" for i in range(files_each)]
                shutil.copy(table / file["path"], table / names[0])
                for name in names[1:]:
                    os.link(table / names[0], table / name)
                result["task"], share["files"] = number, [file | {"path": name} for name in names]
                result["part"]["files"] = [piece | {"name": f"{number}/{i}.jsonl"} for i in range(files_each)]
                result["files"] = base64.b64encode(random.randbytes(24 * files_each)).decode()
                results.write(json.dumps(result, separators=(",", ":")) + "\n")

    # A plan expires, so each month has its own.
    folder = inputs.made(f"staged-{tasks}x{files_each}-{datetime.date.today():%Y-%m}", make)
    return [Contender("silt", ["sh", "-c", COMMIT, "sh", silt, folder])]
