"""The examples and the README's commands work as they are written."""

import re
import shutil
import subprocess

from conftest import ROOT
from readers import READERS


def test_the_readmes_commands(silt):
    shutil.copytree(ROOT / "examples", silt.folder / "examples")
    commands = re.findall(r"^go run \./cmd/silt (.*?)(?: +#.*)?$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert any(command.startswith("load ") for command in commands)
    for command in commands:
        subprocess.run(f"'{silt.binary}' {command}", shell=True, cwd=silt.folder, check=True)
    for read in READERS:
        assert len(read(silt.path("orders"))) == 40


def test_the_example_configuration(silt):
    shutil.copytree(ROOT / "examples", silt.folder / "examples")
    silt.configure((ROOT / "config.toml.example").read_text())
    first = silt("run")
    assert "orders: 40 rows inserted" in first.stdout and first.stderr == ""
    assert "nothing to change" in silt("run").stdout
