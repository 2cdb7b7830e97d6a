"""The command dreamer-evaluate."""

import argparse
import itertools
import json
import re
import statistics
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dreamer.common.errors import UserError, exit_status

if TYPE_CHECKING:
    from dreamer.api.trained import TrainedAgent


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="dreamer-evaluate",
        description="Score a run and record it playing.",
        epilog="--env_kwargs.NAME VALUE replaces an argument of the environment, or gives one that was withheld.",
    )
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--episodes", type=int, default=10, help="default: 10")
    parser.add_argument("--video", metavar="FILE.gif", help="record the first episode, up to 1,000 steps")
    parser.add_argument("--save_episodes", metavar="FOLDER", help="keep the episodes, for --demos or --episodes_from")
    parser.add_argument("--best", action="store_true", help="use the best checkpoint by evaluation, not the newest")
    parser.add_argument("--seed", type=int, default=0, help="for the environments and the agent's sampling")
    parser.add_argument("--json", action="store_true", help="print one object with `returns`, `mean` and `cut`")
    acting = parser.add_mutually_exclusive_group()
    acting.add_argument("--search", nargs="*", metavar="NAME=VALUE", help="act by Gumbel search, with these settings")
    acting.add_argument(
        "--plan", nargs="*", metavar="NAME=VALUE", help="act by MPPI in the world model, with these settings of mppi"
    )
    exporting = parser.add_argument_group("exporting, in place of scoring")
    exporting.add_argument("--export", metavar="PATH", help="a new folder, or for the policy alone X.onnx or X.tflite")
    exporting.add_argument(
        "--format",
        choices=["savedmodel", "onnx", "litert"],
        help="of the folder: savedmodel, the default, holds the policy, and the others the one-step model too",
    )
    exporting.add_argument("--model_only", action="store_true", help="leave the policy out of the folder")
    own, arguments = split_arguments(sys.argv[1:] if argv is None else argv)
    flags = parser.parse_args(own, argparse.Namespace(env_flags=arguments))
    return exit_status(lambda: evaluate(flags) if flags.export is None else export(flags))


def split_arguments(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Set apart each flag of `env_kwargs` with its value, since argparse cannot know their names."""
    own, arguments, words = list[str](), list[str](), iter(argv)
    for word in words:
        if re.match(r"--env_kwargs($|[.=])", word):
            arguments += [word] if "=" in word else [word, *itertools.islice(words, 1)]
        else:
            own.append(word)
    return own, arguments


def chosen_agent(flags: argparse.Namespace) -> "TrainedAgent":
    from dreamer import load_agent

    agent = load_agent(flags.run, best=flags.best or None, seed=flags.seed)
    if flags.plan is not None:
        return agent.with_planner(**settings_of("--plan", flags.plan, "horizon=10"))
    if flags.search is not None:
        return agent.with_search(**settings_of("--search", flags.search, "simulations=32"))
    return agent


def settings_of(flag: str, texts: Sequence[str], example: str) -> dict[str, Any]:
    pairs = [text.partition("=") for text in texts]
    if wrong := [name for name, equals, _ in pairs if not equals or name == "reward"]:
        raise UserError(f"{flag} takes settings such as {example}, and not {wrong[0]}.")
    return {name: value for name, _, value in pairs}


def export(flags: argparse.Namespace) -> None:
    if flags.video or flags.save_episodes or flags.json or flags.env_flags:
        raise UserError("--export plays no episodes, so it takes no --video, --save_episodes, --json or --env_kwargs.")
    for path in chosen_agent(flags).export(flags.export, flags.format, model_only=flags.model_only):
        print(f"Load the policy with tf.saved_model.load({flags.export!r})." if path.is_dir() else f"Wrote {path}")


def evaluate(flags: argparse.Namespace) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer.api.trained import RecordingError, check_evaluation
    from dreamer.config import Config
    from dreamer.config.flags import parse_flags

    if flags.format or flags.model_only:
        raise UserError("--format and --model_only go with --export PATH.")
    check_evaluation(flags.episodes, flags.video, flags.save_episodes, flags.seed)
    env_kwargs = Config(parse_flags(flags.env_flags)[-1]).nested().get("env_kwargs")
    options = {"video": flags.video, "save_episodes": flags.save_episodes, "seed": flags.seed}
    try:
        played = chosen_agent(flags).play(flags.episodes, env_kwargs=env_kwargs, **options)
    except RecordingError as error:
        print_scores(error.figures, flags.json)
        raise
    print_scores(played, flags.json)


def print_scores(played: Sequence[Mapping[str, float]], as_json: bool) -> None:
    returns, cut = [each["eval_return"] for each in played], [bool(each.get("eval_cut")) for each in played]
    mean = statistics.fmean(returns)
    if as_json:
        print(json.dumps({"returns": returns, "mean": mean, "cut": cut}))
    else:
        listed = ", ".join(f"{value:.6g}{' (cut)' * flag}" for value, flag in zip(returns, cut, strict=True))
        caveat = f", with {sum(cut)} of {len(cut)} episodes cut before their end" * any(cut)
        print(f"Returns: {listed}\nMean: {mean:.6g}{caveat}")
