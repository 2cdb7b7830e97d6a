"""The one place where names become classes. A new built-in part needs one entry here.

Classes are named by their paths, so that a mistyped name is refused before TensorFlow is imported.
"""

from typing import Any, NamedTuple

from dreamer.common.errors import UserError, suggest
from dreamer.config.groups import BUILT_IN
from dreamer.config.plugins import find_class


class Slot(NamedTuple):
    """What one setting can choose."""

    base: str  # The class that a user's own part must extend.
    built_in: dict[str, str]


BEHAVIORS = Slot(
    "dreamer.behaviors:Behavior",
    {
        "actor_critic": "dreamer.behaviors.actor_critic:ActorCritic",
        "mpo": "dreamer.behaviors.mpo:Mpo",
        "qrdqn": "dreamer.behaviors.qrdqn:QrDqn",
        "apex": "dreamer.behaviors.apex:ApeX",
        "ddpg": "dreamer.behaviors.ddpg:Ddpg",
        "qtopt": "dreamer.behaviors.qtopt:QtOpt",
        "a2c": "dreamer.behaviors.a2c:A2c",
        "ppo": "dreamer.behaviors.ppo:Ppo",
        "trpo": "dreamer.behaviors.trpo:Trpo",
    },
)
INTRINSIC = Slot("dreamer.rewards:IntrinsicReward", {"disagreement": "dreamer.rewards.disagreement:Disagreement"})
SLOTS = {
    "behavior": BEHAVIORS,
    "explore_behavior": BEHAVIORS,
    "world_model": Slot("dreamer.world_model:WorldModel", {"rssm": "dreamer.world_model:WorldModel"}),
    "acting": Slot(
        "dreamer.acting:Acting",
        {
            "policy": "dreamer.acting:Acting",
            "correlated": "dreamer.acting.correlated:CorrelatedNoise",
            "mppi": "dreamer.acting.mppi:Mppi",
            "search": "dreamer.acting.search:Search",
        },
    ),
    "intrinsic": INTRINSIC,
    "explore": INTRINSIC,
    "sequence_model": Slot("dreamer.world_model:SequenceModel", {"rssm": "dreamer.world_model.rssm:Rssm"}),
    "rssm.core": Slot(
        "dreamer.world_model:Core",
        {"gru": "dreamer.world_model.cores:Gru", "block_gru": "dreamer.world_model.cores:BlockGru"},
    ),
    "rssm.latents": Slot(
        "dreamer.world_model:Latents",
        {
            "categorical": "dreamer.world_model.latents:CategoricalLatents",
            "mixture": "dreamer.world_model.mixture:MixtureLatents",
            "gaussian": "dreamer.world_model.latents:GaussianLatents",
        },
    ),
    "encoder.type": Slot(
        "dreamer.nets:Encoder",
        {
            "strided": "dreamer.nets.encoders:StridedEncoder",
            "pooled": "dreamer.nets.encoders:PooledEncoder",
            "flat": "dreamer.nets.encoders:FlatEncoder",
        },
    ),
    "decoder.type": Slot(
        "dreamer.nets:Decoder",
        {
            "transposed": "dreamer.nets.decoders:TransposedDecoder",
            "upsampled": "dreamer.nets.decoders:UpsampledDecoder",
            "flat": "dreamer.nets.decoders:FlatDecoder",
        },
    ),
    "objective": Slot(
        "dreamer.world_model:Objective",
        {
            "reconstruction": "dreamer.world_model.objectives:Reconstruction",
            "barlow": "dreamer.world_model.objectives:BarlowTwins",
            "none": "dreamer.world_model.objectives:Objective",
        },
    ),
    "imitation": Slot(
        "dreamer.rewards.imitation:Imitation",
        {"gail": "dreamer.rewards.imitation:Gail", "airl": "dreamer.rewards.imitation:Airl"},
    ),
}


def part_name(config: Any, key: str) -> str:
    """The setting's value, with `auto` and the empty name spelled out."""
    if key == "rssm.latents" and config[key] == "auto":
        return "gaussian" if not config["rssm.discrete"] else "mixture" if config["rssm.modes"] > 1 else "categorical"
    return config[key] or config["behavior" if key == "explore_behavior" else key]


def check_names(config: Any) -> None:
    for key, (_, built_in) in SLOTS.items():
        name = part_name(config, key)
        if name not in (*built_in, BUILT_IN[key].default) and ":" not in name:
            raise UserError(
                f"Unknown {key} {name}.{suggest(name, built_in)} Use {', '.join(built_in)} or module:Class."
            )


def find_part(config: Any, key: str) -> Any:
    """The class that the setting `key` names."""
    (base_name, built_in), name = SLOTS[key], part_name(config, key)
    found, base = find_class(built_in.get(name, name)), find_class(base_name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} must be a subclass of {base.__name__}.")
    return found


def make_part(config: Any, key: str, context: Any, *arguments: Any) -> Any:
    """An instance of that class. It is given its own settings, and no others."""
    part = find_part(config, key)
    return part(context, part.Settings.of(config), *arguments)
