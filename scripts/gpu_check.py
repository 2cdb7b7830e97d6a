"""Check this project on your GPU, and write a report that you can send us: python scripts/gpu_check.py

It tests parity and precision, times the update, and trains briefly. A part that fails does not stop the others.
The tests need the dev extra: pip install -c constraints.txt '.[gpu,dev]'
"""

import argparse
import importlib.metadata
import json
import platform
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.backend import nvidia
from dreamer.common.errors import UserError, exit_status
from dreamer.common.machine import usable_cores

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("parity", "precision", "timings", "learning")
TAIL_LINES, CURVE_POINTS = 40, 10


def machine() -> list[str]:
    cards = zip(*map(nvidia.query, ("name", "memory.total", "driver_version")), strict=False)
    lines = [f"- GPU: {name}, {memory}, driver {driver}" for name, memory, driver in cards] or ["- No NVIDIA driver"]
    lines.append(f"- {platform.platform()}, usable cores: {usable_cores()}, Python {platform.python_version()}")
    versions = {package.name: package.version for package in importlib.metadata.distributions()}
    named = sorted(name for name in versions if re.match("dreamer|tensorflow|nvidia|ale.py", name))
    return [*lines, f"- {', '.join(f'{name} {versions[name]}' for name in named)}"]


def commands(options: argparse.Namespace, run: Path) -> dict[str, list[list[str]]]:
    """Python's arguments for each part."""
    tests = ["-m", "pytest", "-q", "-m", "gpu", "--tb", "line", "-p", "no:cacheprovider"]
    agent = ["--configs", *options.configs, "--task", options.task, "--device", options.device]
    benchmark = ["scripts/benchmark.py", *agent, "--envs", "16", "--update_only"]
    beside = ["--workers", "thread"]
    budget = ["--max_minutes", str(options.minutes), "--logdir", str(run)]
    start = ["dreamer/train.py", "--configs", "atari", "debug", "--task", "Pong", "--logdir", f"{run}-start"]
    parts = {
        "parity": [[*tests, "tests/test_parity.py", "tests/test_parity_v3.py"]],
        "precision": [[*tests, "tests/agents/test_precision.py", "tests/agents/test_gpu_path.py"]],
        "timings": [benchmark, [*benchmark, *beside], [*benchmark, "--precision", "float32"]],
        "learning": [["dreamer/train.py", *agent, "--envs", "16", *beside, *budget]],
    }
    # Without a GPU the tests would pass on the CPU, so a tiny run has to find one first.
    first = {"device": [[*start, "--device", "gpu"]]} if options.device == "gpu" else {}
    return first | {part: each for part, each in parts.items() if part in options.only}


def execute(arguments: Sequence[str]) -> tuple[bool, list[str]]:
    """Whether the command passed, and its lines for the report."""
    start, shown = time.monotonic(), shlex.join(["python", *arguments])
    print(shown, flush=True)
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    outcome = f"FAILED with status {done.returncode}" if done.returncode else "Passed"
    outcome += f" after {time.monotonic() - start:.0f} s."
    print(outcome, flush=True)
    tail = done.stdout.decode(errors="replace").splitlines()[-TAIL_LINES:]
    return not done.returncode, ["", outcome, "", "```", f"$ {shown}", *tail, "```"]


def learning_curve(run: Path) -> list[str]:
    """A table of the mean training return and the speed in each tenth of the run."""
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    table, size = (
        ["", "| Frames | Updates | Return | Frames per second |", "|---|---|---|---|"],
        len(lines) / CURVE_POINTS,
    )
    for part in filter(None, (lines[round(i * size) : round((i + 1) * size)] for i in range(CURVE_POINTS))):
        columns = ([line[key] for line in part if key in line] for key in ("train_return", "fps"))
        means = " | ".join(f"{statistics.fmean(values):.1f}" if values else "" for values in columns)
        table.append(f"| {part[-1]['step']:,} | {part[-1]['updates']:,} | {means} |")
    return table


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"), help="default: gpu-report.md")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--minutes", type=float, default=20.0, help="of the learning run; default: 20")
    parser.add_argument("--configs", nargs="+", default=["atari"], help="for timings and learning; default: atari")
    parser.add_argument("--task", default="Boxing", help="default: Boxing")
    parser.add_argument("--device", choices=("gpu", "auto"), default="gpu", help="auto rehearses on a CPU")
    options = parser.parse_args(argv)
    if not 0 < options.minutes < 1e6:
        raise UserError("--minutes must be above 0.")
    if options.out.exists() or not options.out.parent.is_dir():
        raise UserError(f"Cannot write {options.out}. With --out, name a new file in a folder that exists.")

    report, failed = ["# GPU check", "", *machine()], set()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        for part, each in commands(options, run).items():
            report += ["", f"## {part.capitalize()}"]
            for arguments in each:
                passed, lines = execute(arguments)
                report += lines + (learning_curve(run) if passed and part == "learning" else [])
                failed |= set() if passed else {part}
                text = "\n".join(report).replace(folder, "TMP").replace(str(ROOT), ".")
                options.out.write_text(text.replace(f"{Path.home()}/", "~/") + "\n")
            if "device" in failed:
                break
    if failed:
        raise UserError(f"These parts failed: {', '.join(sorted(failed))}. See {options.out}.")
    print(f"All parts passed. See {options.out}.")


if __name__ == "__main__":
    sys.exit(exit_status(main))
