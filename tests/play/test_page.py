"""The page in Chromium: on a desktop by keyboard and mouse, and on a phone by touch."""

import contextlib
import secrets
import threading

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from dreamer.play.controls import write_action
from dreamer.play.server import listen, make_app, make_server
from tests.play.browser import resize, start_chromium

pytestmark = pytest.mark.slow
NOOP, FIRE, RIGHT = 0, 1, 3  # In Boxing.
IS_UNCOVERED = """
    const { left, top, width, height } = arguments[0].getBoundingClientRect();
    const shown = [top + 2, top + height - 2].map((y) => document.elementFromPoint(left + width / 2, y));
    return shown.every((node) => arguments[0].contains(node));
"""


class Page:
    def __init__(self, browser, session, worker):
        self.browser, self.session, self.worker, self.server = browser, session, worker, None

    def serve(self, port=0):
        token = secrets.token_hex()
        with listen(port) as socket:
            self.server = make_server(socket, make_app(self.session, self.worker, token))
        self.thread = threading.Thread(target=self.server.serve_forever, args=[0.01])
        self.thread.start()
        self.address = f"http://127.0.0.1:{self.server.port}/?token={token}"

    def close(self):
        self.server.shutdown()
        self.thread.join()

    def open(self):
        self.browser.get(self.address)
        self.shows("Step")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def until(self, condition):
        WebDriverWait(self.browser, 120, 0.05).until(lambda _: condition())

    def shows(self, text, selector="#position"):
        self.until(
            lambda: (
                text
                in self.browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)
            )
        )

    def press(self, keys, then=None, selector="#position"):
        ActionChains(self.browser, 0).send_keys(keys).perform()
        if then:
            self.shows(then, selector)

    @contextlib.contextmanager
    def touching(self, selector, across=0.5):
        box = self.browser.execute_script("return arguments[0].getBoundingClientRect()", self.find(selector))
        point = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
        yield
        self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def tap(self, selector, across=0.5):
        with self.touching(selector, across):
            pass

    def sent(self, part=0):
        """What the environment got on the branch that was played last."""
        moments = self.session.branches[self.session.current].moments[1:]
        return [write_action(self.session.spaces.action, moment.row["action"])[part] for moment in moments]

    def runs_on(self, steps=3):
        goal = len(self.sent()) + steps
        self.until(lambda: len(self.sent()) >= goal)


@pytest.fixture(scope="module")
def browser():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        with start_chromium() as browser:
            yield browser


@pytest.fixture
def visit(browser, fresh_session, worker):
    def visit(name, phone=False):
        page = stack.enter_context(contextlib.closing(Page(browser, fresh_session(name), worker)))
        page.serve()
        resize(browser, *((390, 750) if phone else (1280, 720)), phone)
        page.open()
        return page

    with contextlib.ExitStack() as stack:
        yield visit
        browser.execute_script("localStorage.clear()")
        browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.mark.parametrize("phone", [False, True])
@pytest.mark.parametrize("name", ["boxing", "minigrid", "lake", "pendulum", "walker"])
def test_the_pictures_and_every_control_are_on_the_first_screen(visit, name, phone):
    page = visit(name, phone)
    parts = page.all("#frames img, #controls :is(button, input), #play, #message, #about")
    assert len(parts) > 4 and all(page.browser.execute_script(IS_UNCOVERED, part) for part in parts)
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= (390 if phone else 1280)
    assert "e+0" not in page.find("body").text


def test_a_first_look_from_another_sites_link(visit):
    page = visit("lake")
    page.browser.get(f'data:text/html,<a href="{page.address}">The dream</a>')
    page.find("a").click()
    page.shows("Step 0")
    assert "<img src=x> · trained with seed 71" in page.find("header").text and not page.all("header img")
    assert "The dream is that model" in page.find("#about").text
    assert "The agent plays. Press Play" in page.find("#message").text
    assert len(page.all("#entries figure")) == 1 and "prior" not in page.find("#latents").text
    page.press(Keys.RIGHT + Keys.RIGHT + Keys.DOWN, "Step 3")
    assert page.session.moment(0, 3).row["state"].argmax() == 6 and "the prior" in page.find("#latents").text
    page.browser.get(page.address.partition("?")[0])
    assert "with its token" in page.find("body").text


@pytest.mark.parametrize("phone", [False, True])
def test_a_run_on_data_dreams_beside_its_held_out_episodes(visit, phone):
    page = visit("logs", phone)
    assert "held-out episode" in page.find("#message").text and not page.find("#players").is_displayed()
    assert "<b>level" in page.find("#entries").text and "valve" in page.find("#controls").text
    page.press("a" + Keys.LEFT + "..", "Step 2")
    assert "the logged controller sent 0.1" in page.find("#sent").text
    assert np.isfinite(page.session.moment(0, 2).thoughts.dream.error).all()
    page.press("p", "It is over", "#message")
    page.press("n", "Step 0")
    levels = [[moment.row["state"][0] for moment in branch.moments] for branch in page.session.branches]
    np.testing.assert_equal(levels, [[54, 55, np.nan, 57, 58, 59], [114]])
    assert not {"NaN", "null"} & set(page.find("body").text.split())


