"""Gumbel MuZero's tree search (Danihelka et al., ICLR 2022), for N roots at once and inside one graph.

With p = softmax(logits), visits N, and q(a) = r + d * V(child) for an action that has been tried:

v_mix    = (v + sum N * mean of the tried q under p) / (1 + sum N)
sigma(a) = (50 + max N) * 0.1 * (q(a), or v_mix if it is untried, scaled to [0, 1])
root     takes the largest gumbel + logits + sigma among the actions that sequential halving has kept
below    takes the largest softmax(logits + sigma) - N / (1 + sum N)
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

VISIT_OFFSET, VALUE_SCALE, LOWEST_SCORE = 50.0, 0.1, -1e9


class Node(NamedTuple):
    state: Any  # A nest of tensors [N, ...].
    logits: tf.Tensor  # [N, A]
    value: tf.Tensor  # [N]


Expand = Callable[[Any, tf.Tensor], tuple[tf.Tensor, tf.Tensor, Node]]  # state, action [N] -> reward, discount, child


class Tree(NamedTuple):
    """Every field is [N, nodes, ...]. Node 0 is the root, and simulation i makes node i + 1."""

    node: Node
    mean: tf.Tensor  # V, the mean of the returns that have passed through a node.
    count: tf.Tensor
    parent: tf.Tensor
    action: tf.Tensor  # The one that leads from the parent, with its reward and its discount.
    reward: tf.Tensor
    discount: tf.Tensor
    children: tf.Tensor  # [N, nodes, A], or 0 for an action that is untried.


class Found(NamedTuple):
    action: tf.Tensor  # [N]
    policy: tf.Tensor  # [N, A], improved by the search.
    visits: tf.Tensor  # [N, A]
    value: tf.Tensor  # [N]


def halving_schedule(candidates: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the root's actions must have had to be eligible."""
    if candidates <= 1:
        return list(range(simulations))
    phases, level, schedule = math.ceil(math.log2(candidates)), 0, list[int]()
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (phases * candidates))):
            schedule += [level] * candidates
            level += 1
        candidates = max(2, candidates // 2)
    return schedule[:simulations]


def gumbel_search(
    root: Node,
    expand: Expand,
    gumbel: tf.Tensor,
    legal: tf.Tensor | None,
    simulations: int,
    candidates: int,
    least_spread: float = 1e-8,
    max_depth: int | None = None,
) -> Found:
    """`gumbel` and `legal` are [N, A]. `least_spread` is the least range by which a node's values are divided."""
    legal = tf.ones(gumbel.shape, tf.bool) if legal is None else legal
    logits = tf.where(legal, root.logits - tf.reduce_max(root.logits, -1, keepdims=True), gumbel.dtype.min)
    schedules = [halving_schedule(count, simulations) for count in range(min(candidates, gumbel.shape[1]) + 1)]
    schedule = tf.gather(schedules, tf.minimum(candidates, tf.reduce_sum(tf.cast(legal, tf.int32), -1)))
    roots = tf.zeros(gumbel.shape[:1], tf.int32)

    def best_at_root(tree: Tree, eligible: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        bonus, visits = _sigma(tree, roots, least_spread)
        score = tf.maximum(gumbel + logits + bonus, LOWEST_SCORE)
        return tf.argmax(tf.where(legal & eligible(visits), score, -math.inf), -1, tf.int32)

    def simulate(index: tf.Tensor, tree: Tree) -> tuple[tf.Tensor, Tree]:
        first = best_at_root(tree, lambda visits: visits == tf.cast(schedule[:, index, None], visits.dtype))
        parent, action = _descend(tree, first, least_spread, max_depth or simulations)
        known = _at(_at(tree.children, parent), action)  # At the limit of depth, a child is evaluated again.
        leaf = tf.where(known > 0, known, index + 1)
        reward, discount, node = expand(_at(tree.node.state, parent), action)
        row = Tree(
            node, node.value, _at(tree.count, leaf) + 1, parent, action, reward, discount, _at(tree.children, leaf)
        )
        tree = _put(tree, leaf, row)
        children = _put(tree.children, parent, _put(_at(tree.children, parent), action, leaf))
        return index + 1, _back_up(tree._replace(children=children), leaf)

    tree = _new_tree(root._replace(logits=logits), simulations + 1)
    _, tree = tf.while_loop(lambda index, _: index < simulations, simulate, (0, tree), parallel_iterations=1)
    action = best_at_root(tree, lambda visits: visits == tf.reduce_max(visits, -1, keepdims=True))
    bonus, visits = _sigma(tree, roots, least_spread)
    return Found(action, tf.nn.softmax(logits + bonus), visits, tree.mean[:, 0])


def _new_tree(root: Node, nodes: int) -> Tree:
    zero, index = tf.zeros_like(root.value), tf.zeros_like(root.value, tf.int32)
    row = Tree(root, root.value, zero + 1, index, index, zero, zero, tf.zeros_like(root.logits, tf.int32))
    return tf.nest.map_structure(lambda x: tf.stack([x, *[tf.zeros_like(x)] * (nodes - 1)], 1), row)


def _sigma(tree: Tree, node: tf.Tensor, least_spread: float) -> tuple[tf.Tensor, tf.Tensor]:
    """The bonus of each action at a node, and its visits, both [N, A]."""
    children = _at(tree.children, node)
    tried = tf.cast(children > 0, tree.mean.dtype)
    visits, q = tried * _at(tree.count, children), _at(tree.reward + tree.discount * tree.mean, children)
    total, prior = tf.reduce_sum(visits, -1), tried * tf.maximum(tf.nn.softmax(_at(tree.node.logits, node)), 1e-37)
    mean_q = tf.math.divide_no_nan(tf.reduce_sum(prior * q, -1), tf.reduce_sum(prior, -1))
    q = tf.where(children > 0, q, ((_at(tree.node.value, node) + total * mean_q) / (1 + total))[:, None])
    low, high = tf.reduce_min(q, -1, keepdims=True), tf.reduce_max(q, -1, keepdims=True)
    scale = (VISIT_OFFSET + tf.reduce_max(visits, -1, keepdims=True)) * VALUE_SCALE
    return scale * (q - low) / tf.maximum(high - low, least_spread), visits


def _descend(tree: Tree, first: tf.Tensor, least_spread: float, max_depth: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The node and the action [N] at which each path that begins with `first` leaves the tree."""

    def child(node: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return _at(_at(tree.children, node), action)

    def step(node: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        below = child(node, action)
        bonus, visits = _sigma(tree, below, least_spread)
        shares = visits / (1 + tf.reduce_sum(visits, -1, keepdims=True))
        best = tf.argmax(tf.nn.softmax(_at(tree.node.logits, below) + bonus) - shares, -1, tf.int32)
        return tf.where(below > 0, below, node), tf.where(below > 0, best, action)

    start = (tf.zeros_like(first), first)
    return tf.while_loop(lambda *edge: tf.reduce_any(child(*edge) > 0), step, start, maximum_iterations=max_depth - 1)


def _back_up(tree: Tree, leaf: tf.Tensor) -> Tree:
    """Add the leaf's return, G = r + d * G, to the mean of every node above it."""

    def step(node: tf.Tensor, value: tf.Tensor, mean: tf.Tensor, count: tf.Tensor) -> tuple:
        parent, value = _at(tree.parent, node), _at(tree.reward, node) + _at(tree.discount, node) * value
        added = tf.one_hot(tf.where(node > 0, parent, -1), count.shape[1], dtype=count.dtype)
        return parent, value, mean + added * (value[:, None] - mean) / (count + 1), count + added

    start = (leaf, _at(tree.mean, leaf), tree.mean, tree.count)
    *_, mean, count = tf.while_loop(lambda node, *_: tf.reduce_any(node > 0), step, start)
    return tree._replace(mean=mean, count=count)


def _at(nest: Any, index: tf.Tensor) -> Any:
    """x[n, index[n]] of each tensor."""
    return tf.nest.map_structure(lambda x: tf.gather(x, index, batch_dims=1), nest)


def _put(nest: Any, index: tf.Tensor, values: Any) -> Any:
    """The nest with x[n, index[n]] = value[n]."""
    places = tf.stack([tf.range(index.shape[0]), index], -1)
    return tf.nest.map_structure(lambda x, value: tf.tensor_scatter_nd_update(x, places, value), nest, values)
