"""Reading one entry of a preset or one flag as the setting that it names."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from dreamer.common.errors import UserError, suggest
from dreamer.config.arguments import evaluated, is_argument
from dreamer.config.groups import BUILT_IN
from dreamer.config.schema import Setting, find_setting
from dreamer.config.yaml_files import Entry

# Settings of the authors' DreamerV2 that have another form here, or none.
AUTHORS_ONLY = (
    r"envs_parallel|expl_(behavior|noise|intr_scale|extr_scale|model_loss|reward_norm.*|opt.*|head.*)|eval_noise"
    r"|eval_state_mean|disag_\w+|replay\.(minlen|maxlen|ongoing)|slow_(target|baseline)|reward_norm\.\w+"
    r"|kl\.(forward|free_avg)|rssm\.(std_act|min_std|ensemble)|\w+_opt\.wd_pattern"
    r"|discount_head\.dist|(en|de)coder\.cnn_kernels|.*[*+\\|$^].*"
)
LEARNER_SECTIONS = ("mpo", "qrdqn", "apex", "ddpg", "qtopt", "on_policy", "ppo", "trpo")


def parse(entry: Entry, declared: Mapping[str, Setting] = BUILT_IN) -> Any:
    """The entry's value in its setting's type."""
    key, value, origin = entry
    if (field := find_setting(key, declared)) is None:
        raise UserError(origin + _why_unknown(key, declared))
    try:
        return field.parse(value)
    except ValueError as expected:
        found = "" if is_argument(key) else f", not {reprlib.repr(evaluated(value))}"
        raise UserError(f"{origin}{key} must be {expected}{found}.") from None


def peek(entries: Sequence[Entry], key: str, declared: Mapping[str, Setting] = BUILT_IN) -> Any:
    """The value of one setting, before the whole config is known."""
    last = next((entry for entry in reversed(entries) if entry.key == key), None)
    return parse(last, declared) if last else declared[key].default


def _why_unknown(key: str, declared: Mapping[str, Setting]) -> str:
    if key in declared:
        return f"{key} must be a dict. Set one of its entries as {key}.NAME."
    if re.fullmatch(AUTHORS_ONLY, key):
        return f"{key} belongs to the authors' DreamerV2. See docs/from-dreamerv2.md for what replaces it."
    section, _, name = key.partition(".")
    shown = [other for other, field in declared.items() if not field.hidden]
    if section in LEARNER_SECTIONS:  # The actor-critic's settings have similar names, and would have no effect.
        shown = [other for other in shown if other.startswith((f"{section}.", "learner."))]
        if f"learner.{name}" in shown:
            return f"Unknown setting {key}. Did you mean learner.{name}?"
    return f"Unknown setting {key}.{suggest(key, shown) or ' Search for it with --help WORD.'}"
