"""The committed notebooks keep the conventions that nbval and the book rely on."""

import itertools
import re
import subprocess
import symtable
import sys

import nbformat
import pytest

from tests.book.contents import CHAPTERS, NOTEBOOKS, ROOT


def read(page):
    return nbformat.read(ROOT / f"{page}.ipynb", as_version=4)


def code_cells(page):
    return [cell for cell in read(page).cells if cell.cell_type == "code"]


def prose(page):
    return "\n\n".join(c.source for c in read(page).cells if c.cell_type == "markdown")


def pictures(cell, kinds=("<Figure", "<Explorer")):
    texts = [o.get("data", {}).get("text/plain", "") for o in cell.get("outputs", ())]
    return [text for text in texts if text.startswith(kinds)]


def test_every_notebook_is_in_the_book():
    found = [f"chapters/{path.stem}" for path in (ROOT / "chapters").glob("*.ipynb")]
    assert sorted(found) == NOTEBOOKS


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_nbval_compares_every_cell(page):
    # nbval passes, without a word, any cell that has no execution count.
    cells = code_cells(page)
    assert [c.execution_count for c in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        tags = " ".join(cell.metadata.get("tags", ()))
        assert not re.search("nbval|raises-exception|skip-exec", tags + cell.source, re.I)


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_only_text_is_stored(page):
    assert "widgets" not in read(page).metadata
    for cell in code_cells(page):
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr", output.text
            assert all(kind.startswith("text/") for kind in output.get("data", {}))


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_prose_is_plain_markdown(page):
    only_for_sphinx = r"^(?:```|:::)+\{.*|\{[\w:]+\}`|^\(\S+\)=$|\\(?:newcommand|label|eqref)"
    assert not re.findall(only_for_sphinx, prose(page), re.M)


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_figures_have_a_caption_and_alt_text(page):
    for cell, following in itertools.pairwise([*read(page).cells, {"source": ""}]):
        if not pictures(cell):
            continue
        assert len(pictures(cell)) == 1, cell.source
        assert following["source"].startswith("**Figure "), cell.source
        if pictures(cell, "<Explorer"):
            assert "alt=" in cell.source, cell.source
        else:
            assert cell.metadata.mystnb.image.alt, cell.source


def globals_read(scope, functions):
    """The global names that a function reads, itself or through the notebook's other functions."""
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    inner = [*scope.get_children(), *(functions[name] for name in names if name in functions)]
    others = {name: function for name, function in functions.items() if name not in names}
    return names.union(*(globals_read(each, others) for each in inner))


@pytest.mark.parametrize("page", NOTEBOOKS)
def test_later_cells_leave_an_explorers_variables_alone(page):
    # A live slider draws after the whole notebook has run, whereas the book draws at once.
    functions, needed = {}, set()
    for cell in code_cells(page):
        table = symtable.symtable(cell.source, page, "exec")
        assigned = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}
        assert not assigned & needed, cell.source
        functions |= {child.get_name(): child for child in table.get_children()}
        for draw in re.findall(r"explore\(\s*(\w+)", cell.source):
            needed |= globals_read(functions[draw], functions)


@pytest.mark.parametrize("page", CHAPTERS)
@pytest.mark.parametrize(
    ("definition", "mention"),
    [
        (r"\*\*Figure (\d+\.\d+)\.\*\*", r"Figure\s(\d+\.\d+)"),
        (r"\\tag\{(.*?)\}", r"[Ee]quations?\s\((\d+\.\d+)\)"),
        (r"### Exercise (\d+\.\d+)", r"Exercise\s(\d+\.\d+)"),
    ],
    ids=["figures", "equations", "exercises"],
)
def test_numbers_run_in_order_and_mentions_exist(page, definition, mention):
    chapter = CHAPTERS.index(page) + 1
    numbers = re.findall(definition, prose(page))
    assert numbers == [f"{chapter}.{n + 1}" for n in range(len(numbers))]
    assert set(re.findall(mention, prose(page))) <= set(numbers)


@pytest.mark.parametrize("page", CHAPTERS)
def test_chapter_has_its_parts(page):
    assert any(pictures(cell, "<Explorer") for cell in code_cells(page))
    assert any("assert" in cell.source for cell in code_cells(page))
    headings = re.findall(r"^#+ (Summary|Exercises?|Solution)\b", prose(page), re.M)
    exercises = max(3, headings.count("Exercise"))
    assert headings == ["Summary", "Exercises", *["Exercise", "Solution"] * exercises]


@pytest.mark.parametrize(
    ("source", "passes"),
    [("print(6 * 7)", True), ("print(6 * 8)", False), ("print(42); 1 / 0", False)],
    ids=["unchanged", "changed number", "failing cell"],
)
def test_nbval_notices_a_change_after_a_refresh(tmp_path, source, passes):
    def run(*arguments):
        command = [sys.executable, *arguments, path]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    path = tmp_path / "chapter.ipynb"
    cell = nbformat.v4.new_code_cell("print(6 * 7)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    run(ROOT / "tools/refresh.py").check_returncode()
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[0].source = source
    nbformat.write(notebook, path)
    report = run("-m", "pytest", "--nbval").stdout
    assert ("1 passed" if passes else "1 failed") in report
