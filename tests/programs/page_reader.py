"""Reads and uses an HTML report through a browser's tab, as a person would."""

import json
import re
from pathlib import Path

from browser import Tab

UNITS = {"": 1, "%": 0.01, "ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
SETTLE = """() => new Promise((done) =>
  requestAnimationFrame(() => requestAnimationFrame(() => done())))"""
AIM = """(selector, text) => {
  const all = [...document.querySelectorAll(selector)];
  const node = all.find((it) => it.textContent.includes(text));
  if (!node) return null;
  node.scrollIntoView({ block: "nearest", inline: "nearest" });
  const { x, y, width, height } = node.getClientRects()[0];
  return [x, y, width, height];
}"""
ROWS = """(selector) => {
  const table = document.querySelector(selector + " table");
  const texts = (row) => [...row.cells].map((it) => it.innerText.trim());
  const [titles, ...rows] = [...table.rows].filter((it) => !it.matches(".detail")).map(texts);
  return rows.map((row) => Object.fromEntries(row.map((it, at) => [titles[at], it])));
}"""
FACTS = """() => Object.fromEntries([...document.querySelectorAll("#selection dl > div")]
  .map((it) => [it.firstChild.innerText, it.lastChild.innerText]))"""
PIXELS = """(x, y, width, height) => {
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.drawImage(document.querySelector(".lanes canvas"), -x, -y);
  return [...new Uint32Array(pen.getImageData(0, 0, width, height).data.buffer)];
}"""


def figure(text: str) -> tuple[str, float]:
    """The mark and the value of a figure such as `~1.20 ms ±4%`."""
    parts = re.match(r"([~≥≤]?)([\d.,]+) ?(%|[nµm]?s)?", text)
    assert parts, text
    return parts[1], float(parts[2].replace(",", "")) * UNITS[parts[3] or ""]


def assert_figure(text: str, mark: str, value: float) -> None:
    """Figures are shown with three digits."""
    its_mark, shown = figure(text)
    assert its_mark == mark and abs(shown - value) <= 0.006 * value, (text, mark, value)


class Reader:
    def __init__(self, tab: Tab, name: str, view: str = "") -> None:
        """Opens NAME.html. NAME.json has the same report."""
        self.tab, self.path = tab, Path(f"{name}.html").resolve()
        self.report = json.loads(self.path.with_suffix(".json").read_text())
        self.open(view)

    def open(self, view: str) -> None:
        self.tab.open(f"{self.path.as_uri()}#{view}")
        self.tab.call(SETTLE)

    def data(self) -> dict:
        """What the page carries."""
        return json.loads(re.search('id="report">([^<]*)', self.path.read_text())[1])

    def evaluate(self, expression: str) -> object:
        return self.tab.call(f"() => ({expression})")

    def texts(self, selector: str) -> list[str]:
        each = "(it) => [...document.querySelectorAll(it)].map((it) => it.innerText)"
        return self.tab.call(each, selector)

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def rows(self, selector: str) -> list[dict[str, str]]:
        return self.tab.call(ROWS, selector)

    def facts(self) -> dict[str, str]:
        """Of the selection, with its heading as `What`."""
        return {"What": self.text("#selection h3").strip(), **self.tab.call(FACTS)}

    def pixels(self, x: int, y: int, width: int, height: int) -> list[int]:
        """Of the canvas, row by row. The top byte of each is its opacity."""
        return self.tab.call(PIXELS, x, y, width, height)

    def colours(self, x: int, y: int, width: int, height: int) -> set[int]:
        return set(self.pixels(x, y, width, height))

    def click(
        self, selector: str, text: str = "", at: tuple | None = None, pull: int = 0
    ) -> None:
        """In the middle, or `at` a share of its width and so many pixels down."""
        box = self.tab.call(AIM, selector, text)
        assert box, f"{self.path.name} has no {selector} with {text!r}"
        self.tab.call(SETTLE)
        share, down = at or (0.5, box[3] / 2)
        x, y = round(box[0] + share * box[2]), round(box[1] + down)
        self.tab.drag(x, y, x + pull)
        self.tab.call(SETTLE)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.tab.press(key)
        self.tab.call(SETTLE)

    def view(self) -> str:
        """The address follows the view after a moment."""
        self.evaluate("new Promise((done) => setTimeout(done, 250))")
        return self.evaluate("location.hash.slice(1)")

    def back(self) -> None:
        self.evaluate("""new Promise((done) => {
          addEventListener("popstate", () => done(), { once: true });
          history.back();
        })""")
        self.tab.call(SETTLE)

    def focus(self) -> str:
        """The id or else the tag of what has the focus, which must be in sight."""
        top, name = self.evaluate("""((it) => [it.getBoundingClientRect().top,
          it.id || it.localName])(document.activeElement)""")
        assert 40 <= top < self.evaluate("innerHeight"), (name, top)
        return name
