"""The pages' code and commands, run as written."""

import importlib
import re
import runpy
import shlex
import sys
import types

import numpy as np
import pytest
import tensorflow as tf

from dreamer import load_agent, load_config, load_episodes, train_agent
from dreamer.cli import ablate, evaluate, train
from dreamer.config.flags import parse_flags
from dreamer.run.request import resolve
from scripts import settings_reference
from tests.helpers import ROOT, make_agent, metrics, random_batch

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
COMMAND_PAGES = [page.name for page in sorted(DOCS.glob("*.md")) if "dreamer/train.py --c" in page.read_text()]
COMMANDS = {"dreamer-train": train, "dreamer-evaluate": evaluate, "dreamer-ablate": ablate}

# Written from the page's table of interfaces alone.
OTHER_PARTS = """
import tensorflow as tf

from dreamer import Settings
from dreamer import setting
from dreamer.nets import Decoder, Dense, Encoder
from dreamer.world_model import Objective


class Flat(Encoder):
    class Settings(Encoder.Settings):
        width: int = setting(8)

    def __init__(self, context, settings, shapes):
        super().__init__(context, settings, shapes)
        self.keys, self.size = self.images | self.vectors, settings.width
        self.linear = Dense(context, sum(shape.inputs for shape in self.keys.values()), self.size)

    def __call__(self, inputs):
        flat = [tf.reshape(inputs[key], (*inputs[key].shape[: -len(shape)], -1)) for key, shape in self.keys.items()]
        return self.linear(*flat)


class Linear(Decoder):
    def __init__(self, context, settings, shapes, features):
        super().__init__(context, settings, shapes, features)
        self.keys = self.images | self.vectors
        self.linear = {key: Dense(context, features.total, shape.inputs) for key, shape in self.keys.items()}

    def __call__(self, features):
        outputs = {key: tf.cast(layer(features), tf.float32) for key, layer in self.linear.items()}
        leading = features.shape[:-1]
        return {key: tf.reshape(outputs[key], (*leading, *s[:-1], s.channels)) for key, s in self.keys.items()}


class Foresight(Objective):
    class Settings(Settings, section="foresight"):
        steps: int = setting(1)

    def __init__(self, context, settings, model):
        super().__init__(context, settings, model)
        self.linear = Dense(context, model.size, model.encoder.size)

    def losses(self, targets, observed):
        steps = self.settings.steps
        error = self.linear(observed.features[:, :-steps]) - tf.stop_gradient(observed.embed[:, steps:])
        error = tf.reduce_sum(tf.cast(error, tf.float32) ** 2, -1)
        return {"foresight": tf.where(targets["is_first"][:, steps:], 0.0, error)}
"""


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


def save_files(page, folder):
    """Save each block that starts with a file's name."""
    for language, text in blocks(DOCS / page):
        if language != "sh" and text.startswith("# "):
            (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)


def run_commands(page, containing=""):
    lines = [line for language, text in blocks(DOCS / page) if language == "sh" for line in text.splitlines()]
    chosen = [shlex.split(line) for line in lines if containing in line]
    assert chosen
    for command, *flags in chosen:
        assert COMMANDS[command].main(flags) == 0


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory. Modules that are imported from it are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.slow
@pytest.mark.parametrize("page", COMMAND_PAGES)
def test_a_pages_commands_and_code_run_at_debug_size(page, folder, monkeypatch):
    """In their order, and in the folders that they would have had. Ray, GPUs and trackers have tests of their own."""
    monkeypatch.setenv("HOME", str(folder))
    tiny = {"steps": 20, "prefill": 18, "time_limit": 3, "envs": 2, "jit": False, "log_keys_video": [], "eval_eps": 1}
    small = types.SimpleNamespace(
        load_agent=load_agent,
        train_agent=lambda env, presets, **given: train_agent(env, f"{presets} debug", **given | tiny),
    )
    save_files(page, folder)
    earlier = blocks(ROOT / "README.md")[:1] if page == "runs.md" else []  # It scores the README's run.
    for language, text in earlier + blocks(DOCS / page):
        if language == "python" and not text.startswith("# "):
            exec(text.replace("import dreamer\n", ""), {"dreamer": small})
        for command, line in re.findall(r"dreamer/(train|evaluate)\.py (.*)", text):
            flags = shlex.split(line)
            if {"gpu", "ray", "--wandb", "--devices"} & set(flags):
                continue
            if command == "train":
                presets, file, overrides = parse_flags(flags)
                logdir = resolve(presets, overrides, file).logdir
                flags.insert(flags.index("--configs") + 1, "debug")
                flags += [f"--{key}={value}" for key, value in (tiny | {"logdir": logdir}).items()]
            else:
                flags += ["--episodes", "1"]
            assert COMMANDS[f"dreamer-{command}"].main(flags) == 0, line


