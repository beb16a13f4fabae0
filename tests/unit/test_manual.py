"""The manual's links lead somewhere, and the README lists every page."""

import re

import pytest

from dev import PROJECT

README = PROJECT / "README.md"
MANUAL = sorted((PROJECT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def links(page):
    """Yields the file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Returns the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, PROJECT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {file for file, _ in links(README)} == set()
