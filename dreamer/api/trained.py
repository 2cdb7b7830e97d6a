"""A trained agent, used with an environment's own observations and actions."""

import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write
from dreamer.config import Config
from dreamer.config.arguments import ARGUMENTS
from dreamer.config.loading import changed_config
from dreamer.config.values import flatten
from dreamer.data.dataset import Dataset
from dreamer.envs.settings import TaskSettings
from dreamer.envs.spaces import Row
from dreamer.envs.suites import FACTORY_TASK, EnvFactory
from dreamer.replay.exchange import check_empty, save_episode
from dreamer.replay.stored_episodes import StoredActions
from dreamer.rollout.driver import check_finite
from dreamer.rollout.evaluation import Recorder, play
from dreamer.run.build import build_driver, derive_seed
from dreamer.storage import checkpoints
from dreamer.storage.media import encode_gif, is_our_gif

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.analysis.validation import Validation
    from dreamer.api.inference import Imaginer, Observer
    from dreamer.api.other_acting import OwnReward
    from dreamer.forecast.expectation import Expectation
    from dreamer.forecast.futures import Futures
    from dreamer.world_model import WorldModel

Info = Mapping[str, Any]
Figures = dict[str, float]


class State(NamedTuple):
    """What the agent carries from step to step. From `act_batch`, every array has a leading batch axis."""

    features: np.ndarray  # [F]: the model's latent state [z, h] after the latest observation, or a frame stack.
    action: np.ndarray  # [A]: the action chosen there, one-hot or in [-1, 1].
    memory: np.ndarray  # [M]: all else, such as a recurrent learner's state, a plan or a sequence model's cache.


class Prediction(NamedTuple):
    """The T steps that follow a state."""

    observations: dict[
        str, np.ndarray
    ]  # uint8 frames [T, H, W, C] and float32 vectors [T, D]. Empty without a decoder.
    rewards: np.ndarray  # [T], in the env's units after `clip_rewards`.
    discounts: np.ndarray  # [T], `discount` times the chance that the episode goes on.
    features: np.ndarray  # [T, F]


@dataclasses.dataclass(frozen=True)
class Forecast:
    """Sampled futures of H steps, for each of B sequences."""

    observations: dict[str, np.ndarray]  # [samples, B, H, ...] by key, as in their spaces. Empty without a decoder.
    rewards: np.ndarray  # [samples, B, H]. NaN if the agent has learned from data without rewards.
    continues: np.ndarray  # [samples, B, H], the chance that the episode does not terminate at this step.
    clipped_rewards: bool  # Whether the rewards are those after `clip_rewards`, and not in the task's own units.


@dataclasses.dataclass(frozen=True)
class Inference:
    """One entry for each of an episode's T rows.

    `prior` and `posterior` are probabilities [T, groups, classes] for categorical latents, and means and standard
    deviations [T, 2, dimensions] for Gaussian ones. A mixture prior is averaged over its modes, and a distribution
    of your own gives its network's output [T, S].
    """

    features: np.ndarray  # [T, F]: the latent state [z, h], with z sampled from the posterior.
    prior: np.ndarray  # p(z | h), before the row's observation is seen.
    posterior: np.ndarray  # q(z | h, x), after it is seen.
    kl: np.ndarray  # [T], KL(posterior || prior) in nats: how much the observation surprised the model.
    reconstructions: dict[str, np.ndarray]  # In the form of the episode's own arrays. Empty without a decoder.
    rewards: np.ndarray  # [T], predicted, in the env's units after `clip_rewards`.
    discounts: np.ndarray  # [T], `discount` times the chance that the episode goes on.
    values: np.ndarray  # [T], the discounted return that the agent expects, in the units of `rewards`.


class RecordingError(UserError):
    """An evaluation's video or episodes could not be written. The `figures` of its episodes hold all the same."""

    def __init__(self, message: str, figures: Sequence[Figures] = ()) -> None:
        super().__init__(message)
        self.figures, self.returns = list(figures), [each["eval_return"] for each in figures]


