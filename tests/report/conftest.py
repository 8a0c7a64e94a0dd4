import shutil

import pytest

from tests import needs
from tests.running import run


@pytest.fixture(scope="session")
def twin(tmp_path_factory):
    """Read it; to change it, take `copy`."""
    faults = {"faults.dropout": 0.1, "faults.uav_outage_rounds": [3, 4], "training.rounds": 8}
    return run(tmp_path_factory.mktemp("twin"), faults, "demo", report=True, hosts=1)


@pytest.fixture(scope="session")
def centralized(tmp_path_factory):
    changes = {
        "loop": "centralized",
        "channel.uplink": "analog",
        "channel.snr_db": 4,
        "allocation.blocks": 80,
    }
    return run(tmp_path_factory.mktemp("centralized"), changes, report=True, hosts=1)


@pytest.fixture
def copy(twin, tmp_path):
    return shutil.copytree(twin.folder, tmp_path / "copy")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = needs.program("chromium")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if that page logs a fault, or asks for anything but itself."""
    context, faults = browser.new_context(viewport={"width": 1360, "height": 900}), []
    context.set_default_timeout(60_000)

    def open_page(place):
        url = place if isinstance(place, str) else place.as_uri()
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url)
        )
        page.goto(url)
        page.wait_for_selector("main[data-drawn]")
        return page

    yield open_page
    context.close()
    assert not faults
