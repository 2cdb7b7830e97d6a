"""Small run folders with chosen values."""

import json

from dreamer.analysis.comparison import Comparison
from dreamer.analysis.reading import read_runs
from dreamer.config.yaml_files import read_stored, to_yaml
from tests.helpers import DATA

STORED = read_stored(DATA / "release_1" / "runs" / "vectors" / "config.yaml")


def write_run(root, label, seed, values, task="CartPole-v1", source="abc", at=None, launches=({},), **settings):
    """`values` are numbers or whole lines. They are logged at the frames `at`, or at even distances up to frame 100."""
    folder = root / str(len(list(root.iterdir())))
    folder.mkdir()
    config = STORED | {"label": label, "seed": seed, "task": task, "steps": 100, **settings}
    (folder / "config.yaml").write_text(to_yaml(config))
    common = {"time": "2026-01-01T00:00:00+00:00", "commit": None, "source": source, "changes": {}}
    (folder / "launches.json").write_text(json.dumps([{"launch": n, **common, **x} for n, x in enumerate(launches)]))
    frames = at or [100 * (n + 1) // len(values) for n in range(len(values))]
    lines = [value if isinstance(value, dict) else {"eval_return": value} for value in values]
    text = "".join(f"{json.dumps({'step': step} | line)}\n" for step, line in zip(frames, lines, strict=True))
    (folder / "metrics.jsonl").write_text(text)
    return folder


def compare(paths, at=None, window=None, metric="eval_return", peers=None):
    runs, left_out = read_runs(paths if isinstance(paths, list) else [paths], metric)
    return Comparison(runs, metric, at, window, None, left_out, peers)
