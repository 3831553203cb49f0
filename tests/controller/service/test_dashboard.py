import os

import pytest

from controller.service.client import Client
from scenarios.traffic.floods import Flood, flood
from scenarios.traffic.recipe import at
from tests.browser import browser, needs_chromium
from topologies.addresses import FORGED
from topologies.lab.isolation import isolated
from topologies.lab.manager import Manager, wait_for
from topologies.lab.network import Lab
from topologies.networks import Star

MARKUP = "<img src=x onerror=alert(1)>"


@needs_chromium
@pytest.mark.lab
@isolated
def test_an_incident_appears_and_its_rule_is_released_from_the_page(tmp_path):
    with Lab(Star("bot", "client", "server"), Manager()) as lab, browser() as page:
        bot, client, server = lab["bot"], lab["client"], lab["server"]
        os.environ["FLOODWALL_STATE"] = str(lab.manager.state)
        api = Client()
        page.get(api.url)
        page.shows("#incidents", "No incidents so far")

        attack = flood(bot, at(server), Flood("syn", 500, 30_000, sources=FORGED[4]))
        page.shows("#incidents", server.ip)
        page.shows("#incident", "windows judged")
        page.shows("#rules", "installed")
        assert page.one("#incident canvas.window") and page.one("#traffic .mark")
        assert page.one("#topology .link.red")
        assert lab.rules(bot)
        page.save_screenshot(tmp_path / "dashboard.png")

        page.click("#rules button")
        page.when(lambda: page.one("#token-dialog").is_displayed())
        assert lab.rules(bot)
        page.one("#token-dialog input").send_keys(f"{api.url}/#token={api.token}\n")
        wait_for(lambda: not lab.rules(), "the switch to lose the rule")
        page.shows("#incident", "Released")
        page.shows("#rules", "Nothing is blocked")
        assert not attack.done() and not lab.rules()
        attack.kill()

        page.click(f"button[aria-label='Block {client.ip}']")
        page.one("[name=reason]").send_keys(f"{MARKUP}\n")
        wait_for(lambda: lab.rules(client), "the manual rule")
        page.shows("#incident", MARKUP)
        assert page.script_errors() == []

        lab.manager.kill()
        page.shows("#notice", "does not answer")
