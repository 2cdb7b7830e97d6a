import shlex

import psutil
import pytest

from dreamer import ablate, load_config
from dreamer.config.flags import parse_flags
from dreamer.study.plan import read_study
from dreamer.study.pools import LocalPool
from tests.helpers import ROOT, alive, has_logged, metrics, run_script, start_script, wait_for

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
        ("steps: 300", "seed: 1", "line 5: a study sets seed itself"),
        ("Pendulum-v1", "Pendulmu-v1", "Did you mean Pendulum-v1?"),
        ("[gym, debug]", "[gym, debug, qrdqn]", "line 9: plain kl.balance=0.5 on Pendulum-v1: qrdqn cannot learn"),
    ],
)
def test_a_mistake_in_any_run_stops_all_before_they_start(tmp_path, capsys, old, new, message):
    status, _, errors = run(tmp_path, capsys, STUDY.replace(old, new))
    assert status == 2 and message in errors and not (tmp_path / "out").exists()


def test_an_ablation_that_changes_nothing_is_pointed_out(tmp_path, capsys):
    study = "configs: gym\ntasks: CartPole-v1\nvariants:\n  a:\n  b: {configs: gaussian_latents}\n"
    with pytest.warns(UserWarning, match="b and a have the same settings"):
        run(tmp_path, capsys, study, "--dry_run")


@pytest.mark.parametrize("path", sorted((ROOT / "scripts" / "studies").glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("error:.*same settings")
def test_the_shipped_studies_are_valid(tmp_path, path):
    assert ablate.main([str(path), "--dry_run", "--out", str(tmp_path)]) == 0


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
    quick, _, long = (job.folder for job in read_study(study, out))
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
    assert result.returncode == 2 and "broken on tests.tasks:Faulty, seed 0: ZeroDivisionError" in result.stderr
    assert metrics(long, "replay_steps")[-1]["replay_steps"] == 400
    assert (quick / "launches.json").read_bytes() == finished
