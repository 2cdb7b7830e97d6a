import itertools
import math
import re
import shlex
import shutil
import signal

import psutil
import pytest

from dreamer import load_config
from dreamer.cli import ablate
from dreamer.config.flags import parse_flags
from dreamer.storage.run_folder import folder_name
from dreamer.study.logs import HEADER, last_words, log_of
from dreamer.study.plan import read_study
from dreamer.study.pools import LocalPool
from dreamer.study.runner import cause_of
from tests.helpers import DATA, ROOT, alive, has_logged, metrics, run_script, start_script, wait_for

STUDY = """\
configs: [gym, debug]
tasks: [CartPole-v1, Pendulum-v1]
seeds: [3, 5]
settings:
  steps: 300
grid:
  kl.balance: [0.5, 0.8]
variants:
  plain:
  "=<b>/x $(y)":
    configs: [qrdqn]
    tasks: [CartPole-v1]
    settings: {encoder.mlp_layers: [8, 8], env_kwargs: {sutton_barto_reward: true}}
"""


def run(tmp_path, capsys, text, *flags):
    (tmp_path / "study.yaml").write_bytes(text.encode())
    status = ablate.main([str(tmp_path / "study.yaml"), "--out", str(tmp_path / "out"), *flags])
    return status, *capsys.readouterr()


def test_a_dry_run_prints_commands_that_mean_what_the_file_says_and_writes_nothing(tmp_path, capsys):
    assert run(tmp_path, capsys, "\ufeff" + STUDY.replace("\n", " \r\n"), "--count")[:2] == (0, "12\n")
    status, output, _ = run(tmp_path, capsys, STUDY, "--dry_run")
    parsed = [parse_flags(shlex.split(line)[1:]) for line in output.splitlines()[1:]]
    configs = [load_config(presets, overrides) for presets, _, overrides in parsed]
    assert status == 0 and not (tmp_path / "out").exists() and len({config.logdir for config in configs}) == 12
    last = configs[-1]
    assert (last.label, last.seed, last.steps, last.behavior) == ("=<b>/x $(y) kl.balance=0.8", 5, 300, "qrdqn")
    assert (last.encoder.mlp_layers, last.env_kwargs.sutton_barto_reward) == ((8, 8), True)
    assert all(config.logdir.removeprefix(str(tmp_path)).count("/") == 4 for config in configs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps: 300", "stpes: 300", "line 5: plain kl.balance=0.5 on CartPole-v1: Unknown setting stpes. Did you"),
        ("[0.5, 0.8]", "[0.5, 8]", "line 7: plain kl.balance=8 on CartPole-v1: kl.balance must be between 0 and 1"),
        ("[0.5, 0.8]", "0.5", "line 7: the grid needs a list"),
        ("seeds", "seed", "line 3: unknown key seed. Did you mean seeds?"),
        ("[3, 5]", "[3, 3]", "is listed twice"),
        ("[3, 5]", "many", "line 3: seeds must be a count"),
        ("[3, 5]", "1000000000000", "6,000,000,000,000 runs; the limit is 10,000"),
        ("[3, 5]", "1e10", "60,000,000,000 runs; the limit is 10,000"),
        ("tasks: [CartPole-v1, Pendulum-v1]\nseeds: [3, 5]", "seeds: 1e10", "no task is named"),
        ("  plain:", '  plain:\n  "plain ":', "line 10: plain is listed twice"),
        ("steps: 300", "env_kwargs.x: !eval 1", "line 5: env_kwargs.x must be"),
        ("grid:", "report: {peer: x}\ngrid:", "line 6: unknown key peer. Did you mean peers?"),
        ("grid:", "report: {peers: none.yaml}\ngrid:", "none.yaml: No such file"),
        ("steps: 300", "seed: 1", "line 5: a study sets seed itself"),
        ("Pendulum-v1", "Pendulmu-v1", "Did you mean Pendulum-v1?"),
        ("[gym, debug]", "[gym, debug, qrdqn]", "line 9: plain kl.balance=0.5 on Pendulum-v1: qrdqn cannot learn"),
    ],
)
def test_a_mistake_in_any_run_stops_all_before_they_start(tmp_path, capsys, old, new, message):
    status, _, errors = run(tmp_path, capsys, STUDY.replace(old, new))
    assert status == 2 and message in errors and not (tmp_path / "out").exists()


