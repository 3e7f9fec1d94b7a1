"""The examples and the README's commands work as they are written."""

import re
import shutil
import subprocess

from conftest import ROOT
from readers import READERS


def test_the_readmes_commands(silt):
    shutil.copytree(ROOT / "examples", silt.folder / "examples")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL))
    # .ci/run runs go test, and test_install.py go install.
    script, left_out = re.subn(r"^go (test \./\.\.\.|install \./cmd/silt)( .*)?$", "", script, flags=re.MULTILINE)
    assert left_out == 2
    script = 'silt() { "$BINARY" "$@"; }\n' + script.replace("go run ./cmd/silt", "silt")
    subprocess.run(["bash", "-ec", script], cwd=silt.folder, env=silt.env | {"BINARY": silt.binary}, check=True)
    for read in READERS:
        assert len(read(silt.path("orders"))) == len(read(silt.path("sales"))) == 40
    assert list(silt.folder.glob("shop/lake/*/customers/_delta_log"))


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    for page in pages:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], f"{page.name}: {anchor}"
    assert all(f"(docs/{page.name})" in pages[0].read_text() for page in pages[1:])


def test_the_example_configuration(silt):
    shutil.copytree(ROOT / "examples", silt.folder / "examples")
    silt.configure((ROOT / "config.toml.example").read_text())
    first = silt("run")
    assert "orders: 40 rows inserted" in first.stdout and first.stderr == ""
    assert "nothing to change" in silt("run").stdout


def test_the_tutorial(silt):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL))
    script = 'silt() { "$BINARY" "$@"; }\n' + script
    subprocess.run(["bash", "-ec", script], cwd=silt.folder, env=silt.env | {"BINARY": silt.binary}, check=True)
    assert sorted((row["id"], row["total"]) for row in silt.rows("orders")) == [(1, "19.90"), (2, "7.00"), (4, "12.00")]
    assert [row["position"] for row in silt.rows("orders_rejects")] == [3]
