"""The forecaster: an ensemble that predicts a plant's next readings and reward from its exact last ones.

A latent state of a few categories is what a policy learns well in, but it rounds every reading, and its prior is
surer than it should be. This part of the model is for forecasts, and is trained by likelihood on the same batches.

change, reward = linear(history, action) + member(summary of both) + scale(summary of both) * residual

Each sampled future keeps to one member, so futures fan out where the data are thin. Residuals are drawn from those on
held-out rows, which gives them the real size, skew and correlations.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dreamer.backend.replicas import own_share
from dreamer.common.shapes import Shapes
from dreamer.nets import Context, Module, Optimizer
from dreamer.nets.distributions import per_group
from dreamer.nets.layers import swap_time
from dreamer.nets.settings import OptimizerSettings
from dreamer.nets.transforms import Standardize, StandardizeReadings
from dreamer.trajectory import Tensors
from dreamer.world_model.simulator import Outcome, Simulator, sample_categories

MEMBERS, SUMMARY, RESIDUALS = 4, 16, 4096
MAX_LAGS, MAX_SIGNALS, MAX_HISTORY = 16, 512, 1024  # The last is in numbers, so many signals get fewer lags.
NEVER = 1e4  # The age of a signal that has not been read yet.
OPTIMIZER = OptimizerSettings(lr=3e-3, eps=1e-8, wd=1e-4)


class History(NamedTuple):
    """Of D values: the standardised readings, followed by one-hot categories."""

    level: tf.Tensor  # [N, D], each as it was last read.
    age: tf.Tensor  # [N, D], the steps since then.
    change: tf.Tensor  # [N, lags, D], in each of the last steps, oldest first.
    action: tf.Tensor  # [N, lags, A + 1]: their actions, and 1 for a step that there was.


class Future(NamedTuple):
    history: History
    member: tf.Tensor  # [N, members], one-hot.
    residual: tf.Tensor  # [N, readings + 1], of the last step.


class Transitions(NamedTuple):
    before: History
    action: tf.Tensor  # [N, A]
    ahead: tf.Tensor  # [N, D]: the next values that the networks are told, and else NaN.
    after: History
    target: tf.Tensor  # [N, readings + 1]: the scaled changes and reward, or NaN.
    categories: tf.Tensor  # [N, D - readings], or zeros.
    terminal: tf.Tensor  # [N]: 0, 1 or NaN.


class Members(Module):
    """Several MLPs side by side, in float32 whatever the run's precision. Their first output is 0."""

    def __init__(self, context: Context, count: int, sizes: Sequence[int]) -> None:
        shapes = [(count, *pair) for pair in itertools.pairwise(sizes)]
        self.kernels = [context.glorot(shape, math.sqrt(count) * (shape is not shapes[-1])) for shape in shapes]
        self.biases = [tf.Variable(tf.zeros((count, 1, size))) for size in sizes[1:]]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """[N, inputs] -> [count, N, outputs]"""
        x = x[None]
        for kernel, bias in zip(self.kernels[:-1], self.biases, strict=False):
            x = x @ kernel + bias
            x *= tf.sigmoid(x)
        return x @ self.kernels[-1] + self.biases[-1]


