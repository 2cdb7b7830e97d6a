"""Every built-in group of settings, in the order of --help."""

from dreamer.agents.settings import AgentSettings
from dreamer.backend.settings import BackendSettings
from dreamer.behaviors import settings as learners
from dreamer.config import Settings
from dreamer.config.schema import Setting, find_setting
from dreamer.envs.settings import TaskSettings
from dreamer.nets.settings import DecoderSettings, EncoderSettings, ScalingSettings
from dreamer.replay.settings import DataSettings
from dreamer.rewards.settings import DisagreementSettings, DiscriminatorSettings
from dreamer.rollout.settings import WorkerSettings
from dreamer.run.settings import BudgetSettings, LogSettings, ScheduleSettings
from dreamer.storage.settings import FolderSettings
from dreamer.world_model.settings import BarlowSettings, ModelSettings, RssmSettings

GROUPS: tuple[type[Settings], ...] = (
    TaskSettings,
    BudgetSettings,
    FolderSettings,
    LogSettings,
    WorkerSettings,
    BackendSettings,
    ScheduleSettings,
    AgentSettings,
    DataSettings,
    ScalingSettings,
    ModelSettings,
    RssmSettings,
    EncoderSettings,
    DecoderSettings,
    BarlowSettings,
    learners.ActorCriticSettings,
    learners.MpoSettings,
    learners.QrDqnSettings,
    learners.ApexSettings,
    learners.DdpgSettings,
    learners.QtOptSettings,
    learners.OnPolicySettings,
    learners.PpoSettings,
    learners.TrpoSettings,
    learners.PlannerSettings,
    DiscriminatorSettings,
    DisagreementSettings,
)
BUILT_IN: dict[str, Setting] = {key: field for group in GROUPS for key, field in group.declared().items()}


def affects_learning(key: str) -> bool:
    """False for budget, logging and workers, which may change when a run resumes and do not name its folder."""
    field = find_setting(key, BUILT_IN)
    return not (field and field.operational)
