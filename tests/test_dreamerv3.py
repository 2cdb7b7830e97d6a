"""DreamerV3 and R2-Dreamer, where no reference file reaches. See test_parity_v3.py for the rest."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special

from dreamer import load_config
from dreamer.cli import train
from dreamer.replay.sampler import Sampler
from tests.helpers import CONTINUOUS, DATA, IMAGE, ROOT, VECTOR, changed, make_agent, random_batch, snapshot, update
from tests.test_parity_v3 import agent_for, by_our_names

EAGER = {"jit": False, "dataset": {"batch": 3, "length": 4}}
NO_WARMUP = {f"{part}_opt.warmup": 0 for part in ("model", "actor", "critic")}


def tiny(presets="dreamerv3", overrides=None, **kwargs):
    return make_agent(f"{presets} debug", EAGER | NO_WARMUP | (overrides or {}), **kwargs)


def tensors(batch):
    return {key: tf.constant(value) for key, value in batch.items()}


def test_initial_weights():
    agent = make_agent("dmc_vision dreamerv3 size1m", {}, spaces.Dict(image=IMAGE, state=VECTOR), CONTINUOUS)
    weights = {name: weight.numpy() for name, weight in agent.weights().items()}
    # A block layer counts its whole input: all of h, and for each block three hidden layers.
    fan_ins = {"block_hidden": 512 + 8 * 3 * 64, "block_gates": 512, "from_deter": 512}
    scales = {"reward.output": 0.0, "critic.output": 0.0, "actor.output": 0.01}
    assert sum(name.endswith("kernel") for name in weights) > 40
    for name, weight in weights.items():
        layer, _, kind = name.rpartition(".")
        if kind != "kernel":
            assert np.all(weight == {"bias": 0, "scale": 1}[kind]), name
            continue
        fan_in = fan_ins.get(layer.split(".")[-1], weight[..., 0].size)
        spread = next((scale for end, scale in scales.items() if layer.endswith(end)), 1.0) / np.sqrt(fan_in)
        assert weight.std() == pytest.approx(spread, rel=3 / np.sqrt(weight.size)), name
        # A uniform distribution of this spread would end at 1.73, and an untruncated normal beyond 3.
        largest = np.abs(weight).max()
        assert (2.1 * spread if weight.size > 1000 else 0) <= largest <= 2 * 1.1368 * spread * 1.0001, name
    behavior = agent.behaviors["task"]
    assert not changed(snapshot(behavior.critic), snapshot(behavior.slow_critic))


def test_the_slow_critic_moves_a_fiftieth_of_the_way_after_every_update():
    agent = tiny(overrides={"critic_opt.lr": 0.1})
    behavior = agent.behaviors["task"]
    for _ in range(3):
        before = snapshot(behavior.slow_critic)
        update(agent, random_batch(agent))
        for name, critic in snapshot(behavior.critic).items():
            expected = before[name] + 0.02 * (critic - before[name])
            np.testing.assert_allclose(behavior.slow_critic.variables()[name], expected, atol=1e-6)
    assert changed(before, snapshot(behavior.slow_critic)) == before.keys()


@pytest.mark.slow
def test_a_run_starts_its_windows_from_the_states_that_it_wrote_back_and_resumes_without_them(tmp_path, monkeypatch):
    batches, written = [], {}  # A row of the Clock task is known by its episode and its time.
    decode, write_back = Sampler.decode, Sampler.write_back

    def record(sampler, plan, writes):
        batches.append(decode(sampler, plan))
        for rows, states in zip(batches[-1]["state"], np.asarray(writes["states"]), strict=True):
            for row, state in zip(rows, states, strict=True):
                written.setdefault(tuple(row), set()).add(state.tobytes())
        write_back(sampler, plan, writes)

    def launch(steps, pretrain):
        """For each window that did not start from zeros, whether its state was written after the row before."""
        flags = f"""--configs dreamerv3 debug --task tests.tasks:Clock --env_kwargs.length 15 --jit False --eval_eps 0
        --prefill 30 --pretrain {pretrain} --steps {steps} --train_every 1 --dataset.length 4 --dataset.batch 6"""
        batches.clear()
        written.clear()
        assert train.main([*flags.split(), "--logdir", str(tmp_path)]) == 0
        for batch in batches:
            assert np.array_equal(batch["replay/state"].any(1), ~batch["is_first"][:, 0])
        return [
            state.tobytes() in written.get((episode, time - 1), ())
            for batch in batches
            for (episode, time), state in zip(batch["state"][:, 0], batch["replay/state"], strict=True)
            if state.any()
        ]

    monkeypatch.setattr(Sampler, "write_back", record)
    from_updates = launch(30, 6)  # All rows are from the random prefill, so only updates can have given them states.
    assert batches[0]["is_first"][:, 0].all() and len(from_updates) > 5 and all(from_updates)
    assert any(launch(34, 6))
    stored = batches[0]["state"][:, 0, 1] > 3  # Rows that the new launch has added have the states that it acted in.
    assert stored.any() and batches[0]["is_first"][stored, 0].all()


def test_discrete_observations_and_ids_are_decoded_by_cross_entropy_and_planes_by_a_bernoulli():
    board, planes = spaces.Box(0, 2, (3, 3, 2), np.int64), spaces.Box(0, 1, (10, 10, 2), bool)
    seen = spaces.Dict(board=board, planes=planes, room=spaces.MultiDiscrete([3, 2]), seed=0)
    agent = tiny(observation=seen)
    model, batch = agent.world_model, random_batch(agent)
    assert {key: shape.kind for key, shape in model.shapes.items()} == {
        "board": "ids",
        "planes": "binary",
        "room": "discrete",
    }
    rows = [agent.spaces.observation.encode(seen.sample()) for _ in range(12)]
    batch |= {key: np.reshape([row[key] for row in rows], batch[key].shape) for key in seen}
    observed = model.observe(tensors(batch), agent.context.noise)
    logits = {key: value.numpy() for key, value in model.decoder(observed.features).items()}
    losses = model.losses(tensors(batch), observed)

    assert np.array_equal(model.scaling(batch)["room"], batch["room"])  # Symlog would turn each 1 into 0.69.
    room = np.concatenate([special.log_softmax(group, -1) for group in np.split(logits["room"], [3], -1)], -1)
    cells = special.log_softmax(logits["board"].reshape(3, 4, 3, 3, 2, 3), -1)
    expected = {
        "room": -(room * batch["room"]).sum(-1),
        "board": -np.take_along_axis(cells, batch["board"][..., None].astype(int), -1).sum((2, 3, 4, 5)),
        "planes": -special.log_expit(np.where(batch["planes"], 1, -1) * logits["planes"]).sum((2, 3, 4)),
    }
    for key, loss in expected.items():
        np.testing.assert_allclose(losses[key], loss, rtol=1e-4)


def barlow_by_loops(x, embed):
    rows, columns = x.shape
    x, embed = ((side - side.mean(0)) / (side.std(0, ddof=1) + 1e-8) for side in (x, embed))
    total = 0.0
    for i in range(columns):
        for j in range(columns):
            correlation = sum(x[row, i] * embed[row, j] for row in range(rows)) / rows
            total += (correlation - 1) ** 2 if i == j else 5e-4 * correlation**2
    return 0.05 * total


@pytest.mark.parametrize(("presets", "overrides"), [("r2dreamer", {}), ("defaults", {"objective": "barlow"})])
def test_the_barlow_loss_replaces_the_decoder_and_stops_the_embeddings_gradient(presets, overrides):
    agent = tiny(presets, overrides)
    model, batch = agent.world_model, tensors(random_batch(agent))
    observed = model.observe(batch, agent.context.noise)
    with tf.GradientTape() as tape:
        tape.watch([observed.features, observed.embed])
        losses = model.losses(batch, observed)
    assert losses.keys() == {"barlow", "reward", "discount"} and model.decoder is None
    assert [weight.shape for weight in model.objective.weights().values()] == [(model.size, model.encoder.size)]
    features, embed = (x.numpy().reshape(12, -1).astype(np.float64) for x in (observed.features, observed.embed))
    projection = model.objective.projection.numpy()
    assert float(losses["barlow"]) == pytest.approx(barlow_by_loops(features @ projection, embed), rel=1e-5)

    of_features, of_embed = tape.gradient(losses["barlow"], [observed.features, observed.embed])
    nudge = 1e-6 * np.random.default_rng(0).normal(size=features.shape)
    ahead, behind = (barlow_by_loops((features + sign * nudge) @ projection, embed) for sign in (1, -1))
    assert np.vdot(of_features, nudge) == pytest.approx((ahead - behind) / 2, rel=1e-3) and of_embed is None


def test_without_a_decoder_the_encoder_still_learns_through_the_posterior():
    only_barlow = {"loss_scales": {"kl": 0, "reward": 0, "discount": 0}, "replay_critic": 0.0}
    agent = tiny("r2dreamer", only_barlow)
    before = snapshot(agent.world_model.encoder)
    update(agent, random_batch(agent))
    assert changed(before, snapshot(agent.world_model.encoder)) == before.keys()


@pytest.mark.parametrize("addition", ["mpo", "qrdqn", "plan2explore"])
@pytest.mark.parametrize("base", ["dreamerv3", "r2dreamer"])
def test_other_learners_and_curiosity_stack_on_it(base, addition):
    agent = tiny(f"{base} {addition}")
    before = snapshot(agent)
    for seed in range(3):  # Outputs that start at 0 pass no gradient on in the first update.
        found = update(agent, random_batch(agent, seed))
    assert np.isfinite(list(found.values())).all() and not any(found[key] for key in found if "skipped" in key)
    assert {"mpo": "mpo_actor_loss", "qrdqn": "qrdqn_loss", "plan2explore": "expl_actor_loss"}[addition] in found
    assert "world_model.rssm.core.block_gates.kernel" in before and ("barlow_loss" in found) == (base == "r2dreamer")
    still = agent.weights().keys() - changed(before, snapshot(agent))
    assert all("target_actor" in name or "explorer.slow_critic" in name for name in still), still


def table(heading):
    """The rows of the page's table whose first heading this is, as dicts."""
    lines = (ROOT / "docs" / "dreamerv3.md").read_text().partition(f"\n| {heading} |")[2].split("\n\n")[0].splitlines()
    names, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    return [dict(zip([heading, *names], row, strict=True)) for row in rows]


