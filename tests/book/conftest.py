from pathlib import Path

import pytest

from tests.book.browser import CHROMIUM, chromium
from tests.book.contents import ROOT


# Playwright holds the thread's event loop, which later tests need back.
@pytest.fixture(scope="module")
def visit():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with chromium() as open_url:
        yield open_url


@pytest.fixture(scope="session")
def site() -> Path:
    if not (ROOT / "_build/html/index.html").exists():
        pytest.skip("the book is not built: run `make book` first")
    return ROOT / "_build/html"
