import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import LocalNetwork, needs, two_nodes

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    chromium = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    needs(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_page_shows_the_link_and_steers_it(page, tmp_path):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    with LocalNetwork(tmp_path, two_nodes(block_bits=200_000)) as network:
        manager = network.endpoints["manager"]
        page.goto(manager["url"])
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

        page.goto(re.search(r"http://\S+", network.output.read_text())[0])
        expect(page.locator("[data-part=rate]")).to_have_text(re.compile(r"^[1-9][\d.]* kb/s"))
        expect(page.locator("[data-part=qber]")).to_have_text(re.compile(r"^[01]\.\d\d%"))
        expect(page.locator("[data-part=rate-chart] circle").first).to_be_visible()
        assert manager["token"] not in page.url

        page.get_by_label("Method").select_option("falcon-512")
        expect(page.get_by_text("New rounds use falcon-512")).to_be_visible()
        assert network.link()["auth"] == "falcon-512"
        page.get_by_label("Secret bits, at least").fill("1024")
        page.keyboard.press("Enter")
        expect(page.get_by_text(re.compile("Made .* with falcon-512"))).to_be_visible()

        network.patch(eve={"fraction": 1})
        expect(page.locator("[data-part=reason]")).to_contain_text("too high")
        page.set_viewport_size({"width": 360, "height": 700})
        page.wait_for_timeout(100)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert complaints == []

        page.goto(f"{manager['url']}/#token=wrong")
        expect(page.get_by_text("That token is not this network's")).to_be_visible()
        page.get_by_label("Token").fill(manager["token"])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="alice → bob")).to_be_visible()
    expect(page.get_by_text("The manager does not answer")).to_be_visible()
