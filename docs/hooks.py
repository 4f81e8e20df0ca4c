"""Brings into the site what the pages link to outside `docs`. The links are written for a clone."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")


def _place(path: Path) -> str:
    """In the site. A source file gets a suffix that makes a browser show it."""
    name = path.relative_to(ROOT).as_posix()
    if name.startswith("docs/"):
        return name.removeprefix("docs/")
    return _PAGES.get(name, f"source/{name}.txt")


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = [*(ROOT / name for name in _PAGES), *ROOT.glob("docs/*.md")]
    linked = [page.parent / link for page in pages for link in _LINK.findall(page.read_text())]
    for path in {path.resolve() for path in pages + linked if path.is_file()}:
        if not files.get_file_from_path(_place(path)):
            files.append(File.generated(config, _place(path), abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    folder, here = Path(str(page.file.abs_src_path)).parent, Path(page.file.src_uri).parent
    return _LINK.sub(
        lambda link: os.path.relpath(_place((folder / link[0]).resolve()), here), markdown
    )
