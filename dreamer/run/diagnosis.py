"""Telling the user why a run is not learning. Each warning is given once, with its remedy."""

import math
import statistics
import warnings
from collections.abc import Mapping
from pathlib import Path

from dreamer.config import Config
from dreamer.storage.checkpoints import BEST, Score

MIN_UPDATES = 1000  # Before this, a new model's figures say little.
MIN_STEPS_WITHOUT_REWARD = 5000
MIN_STEPS_TO_FALL = 1000  # The evaluations of a shorter run differ by chance.
MAX_FALL = 0.25  # Of the best return, or of its lead over the worst if that is larger.
PATIENCE = 3  # Logs in a row for which a condition has to hold.
MAX_KL_SHARE, MAX_KL, MIN_ENTROPY_SHARE, MAX_VALUE_RATIO = 0.4, 100.0, 0.01, 2.0
PAGE = "See docs/not-learning.md."


class Diagnosis:
    """Watches the metrics of one launch."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._streaks: dict[str, int] = {}
        self._warned: set[str] = set()

    def training(self, line: Mapping[str, float], rewarded: bool) -> None:
        """`line` holds the counters and the means since the last log. `rewarded` is whether any reward was not 0."""
        config = self._config
        waited = line["agent_steps"] >= max(MIN_STEPS_WITHOUT_REWARD, 2 * config.prefill)
        if waited and not rewarded and config.imitation == "none":
            self._warn(
                "reward",
                f"No reward has been seen in {line['agent_steps']:,} agent steps, so there is nothing to learn from. "
                "Check the task's reward, add the plan2explore preset, or give rewarded episodes with --episodes_from.",
            )
        if line["updates"] < MIN_UPDATES:
            return
        if self._persists("kl", line.get("model_kl", 0.0) > self._kl_limit()):
            term = "kl.representation" if config.kl.terms == "separate" else "loss_scales.kl"
            self._warn(
                "kl",
                f"model_kl is {line['model_kl']:.3g} nats a step, so the prior cannot follow the posterior, and "
                f"imagination is mostly noise. Raise --{term}, or leave out observations that cannot be predicted.",
            )
        if self._persists("entropy", line.get("actor_ent_share", 1.0) < MIN_ENTROPY_SHARE):
            remedy = {"actor_critic": "actor_ent_target", "mpo": "mpo.entropy"}.get(
                config.behavior, "on_policy.entropy"
            )
            self._warn(
                "entropy",
                f"The policy's entropy has collapsed to {line['actor_ent_share']:.1%} of a uniform choice's, so it has "
                f"stopped exploring. If the return is not yet good, start again with a higher --{remedy}.",
            )

    def evaluation(self, updates: float, checks: list[Mapping[str, float]]) -> None:
        """`checks` hold each episode's `value_predicted` and `value_earned`."""
        if updates < MIN_UPDATES or not (checks := [check for check in checks if check]):
            return
        predicted, earned = (statistics.fmean(c[key] for c in checks) for key in ("value_predicted", "value_earned"))
        # Rewards are scaled or clipped to about 1, so a smaller gap than that is noise.
        if predicted - earned > max(1.0, (MAX_VALUE_RATIO - 1) * abs(earned)):
            remedy = "a lower --train_every or a shorter --imag_horizon" if self._imagines() else "a lower --discount"
            cause = "exploits errors of its model" if self._imagines() else "overestimates"
            self._warn(
                "value",
                f"The learner expects a return of {predicted:.3g} and earns {earned:.3g}, so it {cause}. "
                f"If this persists, try {remedy}.",
            )

    def ending(self, agent_steps: int, final: Score, best: Score, worst: float) -> None:
        """Compare the run's final evaluation with its best. `worst` is the lowest mean that any has had."""
        fallen = best.mean - final.mean > MAX_FALL * max(abs(best.mean), best.mean - worst)
        if fallen and final.is_like(best) and agent_steps >= MIN_STEPS_TO_FALL:
            path = Path(self._config.logdir, "checkpoints", BEST)
            self._warn(
                "fall",
                f"The run ends with a return of {final.mean:.6g}, far below its best evaluation of {best.mean:.6g}. "
                f"Those weights are in {path}: use dreamer-evaluate --best, or load_agent(..., best=True).",
            )

    def _imagines(self) -> bool:
        return self._config.agent == "dreamer"

    def _kl_limit(self) -> float:
        """Categorical latents hold at most stoch * ln(classes) nats. A prior that misses much of that is guessing."""
        rssm = self._config.rssm
        return min(MAX_KL, MAX_KL_SHARE * rssm.stoch * math.log(rssm.discrete)) if rssm.discrete else MAX_KL

    def _persists(self, name: str, holds: bool) -> bool:
        self._streaks[name] = self._streaks.get(name, 0) + 1 if holds else 0
        return self._streaks[name] >= PATIENCE

    def _warn(self, name: str, text: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(f"{text} {PAGE}", stacklevel=3)
