"""silt installs the ways that the README says, and then works outside the checkout."""

import os
import shutil
import subprocess
import tarfile

import pytest
from conftest import ROOT, Silt
from readers import READERS

MODULE = "github.com/silt/silt"


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("origin") / "silt"
    unwanted = (".git", ".cache", "dist", "lake", "silt")
    shutil.copytree(ROOT, folder, ignore=lambda parent, _: unwanted if parent == str(ROOT) else ())
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_git(origin):
    """The commit, and an environment in which Go fetches the module from the local repository."""
    return run("git", "rev-parse", "HEAD", cwd=origin), {
        "GOPRIVATE": MODULE,
        "GONOPROXY": MODULE,
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{origin.as_uri()}.insteadOf",
        "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
    }


def does_the_main_job(binary, folder):
    silt = Silt(binary, folder)
    silt.load("t", [{"id": 1, "v": "old"}, {"id": 2, "v": "old"}], "-w", "merge", "-k", "id")
    silt.load("t", [{"id": 2, "v": "new"}], "-w", "merge", "-k", "id")
    for read in READERS:
        assert sorted((row["id"], row["v"]) for row in read(silt.path("t"))) == [(1, "old"), (2, "new")]
    return silt


def test_install_from_a_clone(origin, tmp_path):
    run("git", "clone", "-q", origin.as_uri(), "clone", cwd=tmp_path)
    run("go", "install", "./cmd/silt", cwd=tmp_path / "clone", env={"GOBIN": str(tmp_path)})
    shutil.rmtree(tmp_path / "clone")
    does_the_main_job(tmp_path / "silt", tmp_path)


def test_install_from_a_git_url(from_git, tmp_path):
    commit, env = from_git
    run("go", "install", f"{MODULE}/cmd/silt@{commit}", cwd=tmp_path, env=env | {"GOBIN": str(tmp_path)})
    assert commit[:12] in does_the_main_job(tmp_path / "silt", tmp_path)("--version").stdout


def test_an_outside_module_imports_the_sdk(from_git, tmp_path):
    commit, env = from_git
    shutil.copy(ROOT / "examples/sdk/main.go", tmp_path)
    run("go", "mod", "init", "example.com/outside", cwd=tmp_path)
    run("go", "get", f"{MODULE}/pipeline@{commit}", cwd=tmp_path, env=env)
    first, second = (run("go", "run", ".", cwd=tmp_path, env=env) for _ in range(2))
    assert "shop_orders: 2 rows inserted" in first and "nothing to change" in second
    for read in READERS:
        rows = read(str(tmp_path / "lake/silt_dataset/shop_orders__items"))
        assert sorted(row["sku"] for row in rows) == ["kettle", "mug", "teapot"]
    linked = run("go", "list", "-deps", ".", cwd=tmp_path, env=env)
    assert not [name for name in ("iceberg-go", "azure-sdk", "jackc/pgx", "spf13/cobra", "silt/catalog/") if name in linked]


def test_a_release_archive(tmp_path):
    system, machine = run("go", "env", "GOOS", "GOARCH", cwd=tmp_path).split()
    run("bash", ROOT / "scripts/release", "v1.2.3", f"{system}/{machine}", cwd=tmp_path)
    run("sha256sum", "--check", "silt_v1.2.3.sha256", cwd=tmp_path / "dist")
    folder = tmp_path / f"silt_v1.2.3_{system}_{machine}"
    with tarfile.open(tmp_path / f"dist/{folder.name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    silt = does_the_main_job(folder / "silt", tmp_path)
    assert silt("--version").stdout == "silt version v1.2.3\n"
    assert "__start_silt" in run("bash", "-c", "source completion/silt.bash && complete -p silt", cwd=folder)
    assert silt("__complete", "vac").stdout.startswith("vacuum\t")
