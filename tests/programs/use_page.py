"""use_page.py BROWSER AXE.js: uses the pages in this directory, and holds each to its JSON."""

import re
import sys
from pathlib import Path

from browser import ChromiumTab, Tab, chromium, firefox
from page_reader import Reader, assert_figure, figure

CANVAS = ".lanes canvas"
# Heights on the canvas, where the window is wide.
DEVICE_ROW, FIRST_QUEUE = 48, 84
# Positions in a device's periods.
BUSY, SAMPLED, PAUSED, UNFINISHED = 0, 1, 2, 5


def amounts(device: dict) -> list[int]:
    sums = [0] * 16
    for period in device["periods"][1:]:
        for kind, ns in zip(period[2::2], period[3::2], strict=True):
            sums[kind] += ns
    return sums


def check_figures(page: Reader) -> None:
    report, text = page.report, page.text("body")
    assert not re.search(r"\b(NaN|undefined|null|false|Infinity)\b", text), text
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(page.colours(0, 0, 300, 100)) > 5, "the timeline is blank"

    time = report["time"]
    assert_figure(page.texts(".tile b")[0], "", time["wall_ns"])
    parts = page.texts(".part:not(.under) .soft")
    shown = sum(figure(it)[1] for it in parts if it != "–")
    assert abs(shown - time["wall_ns"]) < 0.01 * time["wall_ns"], parts
    assert not time["estimated"] or all(it.startswith("~") for it in parts), parts

    kernels = {it.get("label", it["name"]): it for it in report["kernels"]}
    for row in page.rows("#kernels"):
        kernel = kernels[row["Kernel"]]
        launches = kernel.get("estimated_calls", kernel["calls"])
        assert_figure(row["Launches"], "~" * ("estimated_calls" in kernel), launches)
        if "estimated_total_ns" in kernel:
            assert_figure(row["Total"], "~", kernel["estimated_total_ns"])
            assert ("±" in row["Total"]) == (kernel.get("estimated_error_ns", 0) > 0)
        else:
            is_partial = kernel["timed_calls"] < kernel["calls"]
            assert_figure(row["Total"], "≥" * is_partial, kernel["total_ns"])
        assert (row["p50"] == "–") == (kernel["p50_ns"] is None), row

    assert page.texts(".finding .tag") == [it["code"] for it in report["findings"]]
    for shown, it in zip(page.texts(".gain b"), report["findings"], strict=True):
        if shown != "Fault":
            assert_figure(shown, "≤" if it["is_upper_bound"] else "~", it["gain_ns"])
    for rule in report["rules_skipped"]:
        assert rule["code"] in page.text("#findings")

    for device in page.data()["timeline"]["devices"]:
        sums = amounts(device)
        assert sum(sums) == time["wall_ns"]
        if not time["estimated"]:
            assert sums[BUSY] == report["devices"][device["id"]]["busy_ns"]


def follow_findings(page: Reader) -> None:
    """Each leads to a selection on the timeline, and back."""
    for at, finding in enumerate(page.report["findings"]):
        page.click(f"#finding-{at} a", "Show on the timeline")
        assert page.focus() == "canvas" and page.facts()["What"], finding
        page.click("#subject a", "Back to it")
        assert page.focus() == f"finding-{at}"
        page.back()
        page.back()
        assert page.focus() == "a" and not page.facts()["What"]


def use_selection(page: Reader) -> None:
    page.click("#kernels tbody button", "spin")
    page.click("#kernels a", "Show on the timeline")
    facts = page.facts()
    assert facts["What"].startswith("spin") and "critical path" in facts["When"], facts
    assert facts["Sizes"] == "grid 1, group 1" and "Thread" in facts["Call"], facts
    assert "called from full (page.c:" in facts["Line"], facts
    assert facts["Awaited by"].startswith("tock"), facts
    # The arrow from its call crosses the rows between them.
    between = (192, FIRST_QUEUE + 50, 900, 100)
    with_arrow = page.pixels(*between)
    page.press("Escape")
    assert page.facts() == {"What": ""}
    pairs = zip(with_arrow, page.pixels(*between), strict=True)
    changed = [(old, new) for old, new in pairs if old != new]
    # Escape takes away a thin line, and draws nothing.
    assert 0 < len(changed) < len(with_arrow) / 50, len(changed)
    assert all(new >> 24 <= old >> 24 for old, new in changed), changed
    page.click(CANVAS, at=(0.6, FIRST_QUEUE))
    assert page.facts() == facts

    page.click("#selection a", "tock")
    assert page.facts()["Waited for"].startswith("spin")
    page.click("#selection a", "clFinish")
    assert page.facts()["Waited for"].startswith("tock")
    page.back()
    page.click("#selection a", "Its kernel")
    assert page.focus().startswith("kernels-") and "tock" in page.text(".detail code")

    page.open("at=timeline&subject=name.innermost")
    assert page.facts()["What"].startswith("innermost")
    for _ in range(13):
        page.press("ArrowUp")
        assert page.facts()["What"].startswith("outer")


