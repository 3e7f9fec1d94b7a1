"""Runs silt beside its peers, and prints a Markdown table. Start it through bench/run."""

import argparse
import subprocess
import sys
from pathlib import Path

import chart
from cases import Case, Cases
from data import Data
from measure import Contender, run_once

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".cache" / "bench"


def mib(size: int) -> str:
    return f"{size / 2**20:.0f}" if size >= 10 << 20 else f"{size / 2**20:.2g}"


def measure(case: Case, runs: int, silt_only: bool) -> tuple[Contender, Contender | None]:
    """Returns silt and the fastest of its peers."""
    contenders = case.contenders()[: 1 if silt_only else None]
    for run in range(runs):
        for contender in contenders:
            run_once(contender, WORK, WORK / "bin/launch", check=run == 0 and case.same_rows and len(contenders) > 1)
    silt, *peers = contenders
    for peer in peers:
        if peer.digest != silt.digest:
            sys.exit(f"{case.title}: silt wrote {silt.digest}, and {peer.name} {peer.digest}")
    return silt, min(peers, key=lambda contender: contender.median, default=None)


def row(case: Case, silt: Contender, peer: Contender | None) -> str:
    if not peer:
        return f"| {case.title} | | {silt.median:.3g} | | {mib(silt.peak)} | {mib(silt.written)} |"
    return (
        f"| {case.title} | {peer.name} | {silt.median:.3g} / {peer.median:.3g} | {peer.median / silt.median:.1f}x "
        f"| {mib(silt.peak)} / {mib(peer.peak)} | {mib(silt.written)} / {mib(peer.written)} |"
    )


def main() -> None:
    cases = Cases(Data(WORK / "data"), WORK / "bin").all()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--runs", type=int, default=5, help="how often each contender runs; the median counts")
    parser.add_argument("--silt-only", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", type=Path, help="also draw the ratios in this SVG file")
    args = parser.parse_args()
    if unknown := set(args.names) - set(cases):
        parser.error(f"there is no case {', '.join(unknown)}")
    subprocess.run(["go", "build", "-o", f"{WORK}/bin/", "./cmd/silt", "./bench/..."], cwd=ROOT, check=True)
    print("| Work | Peer | Seconds, silt / peer | Ratio | Peak MiB | MiB written |\n|---|---|---|---|---|---|")
    ratios = []
    for name in args.names or cases:
        silt, peer = measure(cases[name], args.runs, args.silt_only)
        print(row(cases[name], silt, peer), flush=True)
        if peer:
            ratios.append((f"{cases[name].title}, against {peer.name}", peer.median / silt.median))
    if args.chart and ratios:
        args.chart.write_text(chart.draw(ratios))


if __name__ == "__main__":
    main()
