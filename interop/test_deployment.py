"""The files for deploying silt pass their validators. No image is built, and no cluster or systemd runs them."""

import os
import re
import shlex
import subprocess

import kubernetes_validate
import pytest
import yaml
from conftest import CACHE, ROOT
from servers import install

EXAMPLES = ROOT / "examples"


def run(*command, env=None):
    done = subprocess.run(command, cwd=ROOT, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def debian(program, *packages):
    """Packages are only unpacked, so that no service starts."""
    prefix = CACHE / f"debian-{packages[0]}"
    prefix.mkdir(parents=True, exist_ok=True)
    unpack = ["sh", "-c", 'for package in *.deb; do dpkg -x "$package" .; done']
    return install(prefix / program, ["apt-get", "update", "-qq"], ["apt-get", "download", *packages], unpack, cwd=prefix)


def test_the_dockerfile():
    prefix = CACHE / "dockerfile-utils"
    linter = install(
        prefix / "node_modules/.bin/dockerfile-utils", ["npm", "install", "--prefix", prefix, "dockerfile-utils@0.16.3"]
    )
    assert run(linter, "lint", "Dockerfile") == ""
    wanted = re.search(r"^go (\d+\.\d+)", (ROOT / "go.mod").read_text(), re.MULTILINE)[1]
    assert f"golang:{wanted} " in (ROOT / "Dockerfile").read_text()
    folders = run("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/silt").split("\n")
    needed = {"!" + os.path.relpath(folder, ROOT).split("/")[0] for folder in folders if folder}
    assert needed and needed <= set((ROOT / ".dockerignore").read_text().split())


@pytest.mark.parametrize("name", ["cronjob", "deployment"])
def test_kubernetes(silt, name):
    manifest = yaml.safe_load((EXAMPLES / f"kubernetes/{name}.yaml").read_text())
    kubernetes_validate.validate(manifest, "1.34", strict=True)
    (container,) = manifest["spec"].get("jobTemplate", manifest)["spec"]["template"]["spec"]["containers"]
    silt(*container["args"], "--help")


def test_systemd(silt):
    analyze = debian(
        "usr/bin/systemd-analyze", "systemd", "libsystemd-shared", "libseccomp2", "libkmod2", "libapparmor1", "libip4tc2"
    )
    prefix = analyze.parents[2]
    libraries = {str(path.parent) for path in prefix.glob("**/lib*.so*")}
    env = {"LD_LIBRARY_PATH": os.pathsep.join(libraries), "SYSTEMD_UNIT_PATH": str(next(prefix.glob("**/sysinit.target")).parent)}
    unit = (EXAMPLES / "systemd/silt.service").read_text()
    (silt.folder / "silt.service").write_text(unit.replace("/usr/local/bin/silt", os.path.abspath(silt.binary)))
    # An unknown key is only a warning.
    assert "silt.service" not in run(analyze, "verify", silt.folder / "silt.service", env=env)
    silt(*shlex.split(re.search(r"^ExecStart=\S+ (.*)", unit, re.MULTILINE)[1]), "--help")


# For each alert, series of one value a minute that make it fire, in place of the healthy ones.
AILING = {
    "SiltNoSuccess": {"silt_last_success_timestamp_seconds": "1x180"},
    "SiltNoKnownSuccess": {"silt_last_success_timestamp_seconds": "0x180"},
    "SiltLoadsFailing": {'silt_loads_total{outcome="loaded"}': "5x180"},
    "SiltRejects": {"silt_rejects_total": "0x170 1x10"},
    "SiltStreamBehind": {"silt_stream_lag_seconds": "0+10x180"},
    "SiltBacklog": {"silt_stream_lag_records": "2000000x180"},
    "SiltRetainedWAL": {"silt_retained_wal_bytes": "20000000000x180"},
    "SiltSlowCommits": {"silt_commit_seconds_sum": "0+300x180"},
    "SiltConflicts": {"silt_conflicts_total": "0+2x180"},
    "SiltStoreRetries": {"silt_store_retries_total": "0+50x180"},
    "SiltAbsent": {"silt_store_requests_total": "0+100x100"},
}
HEALTHY = {
    "silt_last_success_timestamp_seconds": "0+60x180",
    'silt_loads_total{outcome="loaded"}': "0+1x180",
    'silt_loads_total{outcome="failed"}': "0+1x180",
    "silt_rejects_total": "3x180",
    "silt_stream_lag_seconds": "12x180",
    "silt_stream_lag_records": "5000x180",
    "silt_retained_wal_bytes": "50000000x180",
    "silt_commit_seconds_sum": "0+2x180",
    "silt_commit_seconds_count": "0+1x180",
    "silt_conflicts_total": "4x180",
    "silt_store_requests_total": "0+100x180",
    "silt_store_retries_total": "0+1x180",
}


def test_each_alert_fires_on_its_own_trouble_alone(tmp_path):
    promtool, rules = debian("usr/bin/promtool", "prometheus"), EXAMPLES / "prometheus/alerts.yaml"
    assert f"{len(AILING)} rules found" in run(promtool, "check", "rules", rules)

    def case(series, firing):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "3h", "exp_samples": samples}
            ],
        }

    cases = [case(HEALTHY, []), *(case(HEALTHY | series, [name]) for name, series in AILING.items())]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": cases}))
    run(promtool, "test", "rules", tmp_path / "cases.yaml")
