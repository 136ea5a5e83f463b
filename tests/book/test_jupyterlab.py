"""A chapter run in a real JupyterLab, on loopback."""

from playwright.sync_api import expect

from tests.book.browser import PATIENCE, jupyterlab, run_all_cells, wait_for_kernel


def test_chapter_runs_and_its_slider_is_live(visit, tmp_path):
    with jupyterlab(tmp_path) as url, visit(url("chapters/03_gaussian_priors")) as seen:
        tab = seen.tab
        wait_for_kernel(tab)
        expect(tab.locator(".jp-RenderedMarkdown mjx-container").first).to_be_visible()
        expect(tab.locator("mjx-merror")).to_have_count(0)
        after_solution = tab.locator(".jp-Cell:has(h4) + .jp-Cell")
        expect(after_solution.first).to_be_hidden()

        explorer = run_all_cells(tab)[0]
        image = explorer.locator("img")
        before = image.get_attribute("src")
        explorer.get_by_role("slider").first.press("ArrowRight")
        expect(image).not_to_have_attribute("src", before, timeout=PATIENCE * 1000)
        expect(tab.locator("[data-mime-type$='stderr']")).to_have_count(0)
        assert seen.outside_requests == []
