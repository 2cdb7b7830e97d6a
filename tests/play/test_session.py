"""What the page is told, and who is told anything at all."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

from dreamer import TrainedAgent, UserError, load_agent, load_config
from dreamer.common.shapes import Shape
from dreamer.envs.suites import make_env
from dreamer.play import pictures
from dreamer.play.__main__ import BOXING
from dreamer.play.server import listen, make_app
from dreamer.play.session import MAX_BRANCHES, Session
from dreamer.run.build import build_agent
from tests.helpers import DATA

RUNS = DATA / "release_1" / "runs"


class Page:
    """Makes the requests that the page makes."""

    def __init__(self, client):
        self.client, self.revision = client, None
        self.ask("state")

    def ask(self, name, status=200, **fields):
        response = self.client.post(f"/api/{name}?token=right", json={"revision": self.revision, "branch": 1, **fields})
        assert response.status_code == status, response.text
        self.revision = response.json.get("revision", self.revision)
        return response.json

    def play(self, actions, branch=1, step=0, **fields):
        answers = []
        for action in actions:
            answers.append(self.ask("step", branch=branch, step=step, action=[action], **fields))
            branch, step = answers[-1]["branch"], answers[-1]["step"]
        return answers


@contextlib.contextmanager
def opened(agent):
    with ThreadPoolExecutor(1) as worker, contextlib.closing(Session(agent, 0)) as session:
        yield session, Page(make_app(session, worker, "right").test_client())


def untrained(task, **settings):
    config = load_config(["gym", "debug"], {"task": task, "precision": "float32", **settings})
    with contextlib.closing(make_env(config, 0)) as env:
        return TrainedAgent(build_agent(config, env.spaces), DATA)


@pytest.fixture(scope="module")
def cartpole():
    with opened(load_agent(RUNS / "qrdqn")) as both:
        yield both


@pytest.fixture
def page(cartpole):
    page = Page(cartpole[1].client)
    page.ask("restart")
    return page


def real_state(answer):
    return [real for real, _ in answer["point"]["entries"]]


def test_a_branch_is_what_the_environment_does_from_there(cartpole, page):
    first = page.play([0, 1, 0, 1])
    second = page.play([1, 1], step=2)
    back = page.play([0], step=4)
    assert [answer["branch"] for answer in second + back] == [2, 2, 1]
    for actions, answer in (([0, 1, 0, 1], first[-1]), ([0, 1, 1, 1], second[-1]), ([0, 1, 0, 1, 0], back[-1])):
        env = gymnasium.make("CartPole-v1")
        env.reset(seed=cartpole[0].reality._seed)
        assert real_state(answer) == pytest.approx([env.step(action)[0] for action in actions][-1])
    for _ in range(MAX_BRANCHES):
        page.play([1], step=1)
    assert [branch["id"] for branch in page.ask("state")["branches"]] == [1, 4, 5, 6, 7, 8]


def test_an_environment_that_does_not_repeat_itself_is_named(cartpole, page):
    assert page.play([0, 1])[-1]["detail"]["notes"] == []
    cartpole[0].reality._seed += 1000
    assert "does not repeat" in page.play([1], step=1)[0]["detail"]["notes"][0]
    cartpole[0].reality.repeats = True


def test_the_dream_follows_the_actions_alone_until_it_is_put_back(cartpole, page):
    session, model = cartpole[0], cartpole[0].mind.model
    last = page.play([0, 1, 1])[-1]
    before, after = (session.moment(1, step) for step in (2, 3))
    for side in (0, 1):
        state = model.rssm.state(before.thoughts[side].features[None])
        expected = model.rssm.recur(state, after.row["action"][None])[0]
        np.testing.assert_allclose(after.thoughts[side].recurrent, expected, atol=1e-5)
    assert last["point"]["age"] == 3 and last["detail"]["recurrent"][0] != last["detail"]["recurrent"][1]
    woken = page.ask("wake", step=3)
    assert woken["point"]["age"] == 0 and woken["detail"]["recurrent"] == [last["detail"]["recurrent"][0]] * 2
    assert [answer["point"]["age"] for answer in page.play([0, 1, 0], step=3, longestDream=2)] == [1, 2, 1]


def test_a_tab_that_missed_a_step_changes_nothing_and_can_catch_up(page):
    other = Page(page.client)
    page.play([0, 1])
    assert "Another tab" in other.ask("step", 409, player="agent")["error"]
    assert [len(branch["points"]) for branch in other.ask("state")["branches"]] == [3]
    assert other.ask("step", step=2, player="agent")["step"] == 3


@pytest.mark.parametrize(
    "fields", [{"action": [2]}, {"action": [0.5]}, {"action": []}, {"action": "0"}, {"step": 9}, {"branch": [1]}]
)
def test_bad_requests_are_refused(page, fields):
    assert page.ask("step", 400, **{"action": [0], **fields})["error"]
    assert len(page.ask("state")["branches"][0]["points"]) == 1


@pytest.mark.parametrize(("query", "status"), [("?token=right", 200), ("", 403), ("?token=", 403), ("?token=é", 403)])
def test_the_token_decides_who_is_answered_wherever_they_come_from(page, query, status):
    """The test client calls the application directly, so no request leaves this process."""
    headers = {"Host": "tunnel.example:9000", "Sec-Fetch-Site": "cross-site"}
    assert page.client.get(f"/{query}", headers=headers).status_code == status
    assert page.client.post(f"/api/state{query}", json={}, headers=headers).status_code == status


def test_it_listens_on_the_loopback_alone_and_names_a_taken_port():
    with listen(0) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(UserError, match="another --port"):
            listen(port)


def test_a_model_free_agent_plays_as_it_acts_and_says_what_it_lacks():
    agent, state = load_agent(RUNS / "ppo"), None
    with opened(agent) as (session, page):
        for step in range(3):
            _, state = agent.act(session.moment(1, step).row["state"], state)
            answer = page.ask("step", step=step, player="agent")
            assert answer["detail"]["taken"] == pytest.approx(state.action, abs=1e-6)
        assert "model-free" in answer["detail"]["notes"][0] and answer["point"]["value"][0] is not None
        assert page.play([0.25], step=3)[0]["detail"]["taken"] == [0.25]


def test_masks_hold_for_people_and_for_a_dream_without_a_decoder():
    with opened(untrained("tests.tasks:Offers", objective="none")) as (session, page):
        detail = page.ask("look")
        assert "no decoder" in detail["notes"][0]
        assert "does not allow" in page.ask("step", 400, action=[detail["legal"][0].index(0)])["error"]
        step = 0
        while not page.ask("step", step=step, player="dreamer")["point"]["last"]:
            step += 1
        assert "is over" in page.ask("step", 400, step=step + 1, player="agent")["error"]
        session.reality._seed += 1  # As if the environment ignored its seed.
        assert "does not repeat" in page.ask("step", 400, step=step, player="agent")["error"]


def test_a_run_on_a_function_or_another_task_is_refused():
    agent = load_agent(RUNS / "apex")
    with pytest.raises(UserError, match="not those that the agent learned"):
        Session(agent, 0, "Pendulum-v1")
    agent.config = agent.config.replace({"task": "custom"})
    with pytest.raises(UserError, match="--task"):
        Session(agent, 0)


@pytest.mark.parametrize("kind", ["pixels", "map", "ids", "binary"])
@pytest.mark.parametrize("channels", [1, 4])
def test_a_change_in_any_kind_of_grid_shows(kind, channels):
    real = np.zeros((8, 8, channels), np.uint8)
    real[0, 0] = 1
    dream, shape = real[::-1], Shape(real.shape, kind, [2] * channels)
    same, other = (pictures.frames(shape, real, each, real) for each in (real, dream))
    assert same["real"] == same["dream"] != other["dream"] and same["difference"] != other["difference"]


@pytest.mark.slow
def test_the_agent_that_comes_with_the_package_is_small_and_boxes():
    assert sum(path.stat().st_size for path in BOXING.rglob("*") if path.is_file()) < 10e6
    assert load_agent(BOXING).evaluate(1)[0] > 50  # Random play gets 0.