SIZES = {
    "size1m": (512, 64, 4),
    "size12m": (2048, 256, 16),
    "size25m": (3072, 384, 24),
    "size50m": (4096, 512, 32),
    "size100m": (6144, 768, 48),
    "size200m": (8192, 1024, 64),
    "size400m": (12288, 1536, 96),
}


def size_of(config):
    units = {config[f"{part}.units"] for part in ("decoder", "reward_head", "discount_head", "actor", "critic")}
    (width,) = {config.rssm.hidden, *units, *config.encoder.mlp_layers, *config.decoder.mlp_layers}
    (depth,) = {config.rssm.discrete, config.encoder.cnn_depth, config.decoder.cnn_depth}
    assert (len(config.encoder.mlp_layers), len(config.decoder.mlp_layers), config.rssm.stoch) == (3, 3, 32)
    return config.rssm.deter, width, depth


@pytest.mark.parametrize("suite", ["atari", "dmc_proprio", "gym"])
def test_the_sizes_are_the_authors(suite):
    assert {name: size_of(load_config([suite, "dreamerv3", name])) for name in SIZES} == SIZES
    assert {row["Size"]: tuple(map(int, list(row.values())[1:])) for row in table("Size")} == SIZES


@pytest.mark.parametrize(
    ("suite", "size", "schedule", "frames"),
    [
        ("atari", "size200m", (5.1e7, 32, 16, 4), ((96, 96), True, 0.25, True)),
        ("atari100k", "size200m", (1e5, 256, 1, 4), ((64, 64), False, 0.0, False)),
        ("dmc_proprio", "size1m", (1.1e6, 1024, 16, 1), ()),
        ("dmc_vision", "size200m", (1.1e6, 256, 16, 1), ((64, 64),)),
    ],
)
def test_each_suite_has_the_authors_protocol(suite, size, schedule, frames):
    config = load_config([suite, "dreamerv3"])
    assert (size_of(config), (config.steps, config.train_ratio, config.envs, config.action_repeat)) == (
        SIZES[size],
        schedule,
    )
    protocol = config.render_size, config.atari_grayscale, config.atari_sticky, config.atari_all_actions
    assert protocol[: len(frames)] == frames
    assert (config.dataset.batch, config.dataset.length, config.replay.capacity) == (16, 64, 5e6)
    row = next(row for row in table("Suite") if row["Suite"] == suite)
    numbers = tuple(float(row[name]) for name in ("steps", "train_ratio", "envs", "action_repeat"))
    assert (row["Size"], numbers) == (size, schedule)