def use_view(page: Reader) -> None:
    page.open("at=timeline")
    whole = page.text("#shown")
    page.press("W")
    zoomed = page.text("#shown")
    page.click(CANVAS, at=(0.6, 10), pull=-100)
    assert len({whole, zoomed, page.text("#shown")}) == 3
    page.press("ArrowRight", "ArrowDown", "c")
    before = page.text("#shown"), page.facts()
    assert before[1]["Where"].startswith("Queue")
    page.open(page.view())
    assert (page.text("#shown"), page.facts()) == before
    assert page.text("#timeline [aria-pressed=true]") == "Critical path"
    page.click("#timeline button", "Reset")
    assert page.text("#shown") == whole
    page.back()
    assert (page.text("#shown"), page.facts()) == before


def use_flame(page: Reader) -> None:
    """The longest gap is a sleep, and the graph follows the selection to it."""
    page.open("idle=1")
    idle_ns = sum(it["idle_ns"] for it in page.report["host_stacks"])
    assert_figure(page.text("#sampled"), "~", idle_ns)
    assert "short_nap" in page.text(".flame button")
    [at] = [at for at, it in enumerate(page.texts(".finding")) if "long_nap" in it]
    page.click(f"#finding-{at} a", "Show on the timeline")
    assert "own code" in page.facts()["What"] and "tick" in page.facts()["Ended by"]
    page.click("#selection a", "What the host did")
    page.click(".flame button", "long_nap")
    # It has under 86% of the whole run. The last sample of the other nap may reach into the gap.
    shown = re.search(r"long_nap .*, ~([\d.]+)% · .*% sleeping", page.text("#frame"))
    assert shown and float(shown[1]) > 90, page.text("#frame")
    page.press("ArrowUp")
    assert page.text("#frame").startswith("full (page.c:")


def use_tables(page: Reader) -> None:
    page.open("")
    assert "innermost" in [row["Range"] for row in page.rows("#ranges")]
    assert "by each column" in page.text("#ranges")
    page.click("#ranges button", "Show more")
    assert page.focus().startswith("ranges-")
    page.click("#kernels tbody button", "tick")
    assert re.search(r"\b5 launches with other or unknown sizes", page.text(".detail"))
    for first in ["tick", "spin"]:
        page.click("#kernels th button", "Launches")
        assert page.rows("#kernels")[0]["Kernel"] == first and page.texts(".detail")
    page.click("#kernels input")
    page.press("T", "I")
    assert [row["Kernel"] for row in page.rows("#kernels")] == ["tick"]
    columns = page.texts("#kernels > div > .scroll > table > thead button")
    page.press(*["Tab"] * (len(columns) + 1), " ")
    assert not page.texts(".detail")


def use_unknown_time(tab: Tab) -> None:
    """It is hatched, and is no idle time."""
    for name, kind, what in [
        ("crashed", UNFINISHED, "did not finish"),
        ("sampled", SAMPLED, "only counted"),
        ("paused", PAUSED, "paused"),
    ]:
        page = Reader(tab, name)
        check_figures(page)
        periods = page.data()["timeline"]["devices"][0]["periods"][1:]
        own = [(it[0], at) for at, it in enumerate(periods) if it[2::2] == [kind]]
        page.open(f"at=timeline&select=d0.{max(own)[1]}")
        page.press("Enter")
        assert what in page.facts()["What"], page.facts()
        assert len(page.colours(820, DEVICE_ROW - 14, 6, 1)) == 2, name


