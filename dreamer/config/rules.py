"""What each setting may hold, and which settings leave learning alone."""

import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from dreamer.config.values import Config
from dreamer.errors import UserError, suggest

SUITES = ("atari", "dmc_vision", "dmc_proprio", "gym")
MAX_IMAGE_SIDE = 256

# Whole numbers that configs.yaml writes like 1e6, which YAML reads as floats.
COUNTS = ("steps", "log_every", "eval_every", "replay.capacity")

CHOICES = {
    "suite": ("auto", *SUITES),
    "precision": ("auto", "float32", "bfloat16", "float16"),
    "xla": ("auto", "true", "false"),
    "workers": ("inline", "process", "ray"),
    "replay.pick": ("episodes", "rows", "priority", "queue"),
    "agent": ("dreamer", "model_free"),
    "imitation": ("none", "gail", "airl"),
    "clip_rewards": ("identity", "tanh", "sign"),
    "vector_transform": ("identity", "symlog", "standardize"),
    "grad_heads": ("decoder", "reward", "discount"),
    "reward_head.dist": ("mse", "twohot"),
    "critic.dist": ("mse", "twohot"),
    "actor_grad": ("auto", "reinforce", "dynamics", "both"),
    "slow_critic": ("target", "regularizer"),
    "explore": ("none", "disagreement"),
    "init_parts": ("world_model", "agent"),
}