def test_the_page_names_every_setting_in_which_the_two_agents_differ():
    page = (ROOT / "docs" / "dreamerv3.md").read_text()
    old, new = load_config(["dmc_vision"]), load_config(["dmc_vision", "dreamerv3"])
    for key in (key for key in new if new[key] != old[key] and key != "presets"):
        section, _, name = key.rpartition(".")
        spellings = key, f"*.{name}", f"*_opt.{name}" if section.endswith("_opt") else key
        assert any(f"`{spelling}`" in page or f"`{spelling} " in page for spelling in spellings), key


@pytest.mark.parametrize("side", [48, 64])
def test_the_parity_test_would_read_a_file_with_an_image_and_two_vectors(side):
    """The authors' layout for such a file is put together from the two that exist, and run in numpy."""
    shapes = {"image": (side, side, 3), "b": (3,), "a": (2,)}
    settings = {"observation": shapes, "actions": "discrete", "free_nats": 1, "cnn_depth": 2, "deter": 16, "hidden": 10}
    settings |= {"blocks": 4, "groups": 3, "classes": 5, "units": 9, "horizon": 4, "entropy_scale": 0.05}
    pixels, vector = (np.load(DATA / f"dreamerv3_{name}.npz") for name in ("pixels", "vector"))
    layout = {key: file[key].shape for file in (vector, pixels) for key in file if key.startswith("weights/")}
    layout = {key[8:]: shape for key, shape in layout.items() if "state_output" not in key and "output_std" not in key}
    grid = (side // 16) ** 2 * 8
    for name, kernel in {
        "decoder.a_output": (9, 2),
        "decoder.b_output": (9, 3),
        "encoder.conv0": (5, 5, 3, 4),
        "decoder.image_output": (5, 5, 4, 3),
        "decoder.from_stoch": (18, grid),
        "rssm.posterior_hidden0": (16 + 9 + grid, 10),
    }.items():
        layout |= {f"{name}.kernel": kernel, f"{name}.bias": kernel[-1:]}
    layout |= {"decoder.from_deter.kernel": (8, 2, grid // 8), "decoder.from_deter.bias": (grid,)}
    random = np.random.default_rng(0)
    theirs = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in layout.items()}

    agent = agent_for(pixels, settings, "plain")
    model = agent.world_model
    weights = by_our_names({f"weights/{name}": value for name, value in theirs.items()}, "weights", model)
    assert weights.keys() == agent.weights().keys()
    for name, value in weights.items():
        agent.weights()[name].assign(value)

    def linear(name, x):
        return x @ theirs[f"{name}.kernel"] + theirs[f"{name}.bias"]

    def hidden(part, count, x):
        for name in (f"{part}{index}" for index in range(count)):
            x = linear(name, x)
            x = x * theirs[f"{name}.norm.scale"] / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-4)
            x = x * special.expit(x)
        return x

    inputs = {key: random.normal(size=(2, *shape)).astype(np.float32) for key, shape in shapes.items()}
    stoch, deter = (random.normal(size=(2, size)).astype(np.float32) for size in (15, 16))
    embed, features = model.encoder(tensors(inputs)), tf.concat([stoch, deter], -1)
    their_embed = np.hstack([hidden("encoder.hidden", 3, np.hstack([inputs["a"], inputs["b"]])), embed[:, :grid]])
    posterior = linear("rssm.posterior_logits", hidden("rssm.posterior_hidden", 1, np.hstack([deter, their_embed])))
    np.testing.assert_allclose(model.rssm.posterior(tf.constant(deter), embed), posterior, atol=1e-4)
    for key in "ab":
        decoded = linear(f"decoder.{key}_output", hidden("decoder.hidden", 3, np.hstack([stoch, deter])))
        np.testing.assert_allclose(model.decoder(features)[key], decoded, atol=1e-4)
