"""Headless Chromium, and a wrapper for the page that it shows."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

MARKUP = "</script><script>document.title='ran'</script><img src=x onerror=document.title='ran'>"


@pytest.fixture(scope="module")
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium or chromedriver is not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    disabled = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in disabled)]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser, url, size=(1400, 1000)):
        self.browser = browser
        browser.get("about:blank")
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.get(url)

    def find_all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def find(self, selector):
        return self.wait_until(lambda: self.find_all(selector))[0]

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)"
        return self.run_script(script, selector)

    def run_script(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def select_option(self, menu_id, value):
        Select(self.find(f"#{menu_id}")).select_by_value(value)

    def scroll_to(self, selector):
        self.run_script("arguments[0].scrollIntoView()", self.find(selector))

    def press_keys(self, keys, modifier=None):
        actions = ActionChains(self.browser)
        if modifier:
            actions.key_down(modifier).send_keys(keys).key_up(modifier).perform()
        else:
            actions.send_keys(keys).perform()

    def wait_until(self, condition):
        wait = WebDriverWait(self.browser, 60, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: any(text in actual for actual in self.get_texts(selector)))

    def get_canvas_color(self, x=0.5, y=0.5):
        """The RGB value at fractions of the canvas's width and height; empty before its layout."""
        script = """const canvas = document.querySelector("canvas"), [x, y] = arguments;
            if (!canvas?.width || !canvas.height) return [];
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(canvas, -x * canvas.width, -y * canvas.height);
            return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3);"""
        return tuple(self.run_script(script, x, y))

    def wait_for_color(self, color, x=0.5, y=0.5):
        self.wait_until(lambda: self.get_canvas_color(x, y) == pytest.approx(color, abs=20))
