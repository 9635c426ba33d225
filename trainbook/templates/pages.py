"""A standalone project's docs: the pages that its recipe needs, less what they say about anything that it lacks."""

import os
import re
from pathlib import Path

from .copy import Files, files_in

LINK = re.compile(r"\[([^\]]+)\]\(([^)#]*)[^)]*\)")
BLOCK = re.compile(r"(?ms)^```.*?^```\n|^[#|][^\n]*\n|^[^\n]+\n(?:(?!- |\d+\. |```|[#|])[^\n]+\n)*")
ASIDE = re.compile(r"(?<!\])\s\([^()]*\)|;\s[^.;|]*(?=\.\s)")  # in brackets, or the end of a sentence
SENTENCE = re.compile(r"(?s).+?(?:\.\s+|\Z)")
POINTER = re.compile(rf"\s?See\s+(?:the\s+)?{LINK.pattern}\.")  # a sentence that is only a link

OWN_PAGES = {"docs/install.md", "docs/results.md"}  # these, and the sections below, are about trainbook itself
OWN_SECTIONS = ("What has been run on a card", "Testing without a card")
# Each of these sections is kept if the recipe's README has those words.
OPTIONAL_SECTIONS = {"Public sets": "public set", "RecordIO": "`.rec`", "Several targets": "nrmse"}


def project_pages(readme: Path, text: str, original: str, others: list[str], dropped: list[str]) -> Files:
    """`text` is the recipe's README. `others` are the recipes that stay behind, and `dropped` the commands."""
    name = readme.parent.name
    linked = set(re.findall(r"docs/[\w-]+\.md", text)) - OWN_PAGES
    wanted = {"docs/commands.md", "docs/run-folder.md", "docs/scores.md", *linked}
    if "export" not in dropped:
        wanted.add("docs/export.md")
    pages = {path: content.decode() for path, content in files_in(*sorted(wanted)).items()} | {readme: text}
    absent = [*others, *(f"make {each}" for each in dropped), *([] if "MXNet" in text else ["MXNet"])]
    foreign = re.compile("|".join(rf"\b{each}\b" for each in absent))
    sections = [*OWN_SECTIONS, *(title for title, words in OPTIONAL_SECTIONS.items() if words not in text)]
    recipe = rf"\b(?:{'|'.join([original, *others])})\b"

    def own_part(match: re.Match[str]) -> str:
        # "a, b and c" becomes the copy's name if the original is among them.
        block = re.sub(
            rf"{recipe}(?:(?:,|\sand|\sor)\s{recipe})*", lambda m: name if original in m[0] else m[0], match[0]
        )
        if block.startswith("```sh"):  # a command is the same for every recipe
            return re.sub(recipe, name, block)
        if block.startswith("```"):
            return "" if foreign.search(block) else block
        block = ASIDE.sub(lambda aside: "" if foreign.search(aside[0]) else aside[0], block)
        if not foreign.search(block):
            return block
        if block.startswith("|"):
            cells = block.strip()[1:-1].split("|")
            if any(foreign.search(SENTENCE.findall(cell + " ")[0]) for cell in cells):
                return ""
            return f"|{'|'.join(f'{without_sentences(cell, foreign).rstrip()} ' for cell in cells)}|\n"
        bullet = "- " if block.startswith("- ") else ""
        rest = without_sentences(block.removeprefix(bullet), foreign).rstrip()
        return f"{bullet}{rest}\n" if rest else ""

    def adapted(page: Path) -> bytes:
        def is_live(link: re.Match[str]) -> bool:
            return not link[2] or "://" in link[2] or Path(os.path.normpath(page.parent / link[2])) in pages

        text = re.sub(rf"(?ms)^## (?:{'|'.join(sections)})\n.*?(?=^## |\Z)", "", pages[page])
        text = POINTER.sub(lambda link: link[0] if is_live(link) else "", text)
        text = LINK.sub(lambda link: link[0] if is_live(link) else link[1], text)
        text = BLOCK.sub(own_part, text)
        text = re.sub(r"(?m)^\|.*\n\|[-|]+\n(?!\|)", "", text)  # a table with no rows left
        text = re.sub(r"(?<![/$])\btrainbook\b(?!'s| \d)|(?<=/)trainbook\b", name, text)
        return re.sub(r"\n{3,}(?!def |class )", "\n\n", text).encode()

    return {page: adapted(page) for page in pages}


def without_sentences(text: str, pattern: re.Pattern[str]) -> str:
    return "".join(sentence for sentence in SENTENCE.findall(text) if not pattern.search(sentence))
