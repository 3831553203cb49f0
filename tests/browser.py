"""A page in Chromium, and ways to wait for what it shows."""

import shutil

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

from scenarios.bench.browser import Chromium

needs_chromium = pytest.mark.skipif(
    not shutil.which("chromedriver"), reason="needs `apt-get install chromium chromium-driver`"
)


class Page(Chromium):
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


def browser():
    return Page()