class Networks(Module):
    def __init__(self, context: Context, now: int, step: int, lags: int, means: int, classes: int) -> None:
        units = int(np.clip(4 * step, 64, 256))
        self.linear = tf.Variable(tf.zeros((now + lags * step, means)))
        self.summary = context.glorot((now + lags * step, SUMMARY), 0.1)
        self.members = Members(context, MEMBERS, [now + step + SUMMARY, units, units, 2 * means + classes])
        self.ending = Members(context, 1, [now + step, 64, 64, 1])
        self._sizes = [means, means, classes]

    def __call__(self, now: tf.Tensor, steps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each member's means, scales and logits [members, N, ...], from `now` [N, *] and `steps` [N, lags, *]."""
        everything = tf.concat([now, tf.reshape(steps, (now.shape[0], -1))], -1)
        outputs = self.members(tf.concat([now, steps[:, -1], everything @ self.summary], -1))
        mean, scale, logits = tf.split(outputs, self._sizes, -1)
        return mean + everything @ self.linear, 1e-3 + tf.nn.softplus(scale), logits

    def ending_logit(self, now: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        return self.ending(tf.concat([now, steps[:, -1]], -1))[0, :, 0] - 4


class Forecaster(Module, Simulator):
    """The `learner` is trained, the `average` follows it, and forecasts use what was `kept` of that as the best."""

    def __init__(self, context: Context, spaces: Any, window: int) -> None:
        """`spaces` are the agent's, and `window` is the length of a batch's sequences."""
        shapes, known_ahead, actions = spaces.shapes, spaces.known_ahead(), spaces.action.size
        self.scalings = {key: StandardizeReadings(context, s) for key, s in shapes.items() if s.kind == "vector"}
        self._shapes = {key: shapes[key] for key in self.scalings} | dict(shapes)
        self.keys, self._bounds = tuple(self._shapes), spaces.reading_bounds()
        self._classes = tuple(count for shape in shapes.values() if shape.kind == "discrete" for count in shape.classes)
        self._known = np.concatenate([known_ahead.get(k, np.zeros(s, bool)) for k, s in self._shapes.items()])
        self._size, self._actions, self._context = len(self._known), actions, context
        self._readings, self._gaps = self._size - sum(self._classes), any(shape.gaps for shape in shapes.values())
        step = self._size + actions + 1
        self.lags = max(1, min(MAX_LAGS, window // 2, MAX_HISTORY // step))

        self.change_scaling = Standardize(context, (self._size,), center=False, gaps=True)
        self.reward_scaling = Standardize(context)
        now = self._size * (1 + self._gaps) + 2 * int(self._known.sum()) + actions
        self.learner, self.average, self.kept = (
            Networks(context, now, step, self.lags, self._readings + 1, sum(self._classes)) for _ in range(3)
        )
        self.opt = Optimizer(context, "forecaster", self.learner, OPTIMIZER)
        self.read_share = tf.Variable(tf.ones(self._size), trainable=False)
        limit = tf.fill((self._size,), Standardize.LIMIT)
        self.lowest, self.highest = (tf.Variable(sign * limit, trainable=False) for sign in (-1, 1))
        self.ever_ended, self.calibrated = (tf.Variable(0.0, trainable=False) for _ in range(2))
        normal = context.random.standard_normal((RESIDUALS, self._readings + 1), np.float32)
        self.residuals = tf.Variable(normal, trainable=False)
        self.persistence = tf.Variable(tf.zeros(self._readings + 1), trainable=False)  # Their autocorrelation.

    @staticmethod
    def suits(shapes: Shapes) -> bool:
        kinds = {shape.kind for shape in shapes.values()}
        return kinds - {"discrete"} == {"vector"} and sum(shape.inputs for shape in shapes.values()) <= MAX_SIGNALS

    # Learning

    def update(self, batch: Tensors) -> Tensors:
        """One update on sequences [B, T, ...]."""
        rate = tf.maximum(0.01, 1 / tf.cast(self.opt.steps + 1, tf.float32))
        for key, scaling in self.scalings.items():
            scaling.adapt(batch[key])
        values = self._values(batch)
        self.change_scaling.adapt(self._changes(values, self._histories(values, batch), batch["is_first"]))
        self.reward_scaling.adapt(batch["reward"][:, 1:])
        self.read_share.assign_add(rate * (tf.reduce_mean(_is_known(values), (0, 1)) - self.read_share))
        self.lowest.assign(tf.minimum(self.lowest, tf.reduce_min(_or_zero(values), (0, 1))))
        self.highest.assign(tf.maximum(self.highest, tf.reduce_max(_or_zero(values), (0, 1))))
        self.ever_ended.assign(tf.maximum(self.ever_ended, tf.reduce_max(tf.cast(batch["is_terminal"], tf.float32))))

        transitions = self._transitions(own_share(batch))
        with self.opt.tape() as tape:
            loss = self._loss(transitions)
        metrics = self.opt.step(tape, loss)
        self.average.follow(self.learner, rate)
        self.kept.follow(self.average, 1 - self.calibrated)
        return metrics

    def errors(self, batch: Tensors) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """The errors and scales [B * (T - 1), readings + 1] of `kept` and of `average`, on sequences [B, T, ...]."""
        rows = self._transitions(batch)
        inputs, target = self._inputs(rows.before, rows.action, rows.ahead), self._untold(rows)
        outputs = [networks(*inputs) for networks in (self.kept, self.average)]
        return [(target - tf.reduce_mean(mean, 0), tf.reduce_mean(scale, 0)) for mean, scale, _ in outputs]

    def calibrate(self, errors: Sequence[tuple[tf.Tensor, tf.Tensor]]) -> float:
        """Keep the better networks by their `errors` on held-out rows, take their residuals, and return their error."""
        scores = [np.ma.masked_invalid(np.abs(error)).mean(0).mean() for error, _ in errors]
        better = int(scores[1] <= scores[0])
        if better:
            self.kept.follow(self.average)
        residuals = np.ma.masked_invalid(np.divide(*errors[better]))
        residuals -= residuals.mean(0)
        persistence = (residuals[1:] * residuals[:-1]).mean(0) / (residuals**2).mean(0)
        self.persistence.assign(np.clip(persistence.filled(0), -0.95, 0.95).astype(np.float32))
        random = np.random.default_rng(0)
        table = residuals[np.resize(random.permutation(len(residuals)), RESIDUALS)]
        for column, known, before in zip(table.T, residuals.T, self.residuals.numpy().T, strict=True):
            gaps = np.ma.getmaskarray(column).copy()
            column[gaps] = random.choice(known.compressed() if known.count() > 1 else before, gaps.sum())
        self.residuals.assign(table.data)
        self.calibrated.assign(1.0)
        return float(scores[better])

    def _loss(self, rows: Transitions) -> tf.Tensor:
        mean, scale, logits = self.learner(*self._inputs(rows.before, rows.action, rows.ahead))
        target = self._untold(rows)
        surprise = 0.5 * ((_or_zero(target) - mean) / scale) ** 2 + tf.math.log(scale)
        # Weighing by the scale keeps the hard rows from being written off as noise (Seitzer et al. 2022's beta-NLL).
        loss = tf.reduce_sum(_is_known(target) * tf.stop_gradient(scale) * surprise, -1)
        if self._classes:
            loss -= tf.reduce_sum(rows.categories * per_group(tf.nn.log_softmax, logits, self._classes), -1)
        logit = self.learner.ending_logit(*self._inputs(rows.after, rows.action))
        ending = _is_known(rows.terminal) * tf.nn.sigmoid_cross_entropy_with_logits(_or_zero(rows.terminal), logit)
        return tf.reduce_mean(loss) + tf.reduce_mean(ending)

    def _untold(self, rows: Transitions) -> tf.Tensor:
        told = tf.pad(_is_known(rows.ahead[:, : self._readings]), [[0, 0], [0, 1]])
        return tf.where(told > 0, math.nan, rows.target)

    def _transitions(self, batch: Tensors) -> Transitions:
        """Two windows in three are told the signals that are known ahead, since a forecast may or may not be."""
        values, crosses = self._values(batch), batch["is_first"][:, 1:]
        histories = self._histories(values, batch)
        changes = self._scaled(self._changes(values, histories, batch["is_first"]))[..., : self._readings]
        reward = tf.where(crosses, math.nan, _keeping_gaps(self.reward_scaling, batch["reward"][:, 1:]))
        told = (np.arange(values.shape[0]) % 3 < 2)[:, None, None] & self._known
        rows = Transitions(
            tf.nest.map_structure(lambda x: x[:, :-1], histories),
            batch["action"][:, 1:],
            tf.where(told, values[:, 1:], math.nan),
            tf.nest.map_structure(lambda x: x[:, 1:], histories),
            tf.concat([changes, reward[..., None]], -1),
            tf.where(crosses[..., None], 0.0, _or_zero(values[:, 1:, self._readings :])),
            tf.where(crosses, math.nan, tf.cast(batch["is_terminal"][:, 1:], tf.float32)),
        )
        return tf.nest.map_structure(lambda x: tf.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])), rows)

    def _histories(self, values: tf.Tensor, batch: Tensors) -> History:
        """After each row [B, T, ...]."""
        is_first = batch["is_first"] | (np.arange(values.shape[1]) == 0)
        rows = tuple(map(swap_time, (values, batch["action"], is_first)))
        histories = tf.scan(lambda history, row: _extended(history, *row), rows, self._blank(values.shape[0]))
        return tf.nest.map_structure(swap_time, histories)

    def _changes(self, values: tf.Tensor, histories: History, is_first: tf.Tensor) -> tf.Tensor:
        """[B, T - 1, D], since each value was last read. NaN where that is not known."""
        unknown = is_first[:, 1:, None] | (histories.age[:, :-1] >= NEVER)
        return tf.where(unknown, math.nan, values[:, 1:] - histories.level[:, :-1])

    # Forecasting

    def initial(self, count: int, noise: tf.random.Generator) -> Future:
        """Neighbouring rows take the members in turn."""
        member = (tf.range(count) + noise.uniform((), 0, MEMBERS, tf.int32)) % MEMBERS
        return Future(self._blank(count), tf.one_hot(member, MEMBERS), self._residual(count, noise))

    def see(self, state: Future, row: Tensors, noise: tf.random.Generator, gaps: bool = True) -> Future:
        values, action, is_first = self._values(row), row["action"], row["is_first"]
        if gaps:
            guessed = self._recorded(state.history, self._draw(state, action, values, noise)[0], values)
            values = tf.where(is_first[:, None] | (state.history.age >= NEVER), values, guessed)
        return state._replace(history=_extended(state.history, values, action, is_first))

    def step(
        self, state: Future, action: tf.Tensor, ahead: Tensors, noise: tf.random.Generator
    ) -> tuple[Future, Outcome]:
        count, history = action.shape[0], state.history
        given = self._values({key: tf.fill((count, *s), math.nan) for key, s in self._shapes.items()} | ahead)
        # A reading that the whole context lacks may be anything that the logs have held.
        unread = (history.age >= NEVER) & (np.arange(self._size) < self._readings)
        level = tf.where(unread, noise.normal(history.level.shape), history.level)
        history = history._replace(level=level, age=tf.where(unread, 0.0, history.age))
        drawn, reward, residual = self._draw(state._replace(history=history), action, given, noise)
        history = _extended(history, self._recorded(history, drawn, given), action, tf.zeros(count, bool))
        ends = self.ever_ended * tf.sigmoid(self.kept.ending_logit(*self._inputs(history, action)))
        parts = dict(zip(self._shapes, tf.split(drawn, [s.inputs for s in self._shapes.values()], -1), strict=True))
        observations = parts | {key: scaling.invert(parts[key]) for key, scaling in self.scalings.items()}
        return Future(history, state.member, residual), Outcome(observations, reward, 1 - ends)

    def _draw(
        self, state: Future, action: tf.Tensor, given: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The next values [N, D], which are those `given` where these are not NaN, the reward, and the residual."""
        outputs = self.kept(*self._inputs(state.history, action, given))
        mean, scale, logits = (tf.reduce_sum(tf.transpose(state.member)[..., None] * x, 0) for x in outputs)
        fresh = tf.sqrt(1 - self.persistence**2) * self._residual(action.shape[0], noise)
        residual = self.persistence * state.residual + fresh
        drawn = tf.clip_by_value(mean + scale * residual, -Standardize.LIMIT, Standardize.LIMIT)
        change = self.change_scaling.invert(tf.pad(drawn[:, :-1], [[0, 0], [0, sum(self._classes)]]))
        # Far out, the scaling is logarithmic, so one sample that ran away would outweigh thousands in their mean.
        level = state.history.level
        values = tf.minimum(tf.maximum(level + change, tf.minimum(self.lowest, level)), tf.maximum(self.highest, level))
        values = self._within_bounds(values[:, : self._readings])
        if self._classes:
            probs = per_group(tf.nn.softmax, logits, self._classes)
            values = tf.concat([values, sample_categories(probs, self._classes, noise)], -1)
        return tf.where(tf.math.is_nan(given), values, given), self.reward_scaling.invert(drawn[:, -1]), residual

    def _within_bounds(self, readings: tf.Tensor) -> tf.Tensor:
        """Past the bounds of its space, a reading would be fed back as one that no log holds, and run away."""
        sizes = [self._shapes[key].inputs for key in self.scalings]
        parts = dict(zip(self.scalings, tf.split(readings, sizes, -1), strict=True))
        for key, limits in self._bounds.items():
            low, high = tf.unstack(self.scalings[key](tf.constant(limits, self.scalings[key].origin.dtype)))
            parts[key] = tf.minimum(tf.maximum(parts[key], low), high)
        return tf.concat(list(parts.values()), -1)

    def _recorded(self, history: History, drawn: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
        """A signal that the logs read only every n-th step has been learned as such, so it is fed back as rarely."""
        return tf.where((history.age + 1.5) * self.read_share > 1, drawn, given)

    def _residual(self, count: int, noise: tf.random.Generator) -> tf.Tensor:
        return tf.gather(self.residuals, noise.uniform((count,), 0, RESIDUALS, tf.int32))

    # What the networks read

    def _values(self, rows: Tensors) -> tf.Tensor:
        """[..., D]. A missing category is stored without a 1, and becomes NaN as a missing reading is."""

        def marked(group: tf.Tensor) -> tf.Tensor:
            return tf.where(tf.reduce_sum(group, -1, keepdims=True) > 0.5, group, math.nan)

        parts = [
            _keeping_gaps(self.scalings[key], rows[key])
            if key in self.scalings
            else per_group(marked, rows[key], shape.classes)
            for key, shape in self._shapes.items()
        ]
        return tf.concat(parts, -1)

    def _scaled(self, change: tf.Tensor) -> tf.Tensor:
        return _keeping_gaps(self.change_scaling, change)

    def _inputs(
        self, history: History, action: tf.Tensor, ahead: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The present [N, *], and the last steps [N, lags, *]."""
        now = [history.level, action]
        if self._gaps:
            now.append(tf.math.log1p(tf.minimum(history.age, 20.0)))
        if self._known.any():
            change = self._scaled((math.nan if ahead is None else ahead) - history.level)
            change = tf.gather(change, np.flatnonzero(self._known), axis=1)
            now += [_or_zero(change), _is_known(change)]
        return tf.concat(now, -1), tf.concat([self.change_scaling(history.change), history.action], -1)

    def _blank(self, count: int) -> History:
        level, steps = tf.zeros((count, self._size)), (count, self.lags)
        return History(level, level + NEVER, tf.zeros((*steps, self._size)), tf.zeros((*steps, self._actions + 1)))


def _extended(history: History, values: tf.Tensor, action: tf.Tensor, is_first: tf.Tensor) -> History:
    """After `action` [N, A] has led to `values` [N, D], or an episode has begun with them."""
    first, missing = is_first[:, None], tf.math.is_nan(values)
    before, age = tf.where(first, 0.0, history.level), tf.where(first, NEVER, history.age)
    level = tf.where(missing, before, values)
    newest = tf.where(age < NEVER, level - before, 0.0), tf.pad(action, [[0, 0], [0, 1]], constant_values=1.0)
    change, action = (
        tf.where(first[..., None], 0.0, tf.concat([past[:, 1:], step[:, None]], 1))
        for past, step in zip((history.change, history.action), newest, strict=True)
    )
    return History(level, tf.where(missing, age + 1, 0.0), change, action)


def _keeping_gaps(scaling: Standardize, x: tf.Tensor) -> tf.Tensor:
    """Not every device's clipping passes NaN on."""
    return tf.where(tf.math.is_nan(x), math.nan, scaling(x))


def _is_known(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(~tf.math.is_nan(x), tf.float32)


def _or_zero(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_nan(x), 0.0, x)
