"""Debian's Chromium, headless. It needs selenium."""

import os
import shutil

from selenium import webdriver

FLAGS = (
    *("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1360,1200"),
    # Chromium calls its maker in the background: it gets no names, and no proxy to ask for them.
    *("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "no-proxy-server"),
)


class Chromium(webdriver.Chrome):
    """Both programs are named, so that selenium has no need of its manager.

    That would download its own and report on its use, so it is also told to do neither.
    """

    def __init__(self) -> None:
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        for flag in FLAGS:
            options.add_argument(f"--{flag}")
        driver = shutil.which("chromedriver") or "chromedriver"
        super().__init__(options, webdriver.ChromeService(driver))