def test_nothing_is_lost_unasked(visit):
    page = visit("lake")
    page.press(Keys.RIGHT + Keys.DOWN, "The episode is over", "#message")
    page.press(",rrr", "starts from reality", "figure.dream")
    page.press(Keys.LEFT + "," + Keys.DOWN, "Step 2 on branch 3")
    page.press("p")
    page.find("#play").click()
    page.browser.refresh()
    page.shows("The episode is over", "#message")
    page.find("#restart").click()
    page.shows("Step 0")
    page.press(" " + Keys.DOWN, "Step 1")
    assert [len(branch.moments) for branch in page.session.branches] == [3, 3, 3, 2]
    Select(page.find("#episodes")).select_by_index(0)
    page.shows("on branch 3")
    page.find("#branches button").send_keys(Keys.TAB, Keys.ENTER)
    page.shows("Step 2 on branch 2")


def test_each_quick_press_is_one_step_also_while_the_environment_is_taken_back(visit):
    page = visit("boxing")
    page.press("." * 12 + "," * 10, "Act here", "#message")
    page.press(Keys.RIGHT * 5, "Step 7 on branch 2")
    assert page.sent()[2:] == [RIGHT] * 5
    page.press(",", "what you sent from here", "#marked")
    assert page.find(".choices [aria-pressed=true]").get_attribute("title") == "RIGHT"
    page.press(".", "what you will send", "#marked")
    assert page.find(".choices [aria-pressed=true]").get_attribute("title") == "NOOP"
    assert "you sent RIGHT" in page.find("#sent").text


def test_a_tap_is_a_tap_and_a_hold_repeats_by_keyboard(visit):
    page = visit("boxing")
    Select(page.find("#rate")).select_by_value("3")
    page.press("ap" + Keys.TAB + " 3")
    page.until(lambda: page.sent()[-2:] == [RIGHT, NOOP])
    Select(page.find("#rate")).select_by_value("30")
    page.find("h1").click()
    page.runs_on()
    assert [action for action in page.sent() if action != NOOP] == [FIRE, RIGHT]
    ActionChains(page.browser).key_down(Keys.RIGHT).perform()
    page.until(lambda: page.sent()[-3:] == [RIGHT] * 3)
    ActionChains(page.browser).key_up(Keys.RIGHT).perform()
    page.until(lambda: page.sent()[-1] == NOOP)


def test_a_tap_is_a_tap_and_a_hold_repeats_by_touch(visit):
    page = visit("boxing", phone=True)
    page.tap("[title=FIRE]")
    page.shows("Step 1")
    page.tap("#play")
    page.runs_on()
    with page.touching("[title=RIGHT]"):
        page.until(lambda: page.sent()[-3:] == [RIGHT] * 3)
    page.until(lambda: page.sent()[-3:] == [NOOP] * 3)
    assert page.sent().count(FIRE) == 1


def test_a_game_without_an_idle_action_waits_for_each_tap(visit):
    page = visit("minigrid", phone=True)
    assert "avoid the lava" in page.find("#mission").text and len(page.all("#entries figure")) == 1
    page.tap("[data-player=you]")
    page.tap("#play")
    page.shows("Pause", "#play")
    page.tap("[title=left]")
    page.shows("Step 1")
    page.browser.execute_async_script("setTimeout(arguments[0], 700)")  # Two steps would have been due.
    page.tap("[title=right]")
    page.shows("Step 2")
    assert page.sent() == [0, 1]


def test_a_slider_shows_what_was_or_will_be_sent(visit):
    page = visit("pendulum")
    page.press(Keys.LEFT, "you sent -2.00", "#sent")
    assert page.find(".slider input").get_attribute("value") == "0" and "will send" in page.find("#marked").text
    page.press(".,,", "Step 0")
    assert page.sent() == [-1, 0]
    assert page.find(".slider output").text == "-2.00" and "you sent from here" in page.find("#marked").text


def test_a_touched_slider_leaves_the_others_where_they_are_shown(visit):
    page = visit("walker", phone=True)
    page.tap("[aria-label=left_ankle]", 0.9)
    page.shows("what you will send", "#marked")
    shown = [float(output.text) for output in page.all(".slider output")]
    page.tap("#forward")
    page.shows("Step 1")
    assert shown[5] > 0.5 and [page.sent(part)[0] for part in range(6)] == pytest.approx(shown, abs=0.006)


def test_a_reload_keeps_the_place_and_each_interruption_is_given_its_true_reason(visit):
    page = visit("pendulum")
    page.press("...,," + Keys.LEFT, "on branch 2")
    page.find("#branches button").click()
    page.shows("on branch 1")
    Select(page.find("#rate")).select_by_value("8")
    position = page.find("#position").text
    page.browser.refresh()
    page.shows(position)
    page.worker.submit(page.session.step, 1, 2, "agent").result()  # As another tab would.
    page.press(Keys.LEFT, "Another tab", "#message")
    page.shows("Step 3 on branch 2")
    page.close()
    page.press(".", "The server has stopped", "#message")
    page.serve(page.server.port)
    page.press(".", "The server was restarted", "#message")
    page.open()
    assert page.find("#players [aria-pressed=true]").text == "You" and page.find("#rate").get_attribute("value") == "8"
