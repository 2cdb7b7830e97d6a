"""Every built-in group of settings, by its name in --help."""

from dreamer.acting.settings import MppiSettings, SearchSettings
from dreamer.agents.settings import AgentSettings
from dreamer.backend.settings import BackendSettings
from dreamer.behaviors import settings as learners
from dreamer.config import Config, Settings
from dreamer.config.schema import Setting, When, find_setting
from dreamer.envs.settings import TaskSettings
from dreamer.nets.settings import DecoderSettings, EncoderSettings, ScalingSettings
from dreamer.replay.settings import DataSettings
from dreamer.rewards.settings import DisagreementSettings, DiscriminatorSettings
from dreamer.rollout.settings import WorkerSettings
from dreamer.run.settings import BudgetSettings, LogSettings, ScheduleSettings
from dreamer.storage.settings import FolderSettings
from dreamer.world_model.settings import BarlowSettings, ModelSettings, RssmSettings

GROUPS: dict[str, type[Settings]] = {
    "task": TaskSettings,
    "budget": BudgetSettings,
    "folder": FolderSettings,
    "logging": LogSettings,
    "workers": WorkerSettings,
    "computing": BackendSettings,
    "schedule": ScheduleSettings,
    "agent": AgentSettings,
    "replay": DataSettings,
    "scaling": ScalingSettings,
    "model": ModelSettings,
    "rssm": RssmSettings,
    "encoder": EncoderSettings,
    "decoder": DecoderSettings,
    "barlow": BarlowSettings,
    "actor_critic": learners.ActorCriticSettings,
    "learner": learners.LearnerSettings,
    "mpo": learners.MpoSettings,
    "qrdqn": learners.QrDqnSettings,
    "apex": learners.ApexSettings,
    "ddpg": learners.DdpgSettings,
    "qtopt": learners.QtOptSettings,
    "on_policy": learners.OnPolicySettings,
    "ppo": learners.PpoSettings,
    "trpo": learners.TrpoSettings,
    "mppi": MppiSettings,
    "search": SearchSettings,
    "discriminator": DiscriminatorSettings,
    "disagreement": DisagreementSettings,
}
BUILT_IN: dict[str, Setting] = {key: field for group in GROUPS.values() for key, field in group.declared().items()}


def affects_learning(key: str) -> bool:
    """False for budget, logging and workers, which may change when a run resumes and do not name its folder."""
    field = find_setting(key, BUILT_IN)
    return not (field and field.operational)


def unmet_condition(key: str, config: Config) -> When | None:
    """Why nothing in this run reads the setting, if that is so."""
    field = find_setting(key, BUILT_IN)
    return next((when for when in (field.when if field else ()) if not when.holds(config)), None)
