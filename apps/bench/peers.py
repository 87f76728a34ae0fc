"""Runs `stepwell bench`, times the same work in PyTorch and JAX, and prints them side by side."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import peer_forms
import torch
from peer_forms import Form, Run


@dataclass
class Best:
    us: float = math.inf
    form: str = ""

    def offer(self, us: float, form: str) -> None:
        if us < self.us:
            self.us, self.form = us, form


def microseconds(run: Run, is_quick: bool) -> float:
    """As Stepwell's own timer: the median of samples that each end with one wait."""

    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / repeats

    sample(1)
    repeats = 1 + int((3000 if is_quick else 25_000) / sample(2))
    return statistics.median(sample(repeats) for _ in range(5 if is_quick else 11))


def replayed(run: Run) -> Run:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        run()
    finally:
        graph.capture_end()
    return graph.replay


def time_forms(forms: list[Form], arguments: argparse.Namespace) -> tuple[Best, Best]:
    """The fastest of all, and the fastest without a graph."""
    best, eager = Best(), Best()
    is_quick = arguments.sweep is not None
    for form in forms:
        if form.compiles and (is_quick or arguments.no_compile):
            continue
        try:
            torch.cuda.empty_cache()
            with torch.device(arguments.device):
                run = form.make()
            us = microseconds(run, is_quick) / form.steps
            best.offer(us, form.name)
            if form.replays:
                eager.offer(us, form.name)
            if form.replays and arguments.device == "cuda":
                best.offer(microseconds(replayed(run), is_quick), form.name + ", replayed")
        except (ImportError, RuntimeError) as error:
            print(f"{form.name} could not run: {str(error).splitlines()[0]}", file=sys.stderr)
    return best, eager


def figure(value: float | None, width: int, form: str) -> str:
    return f"{value:{width}{form}}" if value and math.isfinite(value) else " " * width


def describe(row: dict[str, Any], limits: dict[str, float]) -> str:
    limit = limits.get("limit/host-to-device" if row["work"].get("on_host") else "limit/copy")
    on_device = not row["case"].startswith("host/")
    share = row["bytes"] / row["us"] / limit if row["bytes"] and limit and on_device else None
    best, eager = row["best"], row["eager"]
    return (
        figure(row["us"], 11, ".1f")
        + figure(best.us, 11, ".1f")
        + figure(best.us / row["us"], 8, ".2f")
        + figure(row["eager_us"] and eager.us / row["eager_us"], 8, ".2f")
        + figure(share, 7, ".0%")
        + f"  {row['case']}"
        + (f"  ({best.form})" if best.form else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stepwell", help="the program")
    parser.add_argument("filters", nargs="*", help="as for `stepwell bench`")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--sweep", metavar="SEED", help="random shapes, sorted by their ratios")
    parser.add_argument("--count", default="200", help="how many of them")
    parser.add_argument("--no-compile", action="store_true", help="no torch.compile or JAX")
    arguments = parser.parse_intermixed_args()

    command = [arguments.stepwell, "bench", "--json", "--device", arguments.device]
    if arguments.sweep is not None:
        command += ["--sweep", arguments.sweep, "--count", arguments.count]
    command += ["limit/", *arguments.filters] if arguments.filters else []
    rows = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    limits = {r["case"]: r["bytes"] / r["us"] for r in rows if r["case"].startswith("limit/")}

    if arguments.device == "cuda":  # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    print(f"PyTorch {torch.__version__}")
    print(f"{'us':>11}{'peer, us':>11}{'ratio':>8}{'eager':>8}{'limit':>7}  case  (best peer)")
    for row in rows:
        row["best"], row["eager"] = time_forms(peer_forms.of(row["work"]), arguments)
        if arguments.sweep is None:
            print(describe(row, limits), flush=True)
    if arguments.sweep is not None:
        for row in sorted(rows, key=lambda row: row["best"].us / row["us"]):
            print(describe(row, limits))


if __name__ == "__main__":
    main()
