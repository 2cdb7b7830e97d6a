"""Plot training returns by learner and task: python scripts/plot_learners.py OUT.png RUN [RUN ...]

A thin line is one run, and a thick line the median of a learner's runs.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
from matplotlib.figure import Figure

from dreamer.errors import UserError, exit_status
from dreamer.run.folder import read_config

BINS = 12


def curve(run: Path, steps: int) -> np.ndarray:
    """The mean return of the episodes that ended in each of BINS stretches, or NaN without any."""
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    episodes = [(line["agent_steps"], line["train_return"]) for line in lines if "train_return" in line]
    ends, returns = np.reshape(episodes, (-1, 2)).T
    totals, counts = (np.histogram(ends, BINS, (0, steps), weights=weights)[0] for weights in (returns, None))
    return totals / np.where(counts, counts, np.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    flags = parser.parse_args()
    configs = {run: read_config(run) for run in flags.runs}
    learners = sorted({config.behavior for config in configs.values()})
    tasks: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for run, config in configs.items():
        tasks[config.task][config.behavior].append(run)

    figure = Figure(figsize=(4.6 * len(tasks), 3.4), layout="constrained")
    for axes, (task, groups) in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True):
        for learner, runs in groups.items():
            steps, *others = {configs[run].steps for run in runs}
            if others:
                raise UserError(f"The runs of {learner} on {task} have different budgets.")
            x, color = (np.arange(BINS) + 0.5) * steps / BINS, f"C{learners.index(learner)}"
            curves = np.array([curve(run, steps) for run in runs])
            axes.plot(x, curves.T, color=color, alpha=0.25, linewidth=0.8)
            axes.plot(x, np.nanmedian(curves, 0), color=color, linewidth=2, label=f"{learner} ({len(runs)} seeds)")
        axes.set(title=task, xlabel="Agent steps", ylabel="Training return")
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(flags.out, dpi=110)


if __name__ == "__main__":
    sys.exit(exit_status(main))
