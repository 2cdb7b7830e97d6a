"""Debian's Chromium, kept from every host but this one."""

import os
import shutil

from selenium import webdriver

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def start_chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "Install the browser with: sudo apt-get install chromium chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    if os.geteuid() == 0:  # As in most containers. The sandbox cannot start then.
        options.add_argument("--no-sandbox")
    for flag in FLAGS:
        options.add_argument(flag)
    # With the driver's path given, Selenium looks for no download.
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def resize(browser, width, height, phone=False):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": phone}
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": phone})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
