"""Starts the machine's Chromium or Firefox for the tests, with no network."""

import json
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import Browser, Page, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.connectivity-service.enabled": False,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "layout.css.prefers-color-scheme.content-override": 1,
}
WIDTH, HEIGHT = 1200, 900
PATIENCE_S = 120


def installed(program: str) -> str:
    path = shutil.which(program)
    assert path, f"{program} is not installed; run `cargo xtask setup`"
    return path


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = installed("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


class Tab(ABC):
    """What both browsers can do. Playwright drives only its own build of Firefox."""

    @abstractmethod
    def open(self, address: str) -> None: ...

    @abstractmethod
    def call(self, function: str, *arguments: object) -> object:
        """The result of a JavaScript function, which may be asynchronous."""

    @abstractmethod
    def drag(self, x: int, y: int, to_x: int) -> None:
        """Without a distance, this is a click or a tap."""

    @abstractmethod
    def press(self, key: str) -> None: ...


class ChromiumTab(Tab):
    def __init__(self, browser: Browser, *, phone: bool = False) -> None:
        size = {"width": 380 if phone else WIDTH, "height": 700 if phone else HEIGHT}
        theme = "dark" if phone else "light"
        self.page: Page = browser.new_page(
            viewport=size, has_touch=phone, color_scheme=theme
        )
        self.page.set_default_timeout(PATIENCE_S * 1000)
        self.phone = phone
        # Errors, dialogs, and requests for anything but a page.
        self.problems: list[object] = []
        note = self.problems.append
        self.page.on("pageerror", lambda error: note(error.stack))
        self.page.on("dialog", lambda dialog: note(dialog.message))
        self.page.on("console", lambda line: note(line.text))
        self.page.on("request", lambda it: it.is_navigation_request() or note(it.url))

    def open(self, address: str) -> None:
        self.page.goto("about:blank")
        self.page.goto(address)

    def call(self, function: str, *arguments: object) -> object:
        result = self.page.evaluate(f"(all) => ({function})(...all)", list(arguments))
        assert not self.problems, self.problems
        return result

    def drag(self, x: int, y: int, to_x: int) -> None:
        if self.phone:
            self.page.touchscreen.tap(x, y)
            return
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(to_x, y)
        self.page.mouse.up()

    def press(self, key: str) -> None:
        self.page.keyboard.press(key)


class FirefoxTab(Tab):
    def __init__(self, driver: Marionette) -> None:
        self.driver = driver

    def open(self, address: str) -> None:
        self.driver.navigate("about:blank")
        self.driver.navigate(address)
        self.call(
            "() => addEventListener('error', (it) => window.problem = it.message)"
        )

    def call(self, function: str, *arguments: object) -> object:
        script = f"""return Promise.resolve(({function})(...arguments)).then((it) => {{
          if (window.problem) throw new Error(window.problem);
          return it;
        }})"""
        return self.driver.execute_script(script, arguments, sandbox=None)

    def drag(self, x: int, y: int, to_x: int) -> None:
        mouse = self.driver.actions.sequence(
            "pointer", "mouse", {"pointerType": "mouse"}
        )
        mouse.pointer_move(x, y).pointer_down().pointer_move(to_x, y)
        mouse.pointer_up().perform()

    def press(self, key: str) -> None:
        name = key.replace("Arrow", "").upper()
        code = key if len(key) == 1 else getattr(Keys, name)
        keys = self.driver.actions.sequence("key", "keyboard")
        keys.key_down(code).key_up(code).perform()


@contextmanager
def firefox() -> Iterator[Tab]:
    with TemporaryDirectory() as profile:
        lines = [f"user_pref({json.dumps(it)[1:-1]});" for it in PREFERENCES.items()]
        Path(profile, "user.js").write_text("\n".join(lines))
        flags = ["--headless", "--marionette", "--no-remote", "--profile", profile]
        # Without the second, Firefox ignores the preference that replaces its settings server.
        variables = {"HOME": profile, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
        process = subprocess.Popen([installed("firefox-esr"), *flags], env=variables)
        try:
            port = Path(profile, "MarionetteActivePort")
            deadline = time.time() + PATIENCE_S
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.time() < deadline
                time.sleep(0.1)
            driver = Marionette("127.0.0.1", int(port.read_text()))
            driver.start_session()
            driver.timeout.script = PATIENCE_S
            driver.set_window_rect(width=WIDTH, height=HEIGHT)
            yield FirefoxTab(driver)
        finally:
            process.terminate()
            process.wait()
