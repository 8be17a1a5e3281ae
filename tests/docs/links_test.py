"""Every link, anchor, path and macro that the manual names exists, and no C++ block escapes the compiler."""

import re
import unittest
from pathlib import Path

import pages
from pages import PAGES, ROOT

FOLDERS = (".ci", ".github", "bench", "docs", "examples", "include", "packaging", "tests")
HEADERS = ROOT / "include/dyn"
OTHER_LANGUAGES = {"sh", "text", "cmake", "meson", "ini", "python", "json", "yaml"}


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def named_paths(text: str) -> dict[str, list[Path]]:
    """Each word that is a path from the root, from include/ or from include/dyn/, with its files."""
    starts = {"dyn": HEADERS.parent} | dict.fromkeys(FOLDERS, ROOT)
    starts |= {folder.name: HEADERS for folder in HEADERS.iterdir() if folder.is_dir()}
    found = {}
    for word in re.findall(r"(?<![\w/.~$-])[\w.]+/[\w./*-]*(?:<\w+>[\w./*-]*)?", text):
        if start := starts.get(word.partition("/")[0]):
            pattern = re.sub(r"<\w+>|[A-Z]{3,}", "*", word).rstrip("./")  # AREA stands for any
            found[word] = list(start.glob(pattern))
    return found


class Manual(unittest.TestCase):
    maxDiff = None

    def test_links_lead_somewhere(self) -> None:
        broken = []
        for page in PAGES:
            text = re.sub(r"`[^`]+`", "", pages.prose(page))
            for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
                target = page.parent / (path or page.name)
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {path}#{anchor}")
        self.assertEqual(broken, [])

    def test_the_readme_lists_every_page(self) -> None:
        table = " ".join(row.get("Page", "") for row in pages.table_rows(PAGES[0]))
        self.assertEqual([page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table], [])

    def test_paths_exist(self) -> None:
        gone = []
        for page in PAGES:
            blocks = [match[0] for match in pages.FENCED.finditer(page.read_text(encoding="utf-8"))]
            code = " ".join(pages.code_spans(pages.prose(page)) + blocks)
            gone += [f"{page.name}: {word}" for word, files in named_paths(code).items() if not files]
        self.assertEqual(gone, [])

    def test_macros_and_variables_exist(self) -> None:
        files = [file for folder in FOLDERS if folder != "docs" for file in (ROOT / folder).rglob("*")]
        words = re.compile(rb"(?<![A-CE-Z_])DYN_[A-Z_]+")
        known = {
            word
            for file in [*files, *ROOT.glob("*.txt")]
            if file.is_file()
            for word in words.findall(file.read_bytes())
        }
        self.assertEqual({word for page in PAGES for word in words.findall(page.read_bytes())} - known, set())

    def test_the_deep_dive_names_what_its_files_hold(self) -> None:
        """It writes names and then their file, as in: `one`, `another` (`folder/file.hpp`)."""
        text = pages.prose(ROOT / "docs/deep-dive.md") + pages.prose(ROOT / "docs/extending.md")
        groups = re.findall(r"((?:`[\w:]+`,? )+)\(`([\w/.]+)`\)", text)
        self.assertTrue(groups)
        for names, file in groups:
            words = set(re.findall(r"\w+", (HEADERS / file).read_text(encoding="utf-8")))
            self.assertEqual(set(re.findall(r"\w+", names)) - words, set(), f"not in {file}")

    def test_cpp_blocks_are_marked_for_the_compiler(self) -> None:
        for page in PAGES:
            languages = {name.strip() for name in pages.FENCED.findall(page.read_text(encoding="utf-8"))}
            self.assertLessEqual(languages, OTHER_LANGUAGES | {"cpp"}, page.name)

    def test_rows_fit_their_tables(self) -> None:
        for page in PAGES:
            list(pages.table_rows(page))  # which asserts that each row has as many cells as its heading


if __name__ == "__main__":
    unittest.main()
