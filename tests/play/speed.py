"""The CPU time that a frame of dreamer-play takes, in the server and in Chromium: python -m tests.play.speed [RUN]"""

import re
import sys
import time

import psutil

from tests.helpers import start_script, wait_for
from tests.play.browser import resize, start_chromium

WARM_UP, FRAMES = 30, 200


def cpu_seconds(pid):
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def play_until(browser, step):
    """Returns the step at which the page has come to rest."""

    def position():
        time.sleep(0.5)
        return int(browser.find_element("id", "position").text.split()[1])

    browser.find_element("id", "play").click()
    while position() < step and "is over" not in browser.find_element("id", "message").text:
        pass
    browser.find_element("id", "play").click()
    return position()


def main():
    server = start_script("dreamer/play/__main__.py", *sys.argv[1:], "--port", 0, env={"PYTHONSAFEPATH": "1"})
    try:
        with start_chromium() as browser:
            resize(browser, 1280, 800)
            browser.get(re.search(r"http\S+", server.stdout.readline()).group())
            wait_for(lambda: browser.find_element("id", "position").text)
            pids, first = (server.pid, browser.service.process.pid), play_until(browser, WARM_UP)
            before, start = [cpu_seconds(pid) for pid in pids], time.monotonic()
            frames = play_until(browser, first + FRAMES) - first
            ours, theirs = ((cpu_seconds(pid) - spent) / frames for pid, spent in zip(pids, before, strict=True))
            rate = frames / (time.monotonic() - start - 0.5)
    finally:
        server.kill()
    print(f"A frame takes {1000 * ours:.1f} ms in the server and {1000 * theirs:.1f} ms in Chromium.")
    print(f"One core allows {1 / (ours + theirs):.0f} a second. Asked for 15, the page showed {rate:.1f}.")


if __name__ == "__main__":
    main()
