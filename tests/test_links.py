"""Every link between the pages leads to a file that exists, and to a heading that it has."""

import re

from trainbook.common.paths import ROOT


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(project):
    pages = [*project.glob("*.md"), *project.glob("docs/*.md"), *project.glob("recipes/*/README.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert links
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.relative_to(project)}: {link}")
    return broken


def test_no_link_is_broken():
    assert broken_links(ROOT) == []
