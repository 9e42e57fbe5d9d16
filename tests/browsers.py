"""Starts Chromium or Firefox for the replay page's tests, cut off from the network."""

import contextlib
import shutil

import pytest

from tests.replay.test_window import xvfb

# Playwright itself turns off each browser's updates and most of its background requests.
_CHROMIUM_FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_FIREFOX_SETTINGS = {
    "webgl.force-enabled": True,  # Firefox distrusts a software renderer
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
PROGRAMS = {"chromium": ["chromium", "google-chrome"], "firefox": ["firefox-esr", "firefox"]}


@contextlib.contextmanager
def launched(name):
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if not program:
        pytest.skip(f"no {name} on PATH")
    with contextlib.ExitStack() as stack:
        # Even a headless Firefox needs a display for WebGL.
        display = stack.enter_context(xvfb()) if name == "firefox" else {}
        playwright = stack.enter_context(api.sync_playwright())
        if name == "chromium":
            browser = playwright.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS)
        else:
            browser = playwright.firefox.launch(
                channel="moz-firefox",  # an ordinary Firefox, driven through WebDriver BiDi
                executable_path=program,
                firefox_user_prefs=_FIREFOX_SETTINGS,
                env=display | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},  # or it ignores the server
            )
        stack.callback(browser.close)
        yield browser
