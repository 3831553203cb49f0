"""Debian's Chromium, headless. It needs selenium."""

import shutil

from selenium import webdriver

FLAGS = (
    *("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1360,1200"),
    "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Chromium(webdriver.Chrome):
    """Both programs are named, or selenium would download its own."""

    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        for flag in FLAGS:
            options.add_argument(f"--{flag}")
        driver = shutil.which("chromedriver") or "chromedriver"
        super().__init__(options, webdriver.ChromeService(driver))
