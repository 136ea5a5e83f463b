"""Every explorer in a live JupyterLab: from moving a control to the new picture on the page.

Each setting counts once, when it is first drawn; a second visit finds it remembered.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median

from playwright.sync_api import Locator

from tests.book import browser
from tests.book.contents import NOTEBOOKS

from .timing import Row, in_units

# Timed by the page's own clock, until the frame that shows the decoded picture is painted.
WATCH = """explorer => {
  window.redrawn = new Promise((resolve, reject) => {
    let start, shown = explorer.querySelector("img").src;
    for (const kind of ["keydown", "input"])
      addEventListener(kind, event => start ??= event.timeStamp, {capture: true, once: true});
    setTimeout(() => reject("the picture did not change"), 30000);
    new MutationObserver(async (_, observer) => {
      const image = explorer.querySelector("img");
      if (image.src === shown) return;
      observer.disconnect();
      await image.decode();
      requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - start) / 1000)));
    }).observe(explorer, {subtree: true, childList: true, attributes: true});
  });
}"""
PLACE = """control => control.options ? [control.selectedIndex, control.length] :
  [Number(control.ariaValueNow), Number(control.ariaValueMax) + 1]"""


def redraw_times(explorer: Locator) -> list[float]:
    """Reach every setting in single steps, always making for the nearest that is left."""
    explorer.scroll_into_view_if_needed()
    controls = explorer.locator("[role=slider], select").all()
    here, sizes = map(list, zip(*(control.evaluate(PLACE) for control in controls), strict=True))
    left, times = set(product(*map(range, sizes))) - {tuple(here)}, []
    while left:
        goal = min(left, key=lambda to: sum(abs(a - b) for a, b in zip(to, here, strict=True)))
        i = next(i for i in range(len(here)) if here[i] != goal[i])
        forward = goal[i] > here[i]
        here[i] += 1 if forward else -1
        explorer.evaluate(WATCH)
        if controls[i].get_attribute("role") == "slider":
            controls[i].press("ArrowRight" if forward else "ArrowLeft")
        else:
            controls[i].select_option(index=here[i])
        seconds = explorer.page.evaluate("redrawn")
        if tuple(here) in left:
            left.remove(tuple(here))
            times.append(seconds)
    return times


def rows() -> Iterator[Row]:
    if not browser.CHROMIUM:
        print("The sliders are not timed: chromium is not on PATH.", file=sys.stderr)
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        browser.jupyterlab(Path(folder)) as url,
        browser.chromium() as visit,
    ):
        for page in NOTEBOOKS:
            with visit(url(page)) as seen:
                browser.wait_for_kernel(seen.tab)
                for explorer in browser.run_all_cells(seen.tab):
                    times = redraw_times(explorer)
                    labels = explorer.locator("label:visible").all_inner_texts()
                    shape = f"{Path(page).name}: {', '.join(labels)}"
                    note = f"the worst of {len(times)} redraws; median {in_units(median(times))}"
                    yield Row("explore", shape, max(times), note=note)
