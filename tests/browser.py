"""Debian's Chromium, headless."""

import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

needs_chromium = pytest.mark.skipif(
    not shutil.which("chromedriver"), reason="needs `apt-get install chromium chromium-driver`"
)


class Page(webdriver.Chrome):
    def when(self, condition):
        return WebDriverWait(self, 60, 0.1, [StaleElementReferenceException]).until(
            lambda _: condition()
        )

    def one(self, selector):
        return self.find_element("css selector", selector)

    def click(self, selector):
        self.when(lambda: self.one(selector).click() is None)

    def shows(self, selector, text=""):
        self.when(lambda: text in self.one(selector).text)

    def script_errors(self):
        return [entry for entry in self.get_log("browser") if entry["source"] != "network"]


@contextmanager
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1360,1200"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with Page(options, webdriver.ChromeService(shutil.which("chromedriver"))) as page:
        yield page