def use_ranks(tab: Tab) -> None:
    page = Reader(tab, "job")
    check_figures(page)
    late = int(page.report["findings"][0]["subject"].removeprefix("rank "))
    assert f"least like the median is rank {late}." in page.text("#ranks")
    for row in page.rows("#ranks"):
        rank = page.report["ranks"][int(row["Rank"])]
        assert_figure(row["Kernels"], "", rank["kernel_ns"])
    rows = {int(row["Rank"]): row for row in page.rows("#ranks")}
    assert rows[late]["Most above the mean rank"].endswith("in kernel_7")
    page.click("#kernels th button", "Imbalance")
    first = page.rows("#kernels")[0]
    assert first["Kernel"] == "kernel_7" and f"rank {late}" in first["Imbalance"]
    page.click("#ranks a", "Show it on the timeline")
    facts = page.facts()
    assert facts["What"].startswith("kernel_7") and f"rank {late} " in facts["Where"]
    page.click("#selection a", f"Rank {late}")
    assert page.focus() == f"ranks-{late}"
    page.click(".heat", at=(0.5, 22))
    assert "heat=0" in page.view() and page.text("#ranks").count("Rank 0.") == 1
    page.open("")
    follow_findings(page)


def use_diff(tab: Tab) -> None:
    page = Reader(tab, "diff")
    for row, it in zip(page.rows("#kernels"), page.report["kernels"], strict=True):
        assert row["Kernel"] == it["label"]
        verdict = it["verdict"].replace("_", " ").replace("resized", "other grid")
        assert row["Verdict"].startswith(verdict), row
        if it["time"]:
            assert_figure(row["New"], "", it["time"]["new"])
    assert len(page.texts(".sides .stack")) == 2
    page.click(CANVAS, at=(0.2, DEVICE_ROW))
    assert page.facts()["Where"].startswith("Old run")


def use_everything(tab: Tab) -> None:
    page = Reader(tab, "full")
    for use in [check_figures, follow_findings, use_selection, use_view]:
        use(page)
    use_flame(page)
    use_tables(page)
    use_unknown_time(tab)
    use_ranks(tab)
    use_diff(tab)

    page = Reader(tab, "formats")
    assert "</script><img src=x" in page.text("#ranges") and not page.texts("img")
    page.click("#calls a[href*=failure]", "clBuildProgram")
    assert "CL_INVALID_PROGRAM" in page.facts()["Note"]


def use_others(tab: Tab) -> None:
    page = Reader(tab, "overwritten", "at=timeline&select=d0.0")
    check_figures(page)
    assert "overwritten" in page.facts()["What"]
    page = Reader(tab, "large")
    check_figures(page)
    assert "Summarized: of 120,120 records" in page.text("#timeline")
    check_figures(Reader(tab, "slice"))
    page = Reader(tab, "crashed", "subject=name.clFinish")
    assert page.facts()["Note"] == "never returned"
    follow_findings(Reader(tab, "sampled"))


def check_accessibility(tab: ChromiumTab, axe: str) -> None:
    tab.page.evaluate(axe)
    found = tab.call("async () => (await axe.run()).violations")
    faults = [(it["id"], [node["html"] for node in it["nodes"][:3]]) for it in found]
    assert not faults, faults


def use_phone(tab: ChromiumTab, axe: str) -> None:
    page = Reader(tab, "roofline", "kernels.open=0")
    check_figures(page)
    assert page.evaluate("getComputedStyle(document.body).color").startswith("rgb(2")
    assert len(page.texts("#roofline circle")) == len(page.report["kernels"])
    assert "Peak bandwidth of memory" in page.text(".detail")
    assert "mostly waits" in page.text("#roofline")
    check_accessibility(tab, axe)
    page = Reader(tab, "full", "at=timeline&subject=kernel.0&select=none")
    page.click(CANVAS, at=(0.5, 112))
    assert page.facts()["What"].startswith("spin")
    page.click("#kernels th button", "p99")
    assert page.text("#kernels [aria-sort]") == "p99"


def main() -> None:
    browser_name, axe_path = sys.argv[1:]
    if browser_name == "firefox":
        with firefox() as tab:
            use_everything(tab)
        return
    axe = Path(axe_path).read_text()
    with chromium() as browser:
        tab = ChromiumTab(browser)
        use_everything(tab)
        use_others(tab)
        opened = "subject=finding.0&kernels.open=0&copies.open=0&ranks.open=0"
        for name in ["full", "job", "diff"]:
            Reader(tab, name, opened)
            check_accessibility(tab, axe)
        use_phone(ChromiumTab(browser, phone=True), axe)


if __name__ == "__main__":
    main()