@pytest.fixture
def model_page(folder):
    save_files("your-own-model.md", folder)
    (folder / "other_parts.py").write_text(OTHER_PARTS)
    return lambda containing: run_commands("your-own-model.md", containing)


def trained_weights(run):
    """The weights of a run's model that have had a gradient, by name."""
    agent = load_agent(run)._agent
    moments = agent.model_opt.rule.second
    return {name: weight for name, weight in agent.world_model.weights().items() if np.any(moments[name])}


@pytest.mark.slow
def test_your_own_environment(folder):
    save_files("your-own-environment.md", folder)
    run_commands("your-own-environment.md")
    assert metrics("logdir/catch", "eval_mean_return")[-1]["eval_mean_return"] >= 0.9
    assert metrics("logdir/catch", "max_eval_success")
    assert runpy.run_path("predict.py")["prediction"].rewards == pytest.approx([0, 0, 1], abs=0.3)
    assert (folder / "catch.gif").exists() and (folder / "dream.png").exists()


@pytest.mark.slow
def test_your_own_logs(folder, monkeypatch):
    """The page's code as written, but with small networks and few updates."""
    small = {"steps": 300, "train_every": 1, "eval_every": 1000, "dataset.batch": 16, "xla": "false"}
    monkeypatch.setattr("dreamer.train_agent", lambda logs, _, **given: train_agent(logs, "gym debug", **given | small))
    monkeypatch.setattr("dreamer.run.loop.HELD_OUT_SCORES", 1)
    monkeypatch.setattr("dreamer.forecast.starts.MAX_STEPS", 50)
    save_files("your-own-logs.md", folder)
    found = {name: runpy.run_path(f"{name}.py") for name in ("make_logs", "learn", "forecast", "controller")}
    inside = found["forecast"]["forecast"].observations["state"][:, 0, :, 0].mean(0)
    assert 5 < inside[-1] < inside[0] - 4  # Without heating, the house cools.
    assert (folder / "report" / "index.html").exists() and (folder / "heater.onnx").exists()


@pytest.mark.slow
def test_your_own_learner(folder):
    save_files("your-own-learner.md", folder)
    run_commands("your-own-learner.md")
    assert metrics("logdir/soft_q", "eval_mean_return")[-1]["eval_mean_return"] > 60  # Random play gets 22.
    losses = [line["distance_loss"] for line in metrics("logdir/distance", "distance_loss")]
    assert losses[-1] < losses[0]
    assert all(len((folder / name).read_text().splitlines()) <= 30 for name in ("held.py", "novelty.py"))
    # The way of acting holds each action for three steps, once the random prefill is over.
    actions = list(load_episodes("logdir/held"))[-1]["action"][1:7].ravel()
    assert len(set(actions[:3])) == len(set(actions[3:])) == 1 and actions[0] != actions[3]
    for run in ("logdir/novelty", "logdir/real_novelty"):
        losses = [line["intrinsic_novelty_loss"] for line in metrics(run, "intrinsic_novelty_loss")]
        assert 0 < losses[-1] < losses[0]


@pytest.mark.slow
def test_the_lstm_learns_cartpole(model_page, folder):
    model_page("logdir/lstm")
    assert len((folder / "lstm.py").read_text().splitlines()) <= 30
    assert load_agent("logdir/lstm")._agent.world_model.rssm.core.forget_bias == 2
    assert metrics("logdir/lstm", "eval_mean_return")[-1]["eval_mean_return"] > 100  # Random play gets 22.


def test_the_lstm_has_the_same_gradients_in_the_fast_and_the_plain_form(model_page):
    def gradients(fast):
        agent = make_agent("debug", {"rssm.core": "lstm:Lstm", "fast": fast})

        def differentiate(batch):
            with agent.model_opt.tape() as tape:
                loss, _, _ = agent.world_model.loss(batch)
            return agent.model_opt.gradients(tape, loss)

        batch = random_batch(agent)
        batch["is_first"][1, 4] = True
        compiled = agent.compile(differentiate, agent.batch_signature())
        return compiled(batch), len(compiled.trace().graph.get_operations())

    (fast, fast_operations), (plain, plain_operations) = gradients(True), gradients(False)
    assert fast_operations != plain_operations and fast.keys() == plain.keys() >= {"rssm.core.gates.kernel"}
    for name, expected in plain.items():
        assert tf.norm(fast[name] - expected) < 1e-4 * tf.norm(expected), name


