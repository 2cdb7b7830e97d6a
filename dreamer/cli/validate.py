"""The command dreamer-validate. See docs/your-own-logs.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from dreamer.cli.data import add_arguments, open_data
from dreamer.common.errors import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dreamer-validate", description="Score a run's forecasts on logs.")
    parser.add_argument("run", help="a run folder")
    parser.add_argument(
        "data", nargs="?", help="a CSV or Parquet file, a Minari id or a run folder; default: what the run held out"
    )
    parser.add_argument("--data", dest="named_data", metavar="DATA", help="the same, as dreamer-train takes it")
    parser.add_argument("--out", metavar="FOLDER", help="for the report; default: RUN/validation")
    parser.add_argument("--context", type=int, default=20, help="rows that a forecast sees; default: 20")
    parser.add_argument("--horizon", type=int, default=24, help="steps that it forecasts; default: 24")
    parser.add_argument("--windows", type=int, default=512, help="the most forecasts to score; default: 512")
    add_arguments(parser)
    flags = parser.parse_args(argv)
    return exit_status(lambda: validate(flags))


def validate(flags: argparse.Namespace) -> None:
    from dreamer import load_agent  # It takes a while, so it happens where Ctrl-C is handled.

    agent, data = load_agent(flags.run), flags.data or flags.named_data
    dataset = open_data(data, flags, agent._spaces) if data else None
    out = Path(flags.out or agent.folder / "validation").expanduser()
    print(agent.validate(dataset, out, context=flags.context, horizon=flags.horizon, windows=flags.windows))
    print(f"Open {out / 'index.html'}")
