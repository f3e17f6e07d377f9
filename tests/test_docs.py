"""Every example in the manual runs, unless a comment before it says why it cannot."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import spinplan as sp
from spinplan.cli import main

ROOT = Path(__file__).parent.parent
#: These only bring the README and the changelog into the site.
INCLUDING = ("index.md", "changelog.md")
PAGES = [ROOT / "README.md", *sorted(page for page in (ROOT / "docs").glob("*.md") if page.name not in INCLUDING)]
BLOCK = re.compile(r"(?:<!-- (not run|file): ([^\n]*) -->\n)?```(sh|python|text)\n(.*?)```", re.DOTALL)


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for mark, name, language, text in BLOCK.findall(page.read_text()):
        if mark == "file":
            Path(name).write_text(text)
        elif not mark and language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif not mark and language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, main(arguments)) == ("spinplan", 0), line


@pytest.mark.long
def test_the_site_builds_with_every_page_and_public_name_and_loads_nothing_from_outside(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", ROOT / "docs", tmp_path], check=True
    )
    built = {page.stem: page.read_text(encoding="utf-8") for page in tmp_path.glob("*.html")}
    assert [page.name for page in PAGES[1:] if f'href="{page.stem}.html"' not in built["index"]] == []
    names = [name for name in sp.__all__ if callable(getattr(sp, name))]
    assert [name for name in names if f'id="spinplan.{name}"' not in built["reference"]] == []
    assert re.findall(r'<(?:script|link|img)[^>]*"(?:https?:)?//[^>]*>', "".join(built.values())) == []


def test_the_example_model_is_15_lines_or_fewer():
    (source,) = (
        text for mark, _, _, text in BLOCK.findall((ROOT / "docs/adding-a-model.md").read_text()) if mark == "file"
    )
    assert len(source.splitlines()) <= 15


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