@pytest.mark.slow
def test_the_binary_latents_train(model_page):
    model_page("logdir/bits")
    agent = load_agent("logdir/bits")
    assert set(agent.act(np.zeros(4, np.float32))[1].features[:64]) == {0, 1}
    assert trained_weights("logdir/bits")["rssm.prior_logits.bias"].shape == (64,)
    assert 0 < metrics("logdir/bits", "post_ent")[-1]["post_ent"] <= 64 * np.log(2)


@pytest.mark.slow
def test_the_auxiliary_loss_trains_with_its_setting(model_page):
    model_page("logdir/inverse")
    assert trained_weights("logdir/inverse")["inverse.hidden.0.bias"].shape == (32,)
    line = metrics("logdir/inverse", "inverse_loss")[-1]
    assert line["model_loss"] > 10 * line["inverse_loss"] > 0


@pytest.mark.slow
def test_activations_norms_and_no_objective_are_flags(model_page):
    model_page("logdir/flags")
    names = load_agent("logdir/flags")._agent.weights()
    assert "behaviors.task.actor.hidden.0.norm.scale" in names and not any("decoder" in name for name in names)


def test_a_setting_of_the_core_works_in_a_preset_in_the_help_and_in_a_study(model_page, capsys):
    assert load_config(["gym", "lstm"], {"task": "CartPole-v1"}, "parts.yaml").rssm.forget_bias == 2
    model_page("--help")
    assert re.search(r"LSTM core\n +--rssm.forget_bias 2.0 +added to the forget gate", capsys.readouterr().out)
    model_page("--dry_run")
    commands = [shlex.split(flags) for flags in re.findall(r"train\S* (--.*)", capsys.readouterr().out)]
    configs = [load_config(presets, overrides, file) for presets, file, overrides in map(parse_flags, commands)]
    assert [config.get("rssm.forget_bias") for config in configs] == [None, 0, 1]


def train_on_images(flags):
    short = "--task tests.tasks:Memory --jit False --steps 108 --train_every 8 --dataset.length 7 --logdir run"
    assert train.main(["--configs", "debug", *short.split(), *flags.split()]) == 0
    return b"train_openl_image" in next(iter(load_agent("run").folder.glob("events*"))).read_bytes()


@pytest.mark.slow
def test_an_encoder_and_a_decoder_of_ones_own(model_page):
    assert train_on_images("--encoder.type other_parts:Flat --encoder.width 5 --decoder.type other_parts:Linear")
    weights = trained_weights("run")
    assert (weights["encoder.linear.kernel"].shape, weights["decoder.linear.image.bias"].shape) == ((256, 5), (256,))


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["none", "other_parts:Foresight --foresight.steps 2"])
def test_an_objective_without_a_decoder_says_why_there_is_no_video(model_page, objective, capsys):
    assert not train_on_images(f"--objective {objective}")
    assert f"no video: --objective {objective.split()[0]} has no decoder" in "".join(capsys.readouterr())
    losses = {key for line in metrics("run") for key in line} & {"image_loss", "foresight_loss"}
    assert losses == (set() if objective == "none" else {"foresight_loss"})


def test_the_equation_table_names_code_that_exists():
    cited = re.findall(r"`(\w+/\w+\.py)`((?:(?:,| and) `[\w.]+`)+)", (DOCS / "architecture.md").read_text())
    assert len(cited) > 15
    for file, names in cited:
        for name in re.findall(r"(\w+)[.`]", names):
            assert re.search(rf"(def|class) {name}\b", (ROOT / "dreamer" / file).read_text()), (file, name)


def test_the_reference_of_settings_is_that_of_the_code():
    assert (DOCS / "reference.md").read_text() == settings_reference.page(), settings_reference.__doc__


def test_the_api_page_lists_every_public_name():
    listed = dict(re.findall(r"^\| `(dreamer[\w.]*)` \| (.*) \|$", (DOCS / "api.md").read_text(), re.MULTILINE))
    assert len(listed) >= 5
    for name, cell in listed.items():
        module, names = importlib.import_module(name), set(re.findall(r"`(\w+)`", cell))
        assert set(getattr(module, "__all__", names)) == names <= set(dir(module)), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_training_commands_are_valid(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], link
    for flags in re.findall(r"dreamer/train\.py (--(?!help|config_file).*)", page.read_text()):
        configs, _, overrides = parse_flags(shlex.split(flags))
        assert load_config(configs, overrides).task