def configs_of(tmp_path, text, task=None):
    """The configs of the study's first seed, on one task or all."""
    (tmp_path / "study.yaml").write_text(text)
    jobs = read_study(tmp_path / "study.yaml", tmp_path / "out").jobs
    parsed = [parse_flags(job.flags()) for job in jobs if job.seed == 0 and task in (None, job.task)]
    return [load_config(presets, overrides) for presets, _, overrides in parsed]


def test_a_task_adds_its_own_presets_and_settings_between_the_studys_and_the_variants(tmp_path):
    study = """
    settings: {steps: 1, eval_eps: 1, envs: 1}
    tasks:
      CartPole-v1: {configs: gym, settings: {steps: 2, eval_eps: 2}}
      walker_walk: {configs: dmc_proprio}
    variants:
      a:
      b: {configs: mpo, settings: {eval_eps: 3}, tasks: [CartPole-v1]}
      c: {settings: {steps: 3}, tasks: {CartPole-v1: {settings: {steps: 4}}}}
    """
    assert [(c.label, c.suite, c.behavior, c.steps, c.eval_eps, c.envs) for c in configs_of(tmp_path, study)] == [
        ("a", "gym", "actor_critic", 2, 2, 1),
        ("a", "dmc_proprio", "actor_critic", 1, 1, 1),
        ("b", "gym", "mpo", 2, 3, 1),
        ("c", "gym", "actor_critic", 4, 2, 1),
    ]


def test_names_and_arguments_reach_the_run_as_written(tmp_path):
    study = """
    tasks: CartPole-v1
    settings:
      target_return: .inf
      env_kwargs: {limit: .inf, day: 2026-02-30, table: {0: 1.0}, none: {}, code: '007', items: !list [1]}
    variants: {1.10: , 1.1: , 2026-02-30: }
    """
    configs = configs_of(tmp_path, study)
    assert [config.label for config in configs] == ["1.10", "1.1", "2026-02-30"]
    expected = {"limit": math.inf, "day": "2026-02-30", "table": {0: 1.0}, "none": {}, "code": "007", "items": [1]}
    assert configs[0].arguments("env_kwargs") == expected and configs[0].target_return == math.inf


def test_text_in_a_grid_over_arguments_names_no_new_folder(tmp_path):
    study = "tasks: CartPole-v1\ngrid: {model_opt.lr: [1e-3], env_kwargs.a: [[1, north], [1, south], [1, 2]]}"
    north, south, numbers = configs_of(tmp_path, study)
    assert numbers.label == "model_opt.lr=0.001 env_kwargs.a=[1, 2]" and north.logdir != south.logdir
    assert "north" not in north.label + north.logdir and north.arguments("env_kwargs") == {"a": [1, "north"]}
    (stored := tmp_path / "out" / folder_name('model_opt.lr=0.001 env_kwargs.a=[1, "north"]')).mkdir(parents=True)
    assert configs_of(tmp_path, study)[0].logdir.startswith(str(stored))


@pytest.mark.filterwarnings("error:.*same settings")
def test_new_seeds_take_the_config_of_a_seed_that_began_under_other_presets(tmp_path, capsys):
    shutil.copytree(DATA / "release_1" / "runs" / "mpo", tmp_path / "out" / "study" / "Pendulum-v1" / "seed0")
    study = "configs: gym mpo debug\ntasks: Pendulum-v1\nseeds: 2\n"
    status, output, _ = run(tmp_path, capsys, study, "--dry_run")
    assert status == 0 and "of which 1 are finished" in output
    assert "seed0/config.yaml" in output.splitlines()[-1] and "--seed=1" in output.splitlines()[-1]


@pytest.mark.parametrize("out", ["file", "file/below", "x" * 300])
def test_an_out_that_cannot_be_a_folder_is_refused(tmp_path, capsys, out):
    (tmp_path / "file").write_text("mine")
    status, _, errors = run(tmp_path, capsys, STUDY, "--out", str(tmp_path / out))
    assert status == 2 and "Choose another --out" in errors


def test_a_log_is_written_only_to_a_file_that_a_study_made(tmp_path):
    (tmp_path / "seed0.log").write_text("my notes")
    assert log_of(tmp_path / "seed0") == tmp_path / "seed0.1.log"
    (tmp_path / "seed0.1.log").write_bytes(HEADER + b"Error: first launch\n")
    assert last_words(tmp_path / "seed0") == "Error: first launch"
    (tmp_path / "seed0.1.log").write_bytes(HEADER + b"Error: first launch\n" + HEADER)
    assert last_words(tmp_path / "seed0") == ""


@pytest.mark.parametrize(
    ("status", "cause"), [(-11, "Killed by SIGSEGV."), (143, "Stopped by SIGTERM."), (-40, "Killed by signal 40.")]
)
def test_a_signal_is_named(status, cause):
    assert cause_of(status, "50% done") == cause