class TrainedAgent:
    """Made by `train_agent` and `load_agent`."""

    def __init__(self, agent: "Agent", folder: Path, factory: EnvFactory | None = None) -> None:
        self._agent, self._factory, self._spaces = agent, factory, agent.spaces
        self.folder = folder
        self.config: Config = agent.config
        self.observation_space, self.action_space = agent.spaces.observation_space, agent.spaces.action_space

    def act(
        self, observation: Any, state: State | None = None, *, sample: bool = False, info: Info | None = None
    ) -> tuple[Any, State]:
        """The action for `env.step`, and the state to pass in next. Pass None at an episode's start.

        The agent takes its best action, or with `sample` explores as it does in training. `info` is the one that
        came with the observation. It is needed only if it holds the action mask.
        """
        batched = None if state is None else State(*(field[None] for field in state))
        actions, state = self.act_batch([observation], batched, sample=sample, infos=None if info is None else [info])
        return actions[0], State(*(field[0] for field in state))

    def act_batch(
        self,
        observations: Sequence[Any],
        state: State | None = None,
        *,
        is_first: Sequence[bool] | None = None,
        sample: bool = False,
        infos: Sequence[Info] | None = None,
    ) -> tuple[list[Any], State]:
        """The same for one observation per environment. `is_first` marks those that have just reset."""
        self._agent.check_policy()
        batch = self._stack(observations, infos)
        batch["is_first"] = np.zeros(len(observations), bool) if is_first is None else np.array(is_first, bool)
        sizes = {len(observations), len(batch["is_first"]), len(observations if state is None else state.features)}
        if len(sizes) > 1:
            raise UserError("observations, state and is_first must have one entry for each environment.")
        # Each size of batch is compiled once, so padding to a power of two bounds the time and memory that this takes.
        count = len(observations)
        rows = np.minimum(np.arange(1 << (count - 1).bit_length()), count - 1)
        batch = {key: value[rows] for key, value in batch.items()}
        carried = None if state is None else tuple(np.asarray(field, np.float32)[rows] for field in state)
        actions, after, _ = self._agent.policy(batch, carried, "train" if sample else "eval")
        state = State(*(field.numpy()[:count] for field in after))
        check_finite(state.action, {})
        return [self._spaces.action.decode(action) for action in actions[:count]], state

    def encode(self, observations: Sequence[Any], *, infos: Sequence[Info] | None = None) -> np.ndarray:
        """The encoder's embedding [N, E] of each observation on its own."""
        model = self._model()
        return model.encoder(model.scaling(self._stack(observations, infos))).numpy().astype(np.float32)

    def imagine(self, state: State, actions: Sequence[Any]) -> Prediction:
        """Sample what would follow a single `state` under `actions`: the environment's, or a stored episode's."""
        self._model()
        if state.features.ndim != 1 or not len(actions):
            raise UserError("imagine takes the state of one environment, and at least one action.")
        encode = self._spaces.action.encode
        encoded = np.array([action if isinstance(action, StoredActions) else encode(action) for action in actions])
        return Prediction(**self._imaginer(state, encoded))

    def observe(self, episode: Mapping[str, Any], *, seed: int = 0) -> Inference:
        """What the model infers at each row of an episode from `load_episodes`. `seed` decides its samples of z."""
        self._model()
        return Inference(**self._observer(episode, seed))

    def forecast(
        self,
        observations: Any,
        actions: Any,
        samples: int = 1,
        seed: int = 0,
        *,
        known_ahead: Mapping[str, Any] | None = None,
    ) -> Forecast:
        """Sample the H steps that follow `observations` [B, C, ...], under `actions` [B, C - 1 + H, ...].

        Action t is taken after observation t, and NaN is a missing reading. `known_ahead` gives the coming values
        [B, H] of signals that the dataset has declared as such, by their names.
        """
        from dreamer.api.forecasting import forecast

        futures, known = self._futures, {} if known_ahead is None else known_ahead
        return Forecast(*forecast(futures, observations, actions, samples, seed, known), self._clips_forecasts())

    def validate(
        self,
        dataset: Dataset | None = None,
        out: str | Path | None = None,
        *,
        context: int = 20,
        horizon: int = 24,
        windows: int = 512,
    ) -> "Validation":
        """Score forecasts of a dataset, or else of the run's held-out episodes. The folder `out` gets a report.

        Steps that the agent was trained on are left out.
        """
        from dreamer.api.validating import validate

        return validate(self._futures, self.folder, dataset, out, context, horizon, windows)

    def dream_env(
        self, num_envs: int | None = None, *, dataset: Dataset | None = None, max_steps: int | None = None
    ) -> gymnasium.Env | gymnasium.vector.VectorEnv:
        """The model as an environment, or with `num_envs` as a vector of them. It starts from real episodes.

        These are the run's own, or those of `dataset`. By default `max_steps` is their longest, up to 1,000.
        """
        from dreamer.api.forecasting import check_whole
        from dreamer.forecast.dream import DreamEnv, DreamVectorEnv
        from dreamer.forecast.starts import Starts

        check_whole(
            **{key: (x, 1) for key, x in {"num_envs": num_envs, "max_steps": max_steps}.items() if x is not None}
        )
        starts = Starts(self._real_episodes(dataset), self._spaces, max_steps)
        self._clips_forecasts()
        if not self._spaces.reading.rewarded:
            warnings.warn("The agent's data had no rewards, so this environment's are all 0.", stacklevel=2)
        return DreamEnv(self._agent, starts) if num_envs is None else DreamVectorEnv(self._agent, starts, num_envs)

    def expected_return(self, dataset: Dataset | None = None, seed: int = 0) -> "Expectation":
        """What the policy earns in `dream_env`, beside what the run's episodes or those of `dataset` have earned."""
        from dreamer.forecast.expectation import expectation

        self._agent.check_policy()
        dataset = self._real_episodes(dataset)
        self._clips_forecasts()
        return expectation(self._agent, dataset, seed)

    def with_planner(self, reward: "OwnReward | None" = None, **settings: Any) -> "TrainedAgent":
        """A copy that acts by MPPI in the world model. `settings` are those of `mppi`, such as `horizon=10`.

        `reward(observations, actions)` replaces the task's reward. It gets NumPy arrays for M imagined steps, in the
        forms of `Prediction.observations` and `State.action`, and returns M numbers.
        """
        from dreamer.api.other_acting import planning_copy

        return TrainedAgent(planning_copy(self._agent, reward, settings), self.folder, self._factory)

    def with_search(self, **settings: Any) -> "TrainedAgent":
        """A copy that acts by Gumbel search in the world model. `settings` are those of `search`."""
        from dreamer.api.other_acting import acting_copy

        return TrainedAgent(acting_copy(self._agent, "search", settings), self.folder, self._factory)

    def export(self, folder: str | Path, format: str | None = None, *, model_only: bool = False) -> list[Path]:
        """Write the policy to a new folder as a SavedModel, and return what was written. See docs/export.md.

        With the `format` "onnx" or "litert", the folder gets the policy and the one-step model, or the `model_only`.
        A name that ends in .onnx or .tflite becomes one file, with the policy.
        """
        from dreamer.api.export.portable import export

        return export(self._agent, Path(folder).expanduser(), format, model_only)

    def evaluate(self, episodes: int = 10, **options: Any) -> list[float]:
        """The raw returns of `episodes` episodes. The options are those of `play`."""
        played = self.play(episodes, **options)
        if cut := sum(bool(figures.get("eval_cut")) for figures in played):
            warnings.warn(f"{cut} of {episodes} episodes did not end, and were cut short.", stacklevel=2)
        return [figures["eval_return"] for figures in played]

    def play(
        self,
        episodes: int = 10,
        *,
        env: EnvFactory | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        video: str | Path | None = None,
        save_episodes: str | Path | None = None,
        seed: int = 0,
    ) -> list[Figures]:
        """The figures of each of `episodes` episodes. `env` replaces the run's task, and `env_kwargs` its arguments.

        `video` is a GIF of the first, and `save_episodes` a new folder that gets them all, as `demos` reads them.
        """
        self._agent.check_policy()
        factory = env or self._factory
        arguments = flatten({ARGUMENTS: env_kwargs or {}})
        config = changed_config(self.config, {"workers": "inline", **arguments}, TaskSettings)
        if factory is None and config.task == FACTORY_TASK:
            raise UserError(
                "This run was trained on a function or on data. Score it from Python: agent.evaluate(env=...)."
            )
        check_evaluation(episodes, video, save_episodes, seed)
        images = [key for key, shape in self._spaces.shapes.items() if shape.kind == "pixels"]
        recorder, numbers = Recorder(images[:1], render=True) if video else None, itertools.count()
        failures: list[str] = []  # A file that cannot be written must not cost the scores.

        def keep(rows: list[Row]) -> None:
            if save_episodes and not failures:
                with _noting(failures):
                    save_episode(Path(save_episodes), self._spaces, rows, next(numbers))

        with contextlib.ExitStack() as stack:
            driver = build_driver(config, "score", range(min(config.envs, episodes)), seed, factory, stack)
            if not self._spaces.matches(driver.spaces):
                raise UserError("The environment's observations or actions are not those that the agent learned.")
            noise = self._agent.noise["eval"]  # The seed decides the agent's samples too, for this call alone.
            stack.callback(noise.reset, noise.state.numpy())
            noise.reset_from_seed(derive_seed(config, "score", seed))
            policy = functools.partial(self._agent.policy, mode="eval")
            longest = checkpoints.newest_meta(self.folder).get("longest_episode", 0)
            played = play(
                driver, policy, config, episodes, recorder, keep=keep if save_episodes else None, longest=longest
            )
        if video and recorder:
            with _noting(failures):
                write_video(Path(video), recorder.videos.get("render") or next(iter(recorder.videos.values()), []))
        figures = [episode.figures for episode in played or ()]
        if failures:
            raise RecordingError(" ".join(failures), figures)
        return figures

    @functools.cached_property
    def _observer(self) -> "Observer":
        from dreamer.api.inference import Observer

        return Observer(self._agent)

    @functools.cached_property
    def _imaginer(self) -> "Imaginer":
        from dreamer.api.inference import Imaginer

        return Imaginer(self._agent)

    @functools.cached_property
    def _futures(self) -> "Futures":
        from dreamer.forecast.futures import Futures

        self._model()
        return Futures(self._agent)

    def _real_episodes(self, dataset: Dataset | None) -> Dataset:
        """Those that a simulated episode can start from."""
        from dreamer.api.validating import checked, own_episodes

        if not self._futures.agent.simulator.keys:
            raise UserError(f"A model with the objective {self.config.objective} has no observations to show.")
        if (dataset := own_episodes(self.folder) if dataset is None else checked(dataset)) is None:
            raise UserError(f"{self.folder} holds no episodes to start from. Pass a dataset.")
        return dataset

    def _clips_forecasts(self) -> bool:
        if clips := self._futures.agent.clips_forecasts:
            how = f"clip_rewards {self.config.clip_rewards}"
            warnings.warn(f"This model has learned clipped rewards ({how}), and forecasts those.", stacklevel=3)
        return clips

    def _stack(self, observations: Sequence[Any], infos: Sequence[Info] | None) -> dict[str, np.ndarray]:
        if not len(observations):
            raise UserError("Pass at least one observation.")
        if infos is not None and len(infos) != len(observations):
            raise UserError("infos must have one entry for each observation.")
        pairs = itertools.zip_longest(observations, infos or ())
        rows = [self._spaces.observation.encode(observation, info) for observation, info in pairs]
        return {key: np.array([row[key] for row in rows]) for key in self._spaces.shapes}

    def _model(self) -> "WorldModel":
        if not hasattr(self._agent, "world_model"):
            raise UserError("This agent is model-free, so it cannot encode or imagine, nor observe or forecast.")
        return self._agent.world_model


@contextlib.contextmanager
def _noting(failures: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        failures.append(str(error))


def check_evaluation(episodes: int, video: str | Path | None, save_episodes: str | Path | None, seed: int) -> None:
    if save_episodes:
        check_empty(Path(save_episodes))
    if episodes < 1 or seed < 0:
        raise UserError("episodes must be 1 or more, and seed 0 or more.")
    path = Path(video or "").expanduser()
    if video and (path.suffix.lower() != ".gif" or not path.parent.is_dir()):
        raise UserError(f"Cannot record to {video}. Name a .gif file in a folder that exists.")
    if video and path.exists() and not is_our_gif(path):
        raise UserError(f"{video} exists, and is not marked as a video of ours. Remove it, or choose another name.")


def write_video(path: Path, frames: Sequence[np.ndarray]) -> None:
    if not len(frames):
        raise UserError("There is nothing to record: the env has no image and no rgb_array render mode.")
    try:
        with atomic_write(path.expanduser()) as file:
            file.write(encode_gif(frames))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
