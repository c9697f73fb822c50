"""use_page.py PROGRAM.html COUNTERS.html RANKS.html LARGE.html SLICE.html: uses each as a reader would."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from browser import chromium
from playwright.sync_api import Browser, Page, expect

expect.set_options(timeout=60_000)
COLOURS = """() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Set(new Uint32Array(data.buffer)).size;
}"""


@contextmanager
def opened(browser: Browser, path: str, **options: object) -> Iterator[Page]:
    """Fails on any error, dialog or request for another file."""
    page = browser.new_page(**options)
    page.set_default_timeout(60_000)
    address, problems = Path(path).resolve().as_uri(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("console", lambda line: problems.append(line.text))
    page.on("request", lambda it: it.url == address or problems.append(it.url))
    page.goto(address)
    assert not problems, problems
    yield page
    text = page.inner_text("body")
    assert not problems, problems
    assert not any(word in text for word in ["NaN", "undefined", "null", "false"]), text
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(COLOURS) > 5, "the timeline is blank"
    page.close()


def use_timeline(page: Page) -> None:
    shown, canvas = page.locator("#shown"), page.locator("canvas")
    whole = shown.inner_text()
    page.get_by_label("Zoom in").click()
    expect(shown).not_to_have_text(whole)
    canvas.hover(position={"x": 600, "y": 10})
    zoomed, box = shown.inner_text(), canvas.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 10)
    page.mouse.up()
    expect(shown).not_to_have_text(zoomed)
    page.get_by_text("Reset").click()
    expect(shown).to_have_text(whole)

    # The finding's call then fills the middle of the view, in the second row.
    failure = page.locator(".finding", has_text="failed-call")
    failure.get_by_text("Show on the timeline").click()
    expect(shown).not_to_have_text(whole)
    canvas.hover(position={"x": box["width"] / 2 + 95, "y": 26 + 48 + 12})
    expect(page.locator(".tip")).to_contain_text("clBuildProgram")


def use_kernels(page: Page) -> None:
    kernels = page.locator("#kernels")
    names = kernels.locator("tr.opens .name")
    for order in [["tick", "tock"], ["tock", "tick"]]:
        kernels.get_by_role("button", name="Launches").click()
        expect(names).to_have_text(order)
    kernels.get_by_label("Search").fill("TIC")
    expect(names).to_have_text(["tick"])
    names.click()
    expect(kernels.locator(".detail")).to_contain_text("opencl_common.h:")
    expect(kernels.locator(".detail .chart rect")).to_have_count(32)


def brightness(page: Page) -> int:
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return int(colour.removeprefix("rgb(").split(",")[0])


def main() -> None:
    program, counters, ranks, large, sampled = sys.argv[1:]
    with chromium() as browser:
        with opened(browser, program) as page:
            expect(page.locator("#where-the-time-went")).to_contain_text("building")
            expect(page.locator("#findings")).to_contain_text("CL_INVALID_PROGRAM")
            expect(page.locator("#memory")).to_contain_text("1.00 MiB at the peak")
            expect(page.locator("#ranges")).to_contain_text("</script><img src=x")
            expect(page.locator("img")).to_have_count(0)
            assert brightness(page) > 200
            use_timeline(page)
            use_kernels(page)
        narrow = {"viewport": {"width": 380, "height": 700}, "color_scheme": "dark"}
        with opened(browser, counters, **narrow) as page:
            expect(page.locator("header")).to_contain_text("Simulated GPU")
            expect(page.locator("#roofline circle")).to_have_count(1)
            expect(page.locator("#roofline .roof")).to_have_count(1)
            assert brightness(page) < 50
        with opened(browser, ranks) as page:
            expect(page.locator("#ranks tbody .stack")).to_have_count(2)
        with opened(browser, large) as page:
            summarized = "Summarized: of 120,000 records"
            expect(page.locator("#timeline")).to_contain_text(summarized)
            expect(page.locator("#kernels")).to_contain_text("15 of 50")
        with opened(browser, sampled) as page:
            launches = page.locator("#kernels").get_by_text("~100", exact=True)
            expect(launches).to_have_count(2)


if __name__ == "__main__":
    main()
