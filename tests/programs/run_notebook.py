"""run_notebook.py NOTEBOOK: runs it in Jupyter's kernel, prints each cell's result, and then the
text that a browser shows for the last one."""

import shutil
import sys

import nbclient
import nbformat
from playwright.sync_api import sync_playwright

notebook = nbclient.execute(nbformat.read(sys.argv[1], as_version=4))
outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
results = [output["data"] for output in outputs if "data" in output]
for result in results:
    print(" ".join(result["text/plain"].split()))

with sync_playwright() as playwright:
    quiet = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=quiet
    )
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content(results[-1]["text/html"])
    frame = page.frame_locator("iframe")
    frame.locator("canvas").first.wait_for()
    print(frame.locator("body").inner_text())
    assert not errors, errors