SPELLINGS = {
    "precision": {"16": "float16", "32": "float32"},
    "xla": {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"},
    "rssm.discrete": {"false": "0"},
}

# The first pattern that matches a key decides.
RANGES: list[tuple[str, str, Callable[[float], bool]]] = [
    (r"target_return", "a number", lambda x: True),
    (r"dmc_camera", "-1 or more", lambda x: x >= -1),
    (r"render_size", f"between 8 and {MAX_IMAGE_SIDE}", lambda x: 8 <= x <= MAX_IMAGE_SIDE),
    (r"envs", "between 1 and 4096", lambda x: 1 <= x <= 4096),
    (r"frame_stack", "between 1 and 32", lambda x: 1 <= x <= 32),
    (r"ray\.steps", "between 1 and 10,000", lambda x: 1 <= x <= 10_000),
    (
        r"dataset\.length|imag_horizon|(mpo|qtopt)\.samples|qtopt\.elites|disagreement\.models",
        "2 or more",
        lambda x: x >= 2,
    ),
    (
        r"discount(_lambda)?|kl\.balance|actor_grad_mix|slow_target_fraction|rssm\.unimix|atari_sticky|lr_decay_to"
        r"|\w+\.target_rate|mpo\.trace|qrdqn\.(epsilon.*|advantage_learning)|(apex|qtopt)\.epsilon"
        r"|replay\.(alpha|beta|prioritize_rewards)|on_policy\.gae_lambda",
        "between 0 and 1",
        lambda x: 0 <= x <= 1,
    ),
    (
        r"steps|action_repeat|shrink_images|(train|log|eval|save|imag)_every|keep_checkpoints|target_episodes|worker_timeout"
        r"|eval_time_limit|slow_target_update|replay\.(capacity|max_gb)|dataset\.batch|rssm\.(hidden|deter|stoch)"
        r"|[\w.]+\.(cnn_depth|mlp_layers|units|reward_scale|eps|clip|n_step|epochs|minibatches)|qrdqn\.quantiles"
        r"|(mpo|qrdqn|apex|ddpg|qtopt)\.layers|mpo\.(states|samples|policy_every)|apex\.target_every|qtopt\.lag"
        r"|on_policy\.start_std|trpo\.(max_kl|cg_steps)|ray\.envs_per_worker",
        "above 0",
        lambda x: 0 < x < math.inf,
    ),
    (
        r"seed|prefill|pretrain|train_steps|eval_eps|time_limit|max_minutes|expl_until|atari_noops|dmc_shadow_size|actor_ent"
        r"|(loss_scales|kl|rssm|actor|critic|mpo|qrdqn|disagreement|\w+_head|\w+_opt)\..*"
        r"|(apex|ddpg|qtopt|on_policy|trpo|discriminator|ray)\..*",
        "0 or more",
        lambda x: 0 <= x < math.inf,
    ),
]

PATTERNS = r"log_keys_(sum|mean|max)|(en|de)coder\.(cnn|mlp)_keys"

# Budget, logging and workers: these may change when a run resumes, and do not name its folder.
OPERATIONAL = (
    r"logdir|label|allow_changes|steps|max_minutes|target_(return|episodes)|eval_(every|eps|time_limit)|log_every|log_keys_\w+"
    r"|save_every|keep_checkpoints|replay\.keep_files|envs|workers|worker_\w+|ray\.\w+|jit|xla"
)

# Settings of the authors' DreamerV2 that have another form here, or none.
RETIRED = (
    r"envs_parallel|expl_(behavior|noise|intr_scale|extr_scale|model_loss|reward_norm.*|opt.*|head.*)|eval_noise"
    r"|eval_state_mean|disag_\w+|replay\.(minlen|maxlen|ongoing)|slow_(target|baseline)|reward_norm\.\w+"
    r"|kl\.(forward|free_avg)|rssm\.(ensemble|act|std_act|min_std)|\w+_opt\.(opt|wd_pattern)"
    r"|(encoder|decoder|reward_head|discount_head|actor|critic)\.(act|norm|dist|cnn_kernels)|.*[*+\\|$^].*"
)


@functools.cache
def affects_learning(key: str) -> bool:
    return not re.fullmatch(OPERATIONAL, key)


def unknown_setting(key: str, known: Iterable[str]) -> str:
    if re.fullmatch(RETIRED, key):
        return f"{key} belongs to the authors' DreamerV2. See docs/from-dreamerv2.md for what replaces it."
    return f"Unknown setting {key}.{suggest(key, known) or ' See --help for all of them.'}"


def respell(key: str, value: Any) -> Any:
    return SPELLINGS.get(key, {}).get(str(value).strip().lower(), value)


def check(key: str, value: Any) -> Any:
    """Return the value in its standard spelling. A ValueError says what was expected."""
    if isinstance(value, tuple):
        if key == "render_size" and len(value) != 2:
            raise ValueError("two numbers")
        return tuple(check(key, item) for item in value)
    if key in CHOICES:
        if value.lower() not in CHOICES[key]:
            raise ValueError(f"one of {', '.join(CHOICES[key])}")
        return value.lower()
    if key in ("behavior", "explore_behavior", "world_model") and ":" not in value:
        return value.lower()
    if re.fullmatch(PATTERNS, key):
        try:
            re.compile(value)
        except re.error:
            raise ValueError("a regular expression") from None
    if type(value) in (int, float):
        for pattern, expected, holds in RANGES:
            if re.fullmatch(pattern, key):
                if not holds(value):
                    raise ValueError(expected)
                break
    return value


def implied(config: Config) -> dict[str, Any]:
    """Settings that others leave no choice about."""
    if config.replay.pick == "queue":
        return {"dataset.batch": config.envs, "prefill": 0, "pretrain": 0}
    return {"prefill": 0} if config.offline else {}


def check_together(config: Config) -> None:
    if config.freeze and not config.init_from:
        raise UserError("freeze needs init_from: frozen parts would keep their random weights.")
    if config.expl_until and config.explore == "none":
        raise UserError("expl_until needs an explorer. Add the plan2explore preset.")
    if config.section("env_kwargs") and config.suite != "gym":
        raise UserError("env_kwargs is for the gym suite only.")
    if config.qtopt.elites > config.qtopt.samples:
        raise UserError("qtopt.elites must not exceed qtopt.samples.")
    if config.demos and config.imitation == "none":
        raise UserError("demos is for the gail and airl presets. To learn from its rewards, use --episodes_from.")
    if config.offline and not config.episodes_from:
        raise UserError("offline needs --episodes_from FOLDER.")
    if config.offline and config.workers == "ray":
        raise UserError("An offline run collects nothing, so it has no use for --workers ray.")
    if config.agent == "dreamer":
        _check_model_based(config)
    else:
        _check_model_free(config)


def _check_model_based(config: Config) -> None:
    if config.imag_every > config.dataset.length:
        raise UserError("imag_every must not exceed dataset.length, or nothing would be imagined.")
    if config.replay.pick in ("priority", "queue") or config.frame_stack > 1 or config.imitation != "none":
        raise UserError(
            "Priorities, the queue, frame stacks and imitation are for model-free presets, such as real_ppo."
        )


def _check_model_free(config: Config) -> None:
    if config.explore != "none":
        raise UserError("plan2explore needs a world model. Leave out the real_ preset.")
    if config.replay.pick == "episodes":
        raise UserError("A model-free agent draws transitions. Set replay.pick to rows, priority or queue.")
    if config.replay.prioritize_rewards:
        raise UserError("replay.prioritize_rewards is for a world model. Use --replay.pick priority.")
    if config.replay.pick != "queue":
        return
    if config.offline or config.episodes_from:
        raise UserError("An on-policy learner cannot learn from old episodes. Use gail, or a learner such as real_mpo.")
    if config.workers == "ray":
        raise UserError(
            "Ray workers act on older weights, which an on-policy learner cannot use. Use --workers process."
        )
    if config.replay.capacity < (needed := config.envs * (config.dataset.length + config.frame_stack + 128)):
        raise UserError(f"replay.capacity must be at least {needed:,}, to hold a whole rollout.")
