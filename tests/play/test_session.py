"""What the page is told, and who is told anything at all."""

import contextlib
import os
import re
import signal
import threading
import urllib.request

import gymnasium
import numpy as np
import pytest

from dreamer import UserError, load_agent
from dreamer.config.sharing import packable
from dreamer.play import session as sessions
from dreamer.play.__main__ import BOXING, main
from dreamer.play.server import listen, make_app
from dreamer.play.session import Session
from tests.helpers import DATA, ROOT, wait_for
from tests.play.agents import untrained

RUNS = DATA / "release_2" / "runs"
KEY = "FAKE-KEY-12345"


class Talkative(gymnasium.Env):
    """It quotes its argument wherever it can."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, place, render_mode=None):
        self.place, self.render_mode = place, render_mode

    def get_action_meanings(self):
        return ["stay", f"go to {self.place}"]

    def reset(self, **_):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        raise ConnectionError(f"No answer from {self.place.lower()}")

    def render(self):
        raise ConnectionError(f"No picture from {self.place}")


class Page:
    """Makes the requests that the page makes."""

    def __init__(self, session, worker):
        self.session, self.client, self.revision = session, make_app(session, worker, "right").test_client(), None
        self.ask("state")

    def ask(self, name, status=200, **fields):
        response = self.client.post(f"/api/{name}?token=right", json={"revision": self.revision, **fields})
        assert response.status_code == status, response.text
        self.revision = response.json.get("revision", self.revision)
        return response.json

    def play(self, actions, branch=0, step=0, **fields):
        answers = []
        for action in actions:
            answers.append(self.ask("step", branch=branch, step=step, action=[action], **fields))
            branch, step = answers[-1]["branch"], answers[-1]["step"]
        return answers


@pytest.fixture
def page(fresh_session, worker):
    return Page(fresh_session("cartpole"), worker)


@pytest.fixture
def opened(worker):
    with contextlib.ExitStack() as stack:
        yield lambda agent: Page(stack.enter_context(contextlib.closing(Session(agent, 0))), worker)


def test_a_branch_is_what_the_environment_does_from_there_and_all_are_kept(page):
    first = page.play([0, 1, 0, 1])
    second = page.play([1, 1], step=2)
    page.ask("restart")
    page.ask("state")
    back = page.play([0], step=4)
    assert [answer["branch"] for answer in second + back] == [1, 1, 0]
    for actions, answer in (([0, 1, 0, 1], first[-1]), ([0, 1, 1, 1], second[-1]), ([0, 1, 0, 1, 0], back[-1])):
        env = gymnasium.make("CartPole-v1")
        env.reset(seed=0)
        expected = [env.step(action)[0] for action in actions][-1]
        assert [entry[0] for entry in answer["point"]["entries"]] == pytest.approx(expected)
    for _ in range(6):
        page.play([1], step=1)
    assert [len(branch["points"]) for branch in page.ask("state")["branches"]] == [6, 2, 1, *[1] * 6]


def test_steps_are_forgotten_only_after_the_page_has_said_so(page, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_BYTES", 100)
    page.ask("restart")
    assert len(page.ask("state")["branches"]) == 2
    assert "forget them all" in page.ask("step", 400, player="agent")["error"]
    page.ask("restart")
    assert len(page.ask("state")["branches"]) == 1


def test_an_environment_that_does_not_repeat_itself_is_named(page, monkeypatch):
    monkeypatch.setattr(page.session.reality, "repeats", True)
    assert page.play([0, 1])[-1]["detail"]["notes"] == []
    page.session.branches[0] = page.session.branches[0]._replace(seed=1000)
    assert "does not repeat" in page.play([1], step=1)[0]["detail"]["notes"][0]


@pytest.mark.parametrize(
    "settings", [{}, {"sequence_model": "transformer:Transformer", "acting": "search"}], ids=["plain", "cached"]
)
def test_each_side_goes_on_from_its_own_past_and_the_dreams_see_nothing(page, opened, settings, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    page = opened(untrained("CartPole-v1", **settings)) if settings else page
    page.play([0, 1, 1])
    mind, (before, after) = page.session.mind, page.session.branches[0].moments[2:]
    for then, now in zip(before.thoughts[:2], after.thoughts[:2], strict=True):
        carry = mind.agent.unpacked((then.features, None, then.memory))[0]
        expected = mind.model.advance(carry, np.stack([after.row["action"]] * len(then.features)), None).features
        z = mind.model.rssm.latents.size
        np.testing.assert_allclose(now.features[:, z:], expected[:, z:], atol=1e-5)

    def think(row):
        mind.agent.noise["eval"].reset_from_seed(5)
        return mind.think(row, before.thoughts)

    seeing, misled = think(after.row), think(after.row | {"state": after.row["state"] + 1})
    assert (seeing.real.latents != misled.real.latents).any() and (seeing.dream.latents == misled.dream.latents).all()
    np.testing.assert_array_equal(seeing.dream.observation["state"], misled.dream.observation["state"])


def test_a_reset_dream_goes_on_from_reality(page):
    last = page.play([0, 1, 1])[-1]
    assert last["point"]["age"] == 3 and last["detail"]["latents"][0] != last["detail"]["latents"][1]
    woken = page.ask("look", step=3, awake=True)
    assert woken["point"]["age"] == 0 and woken["detail"]["latents"] == [last["detail"]["latents"][0]] * 2
    assert page.play([0], step=3, awake=True)[0]["point"]["age"] == 1
    assert [answer["point"]["age"] for answer in page.play([1, 0, 1], step=4, longestDream=2)] == [2, 1, 2]


def test_error_and_doubt_are_the_distances_from_reality_and_between_dreams(page):
    assert page.ask("look")["point"]["doubt"][1] == 0
    point, moment = page.play([0, 1])[-1]["point"], page.session.moment(0, 2)
    dreamt = moment.thoughts.dream.observation["state"]
    real, *dreams = page.session.mind.model.scaling({"state": np.stack([moment.row["state"], *dreamt])})[
        "state"
    ].numpy()
    errors = np.sqrt(np.mean((dreams - real) ** 2, 1))
    squares = [np.mean((one - other) ** 2) for index, one in enumerate(dreams) for other in dreams[:index]]
    assert point["error"][1:] == pytest.approx([errors[0], errors.min(), errors.max()], rel=1e-4)
    assert point["doubt"][1] == pytest.approx(np.sqrt(np.mean(squares)), rel=1e-4) and point["doubt"][1] > 0
    assert point["entries"][0][1:] == pytest.approx([dreamt[0, 0], dreamt[:, 0].min(), dreamt[:, 0].max()])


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


def test_arguments_and_paths_reach_the_terminal_alone(opened, capsys):
    label = f"env_kwargs.place={KEY}"
    agent = untrained("tests.play.test_session:Talkative", env_kwargs={"place": KEY}, label=label)
    page = opened(agent)
    replies = str([page.ask("state"), page.ask("look"), page.ask("step", 400, action=[0])])
    assert KEY.lower() not in replies.lower() and __file__ not in replies and replies.count("terminal") == 2
    assert capsys.readouterr().err.count(__file__) == 2
    page.session.close()
    agent.config = packable(agent.config)
    with pytest.raises(UserError, match="place was withheld"):
        Session(agent, 0)


def test_it_listens_on_the_loopback_alone_and_names_a_taken_port():
    with listen(0) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(UserError, match="another --port"):
            listen(port)


def test_the_command_prints_an_address_that_works_and_stops_at_sigterm(capsys):
    replies = []

    def visit():
        wait_for(lambda: replies.extend(re.findall(r"http\S+", capsys.readouterr().out)) or replies)
        address, headers = replies[0].replace("/?", "/api/state?"), {"Content-Type": "application/json"}
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            replies.append(direct.open(urllib.request.Request(address, b"{}", headers)).read().decode())
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=visit, daemon=True).start()
    assert main([str(RUNS / "ddpg"), "--port", "0", "--seed", "5"]) == 0
    assert "trained with seed 0" in replies[1] and '"seed":5' in replies[1]


def test_a_model_free_agent_plays_as_it_acts(opened):
    agent, state = load_agent(RUNS / "recurrent"), None
    page = opened(agent)
    assert not page.ask("state")["dreams"]
    for step in range(3):
        action, state = agent.act(page.session.moment(0, step).row["state"], state)
        assert page.ask("look", step=step)["detail"]["chosen"]["agent"] == [action]
        point = page.ask("step", step=step, player="agent")["point"]
        assert point["action"] == [action] and point["value"][0] is not None


def test_masks_hold_for_people_and_for_a_dream_without_a_decoder(opened):
    page = opened(untrained("tests.tasks:Offers", objective="none"))
    detail = page.ask("look")["detail"]
    assert "no decoder" in detail["notes"][0]
    assert "does not allow" in page.ask("step", 400, action=[detail["legal"][0].index(0)])["error"]
    step = 0
    while not page.ask("step", step=step, player="dreamer")["point"]["last"]:
        step += 1
    assert "is over" in page.ask("step", 400, step=step + 1, player="agent")["error"]
    page.session.branches[0] = page.session.branches[0]._replace(seed=1)  # As if the environment ignored its seed.
    assert "does not repeat" in page.ask("step", 400, step=step, player="agent")["error"]


def test_a_run_on_a_function_or_another_task_is_refused():
    agent = load_agent(RUNS / "ddpg")
    with pytest.raises(UserError, match="not those that the agent learned"):
        Session(agent, 0, "CartPole-v1")
    agent.config = agent.config.replace({"task": "custom"})
    with pytest.raises(UserError, match="--task"):
        Session(agent, 0)


@pytest.mark.slow
def test_the_agent_that_comes_with_the_package_is_small_and_boxes():
    assert sum(path.stat().st_size for path in BOXING.rglob("*") if path.is_file()) < 10e6
    assert load_agent(BOXING).evaluate(1)[0] > 50  # Random play gets 0.


def test_the_page_perceives_reality_as_the_acting_agent_does():
    agent = untrained("Pendulum-v1")
    with contextlib.closing(Session(agent, 0)) as session:
        first = session.moment(0, 0)
    assert first.thoughts.real.features[0] == pytest.approx(agent.act(first.row["state"])[1].features, abs=1e-5)


def test_an_offline_agent_is_held_to_its_logs_on_the_page_too():
    agent = untrained("Pendulum-v1", offline=True, episodes_from="logs")
    reflex = agent._agent.pessimism.on_sight
    reflex.scatter.assign([0.0])
    reflex.network.output.bias.assign([0.7, 0.0])  # The logs always take this action.
    with contextlib.closing(Session(agent, 0)) as session:
        thought = session.moment(0, 0).thoughts.real
    assert thought.action == pytest.approx([0.7], abs=0.05) and thought.policy[0].max() == 1
