"""A real browser, which opens pages from files and has no network."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --disable-dev-shm-usage"""


class Browser(webdriver.Chrome):
    def show(self, path, width=1100, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.get(path.as_uri())
        self.wait_for_maps()

    def wait_for_maps(self):
        WebDriverWait(self, 60, 0.05).until(lambda _: all(self.texts(".cell")))

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def every(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.execute_script(script, selector)


def start_browser(profile):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    assert program and driver, "These tests need chromium and chromedriver on the PATH."
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root.
    for flag in [*FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    return Browser(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    # A script's error is logged, and so is any request, since the page's policy refuses it.
    assert chromium.get_log("browser") == []
