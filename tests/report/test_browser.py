"""The page in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pipeline.report.page import render
from tests.report import made_up
from tests.report.made_up import HOUR, MARKUP, START, outcome, part

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
IDS = [MARKUP, '"><img src=x onerror=alert(2)>', "$x^$ 商品 {{ 1 }}", "long" * 100]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The tab, and all that happened while it loaded."""
    contents = made_up.contents(
        outcome=outcome("rejected", reason=MARKUP),
        evaluation=made_up.against_live(*(part(("brand", each)) for each in IDS)),
        data=made_up.summary(notes=IDS),
        histories=[made_up.history(name=each) for each in IDS],
        earlier=[outcome(reason=IDS[1], finished=START - HOUR)],
    )
    file = tmp_path_factory.mktemp("page") / "report.html"
    file.write_text(render(contents), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        tab, happened = browser.new_page(offline=True), []
        tab.on("console", lambda message: happened.append(message.text))
        tab.on("pageerror", lambda error: happened.append(error.message))
        tab.on("dialog", lambda dialog: (happened.append("dialog"), dialog.dismiss()))
        tab.on("request", lambda request: happened.append(request.url))
        tab.goto(file.as_uri())
        yield tab, happened
        browser.close()


def test_it_loads_with_no_error_and_no_request_but_its_own(opened):
    tab, happened = opened
    assert happened == [tab.url]


def test_ids_show_as_text(opened):
    tab, _ = opened
    assert tab.locator("script, img").count() == 0
    assert tab.locator("#attention thead b").all_inner_texts() == IDS
    assert tab.locator("#slices .raw").all_inner_texts() == IDS
    assert tab.locator(".event").get_by_text(MARKUP).first.is_visible()


def test_every_chart_is_drawn_and_every_link_leads_somewhere(opened):
    tab, _ = opened
    widths = [svg.bounding_box()["width"] for svg in tab.locator("figure svg").all()]
    assert len(widths) == 8
    assert min(widths) > 300
    ids = tab.locator("[id]").evaluate_all("all => all.map(each => '#' + each.id)")
    assert len(ids) == len(set(ids))
    assert {link.get_attribute("href") for link in tab.locator("nav a").all()} < set(ids)


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_the_page_never_scrolls_sideways(opened, width):
    tab, _ = opened
    tab.set_viewport_size({"width": width, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