@pytest.mark.slow
def test_a_killed_run_is_named_with_its_signal_and_the_rest_is_reported(tmp_path):
    study, out = tmp_path / "study.yaml", tmp_path / "out"
    shutil.copytree(DATA / "release_1" / "runs" / "mpo", out / "study" / "Pendulum-v1" / "seed0")
    study.write_text("configs: gym mpo debug\ntasks: Pendulum-v1\nseeds: 2\n")
    process = start_script("scripts/ablate.py", study, "--out", out, "--report")
    wait_for((out / "study" / "Pendulum-v1" / "seed1.log").exists, process)
    wait_for(psutil.Process(process.pid).children, process)
    psutil.Process(process.pid).children()[0].send_signal(signal.SIGKILL)
    _, errors = process.communicate()
    assert process.returncode == 2 and "study on Pendulum-v1, seed 1: Killed by SIGKILL." in errors
    assert (out / "report" / "curves-by-time.png").exists()


def test_an_ablation_that_changes_nothing_is_pointed_out(tmp_path, capsys):
    study = "configs: gym\ntasks: CartPole-v1\nvariants:\n  a:\n  b: {configs: small}\n"
    with pytest.warns(UserWarning, match="b and a have the same settings"):
        run(tmp_path, capsys, study, "--dry_run")


@pytest.mark.parametrize("path", sorted((ROOT / "scripts" / "studies").glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("error:.*(same settings|no effect)")
def test_the_shipped_studies_are_valid(tmp_path, path):
    assert ablate.main([str(path), "--dry_run", "--out", str(tmp_path)]) == 0


def test_the_ladder_leads_from_dreamerv2_to_the_dreamerv3_preset_and_changes_no_setting_twice(tmp_path):
    configs = configs_of(tmp_path, (ROOT / "scripts" / "studies" / "v2_to_v3.yaml").read_text(), task="walker_walk")
    run_only = {key: configs[0][key] for key in ("task", "label", "logdir")}
    configs = [config.replace(run_only) for config in configs]
    assert configs[0] == load_config(["dmc_proprio"], run_only | {"steps": 550_000})
    assert configs[-1] == load_config(["dmc_proprio", "dreamerv3"], run_only).replace({"presets": configs[-1].presets})
    changes = [{key for key in new if new[key] != old[key]} - {"presets"} for old, new in itertools.pairwise(configs)]
    assert all(changes) and sum(map(len, changes)) == len(set().union(*changes))
    assert {config.steps * config.action_repeat for config in configs} == {1_100_000}


def test_slots_share_out_gpus(monkeypatch):
    started = []
    monkeypatch.setattr("dreamer.study.pools.start_run", lambda flags, log, variables, cores: started.append(variables))
    pool = LocalPool(None, 10, {"CUDA_VISIBLE_DEVICES": "2,5,7"})
    for slot in range(pool.size):
        pool.start(slot, [], None)
    assert [variables["CUDA_VISIBLE_DEVICES"] for variables in started] == ["2", "5", "7"]


@pytest.mark.slow
def test_a_killed_study_resumes_skips_what_is_finished_and_names_its_failure(tmp_path):
    study, out = tmp_path / "study.yaml", tmp_path / "out"
    study.write_text(
        "configs: gym real_apex debug\ntasks: tests.tasks:Clock\nsettings: {eval_eps: 0}\nvariants:\n  quick:\n"
        "  broken: {tasks: 'tests.tasks:Faulty', settings: {env_kwargs.fault: raise}}\n"
        "  long: {settings: {env_kwargs.sleep: 0.02, steps: 400}}\n"
    )
    quick, _, long = (job.folder for job in read_study(study, out).jobs)
    assert ablate.main([str(study), "--out", str(out), "--index", "0"]) == 0
    finished = (quick / "launches.json").read_bytes()

    process = start_script("scripts/ablate.py", study, "--out", out, "--jobs", 1)
    wait_for(has_logged(long, "replay_steps"), process)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    wait_for(lambda: not alive(children))
    assert children and metrics(long)[-1]["agent_steps"] < 400

    result = run_script("scripts/ablate.py", study, "--out", out, "--jobs", 2)
    assert result.returncode == 2 and re.search(
        "broken on tests.tasks:Faulty, seed 0: .*ZeroDivisionError", result.stderr
    )
    assert metrics(long, "replay_steps")[-1]["replay_steps"] == 400
    assert (quick / "launches.json").read_bytes() == finished
