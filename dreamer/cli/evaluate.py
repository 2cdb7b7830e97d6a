"""The command dreamer-evaluate."""

import argparse
import json
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dreamer.common.errors import UserError, exit_status

if TYPE_CHECKING:
    from dreamer.api.trained import TrainedAgent


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dreamer-evaluate", description="Score a run and record it playing.")
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--episodes", type=int, default=10, help="default: 10")
    parser.add_argument("--video", metavar="FILE.gif", help="record the first episode, up to 1,000 steps")
    parser.add_argument("--save_episodes", metavar="FOLDER", help="keep the episodes, for --demos or --episodes_from")
    parser.add_argument("--best", action="store_true", help="use the best checkpoint by evaluation, not the newest")
    parser.add_argument("--seed", type=int, default=0, help="for the environments and the agent's sampling")
    parser.add_argument("--json", action="store_true", help="print one object with `returns` and `mean`")
    parser.add_argument(
        "--plan", nargs="*", metavar="NAME=VALUE", help="act by MPPI in the world model, with these settings of mppi"
    )
    parser.add_argument("--export", metavar="FOLDER", help="write the policy as a SavedModel, and do not score it")
    flags = parser.parse_args(argv)
    return exit_status(lambda: evaluate(flags) if flags.export is None else export(flags))


def chosen_agent(flags: argparse.Namespace) -> "TrainedAgent":
    from dreamer import load_agent

    agent = load_agent(flags.run, best=flags.best, seed=flags.seed)
    if flags.plan is None:
        return agent
    pairs = [text.partition("=") for text in flags.plan]
    if wrong := [name for name, equals, _ in pairs if not equals or name == "reward"]:
        raise UserError(f"--plan takes settings of mppi, such as horizon=10, and not {wrong[0]}.")
    settings: dict[str, Any] = {name: value for name, _, value in pairs}
    return agent.with_planner(**settings)


def export(flags: argparse.Namespace) -> None:
    if flags.video or flags.save_episodes or flags.json:
        raise UserError("--export plays no episodes. Use --video, --save_episodes and --json in a command without it.")
    chosen_agent(flags).export(flags.export)
    print(f"Load the policy with tf.saved_model.load({flags.export!r}).")


def evaluate(flags: argparse.Namespace) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer.api.trained import RecordingError, check_evaluation

    check_evaluation(flags.episodes, flags.video, flags.save_episodes, flags.seed)
    agent = chosen_agent(flags)
    try:
        returns = agent.evaluate(flags.episodes, video=flags.video, save_episodes=flags.save_episodes, seed=flags.seed)
    except RecordingError as error:
        print_scores(error.returns, flags.json)
        raise
    print_scores(returns, flags.json)


def print_scores(returns: Sequence[float], as_json: bool) -> None:
    mean = statistics.fmean(returns)
    if as_json:
        print(json.dumps({"returns": returns, "mean": mean}))
    else:
        print(f"Returns: {', '.join(f'{value:.6g}' for value in returns)}\nMean: {mean:.6g}")
