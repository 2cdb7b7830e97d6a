"""The choices that decide how an environment is read. Checkpoints store them beside the spaces."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from dreamer.config import Config


@dataclasses.dataclass(frozen=True)
class Logged:
    """What a dataset has shown of its plant. An agent that learned from it reads any environment in the same way."""

    signal_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # Of each vector key's entries.
    action_names: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # The labels of text columns.
    known_ahead: Sequence[str] = ()  # The signals, or whole keys, that a forecast may be given.
    gaps: Sequence[str] = ()  # The keys that may hold NaN, which can include "reward".
    wide: Sequence[str] | None = None  # The keys that are stored as float64. With None, their spaces decide.
    keys: Sequence[str] = ()  # The observations, in the order in which the networks take them.
    action_parts: Sequence[str] = ()  # Those of a nested action space, in order.
    action_range: Sequence[Sequence[float]] = ()  # The lowest and the highest values, which -1 and 1 stand for.
    bounds_inferred: bool = False  # Whether that range is only what the data have held.
    rewarded: bool = True
    time_step: float = 0.0  # In seconds, or in the unit of a time column of numbers. 0 is not known.
    columns: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The arguments that read its table.

    def logged(self) -> str:
        """The value of the setting `logged`."""
        return json.dumps({field.name: getattr(self, field.name) for field in dataclasses.fields(Logged)})


@dataclasses.dataclass(frozen=True)
class Reading(Logged):
    """Most fields hold the setting of the same name in `TaskSettings`."""

    infer_kinds: bool = True
    read_text: bool = True
    observation_kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    observation_classes: Mapping[str, Sequence[int]] = dataclasses.field(default_factory=dict)
    cnn_keys: Sequence[str] = (".*",)  # The encoder's pattern, then any decoder's.
    mlp_keys: Sequence[str] = (".*",)
    keep_unread: bool = False  # A user's own class may look at keys that the built-in networks leave out.
    discrete_actions: str = "separate"
    action_bounds: Sequence[float] = (0.0, 0.0)
    action_mask: str = "auto"
    mask_in_info: bool = False  # Spaces do not declare `info`, so this comes from the env's first reset.

    @classmethod
    def of(cls, config: Config) -> "Reading":
        with_model = config.agent == "dreamer"
        with_decoder = with_model and config.objective not in ("none", "barlow")
        coders = ("encoder", "decoder") if with_decoder else ("encoder",)
        batch_readers = ("world_model", "objective") if with_model else ("behavior",)
        return cls(
            infer_kinds=config.infer_kinds,
            read_text=config.read_text,
            observation_kinds=dict(config.section("observation_kinds")),
            observation_classes=dict(config.section("observation_classes")),
            cnn_keys=[config[f"{coder}.cnn_keys"] for coder in coders],
            mlp_keys=[config[f"{coder}.mlp_keys"] for coder in coders],
            keep_unread=any(":" in config[key] for key in batch_readers),
            discrete_actions=config.discrete_actions,
            action_bounds=config.action_bounds,
            action_mask=config.action_mask,
            **json.loads(config.logged or "{}"),
        )

    def selects(self, key: str, cnn: bool) -> bool:
        """Whether the encoder or the decoder would give this key to its CNN, or else to its MLP."""
        patterns = self.cnn_keys if cnn else self.mlp_keys
        return not key.startswith("log_") and any(re.match(pattern, key) for pattern in patterns)
