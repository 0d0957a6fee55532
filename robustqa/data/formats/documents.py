"""The text of documents, and the documents of folders."""

import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robustqa.data.files.limits import read_bytes, require_size
from robustqa.data.files.text_files import TextFile
from robustqa.errors import InputError, missing_extra, reported_as

log = logging.getLogger(__name__)

_BLOCKS = "p div li tr pre blockquote section article dd dt title table h1 h2 h3 h4 h5 h6"
_OTHERS_NAMED = 20


@dataclass(frozen=True)
class Document:
    """A PDF has its `pages`. Any other file is one."""

    path: Path
    pages: list[str]

    @property
    def has_pages(self) -> bool:
        return self.path.suffix.lower() == ".pdf"


def files_in(path: Path) -> list[Path]:
    """At any depth, less the hidden ones and Word's lock files."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    found = (
        own for own in path.rglob("*") if not any(part.startswith((".", "~$")) for part in own.relative_to(path).parts)
    )
    return sorted(own for own in found if not own.is_dir()) if path.is_dir() else [path]


def read_documents(paths: Iterable[Path], encoding: str | None = None, source: str = "paths") -> Iterator[Document]:
    """A file that cannot be read is named in a warning, and skipped. If none can be, that is an error of `source`."""
    others, faults, found = [], [], False
    for path in paths:
        if path.suffix.lower() not in _READERS:
            others.append(str(path))
            continue
        read, packages = _READERS[path.suffix.lower()]
        if missing := missing_extra(*packages):
            raise InputError(f"{path}: {missing}")
        try:
            if not path.is_file():
                raise InputError(f"{path}: not a plain file")
            with reported_as(lambda cause, path=path: f"{path}: {cause}"):  # type: ignore[misc]
                pages = read(path, encoding)
            if not any(page.strip() for page in pages):
                raise InputError(f"{path}: it holds no text (a scan needs OCR first)")
            yield Document(path, pages)
            found = True
        except InputError as error:
            faults.append(str(error))
    if others:
        more = f" and {len(others) - _OTHERS_NAMED} more" * (len(others) > _OTHERS_NAMED)
        faults.append(f"{', '.join(others[:_OTHERS_NAMED])}{more}: not text, Markdown, HTML, PDF or docx")
    if not found:
        raise InputError("; ".join([f"{source}: there is no document that can be read", *faults[:1]]))
    for fault in faults:
        log.warning("Skipped %s", fault)


def _text(path: Path, encoding: str | None) -> list[str]:
    if "\0" in (text := TextFile.open(path, False, encoding).read()):
        raise ValueError("not a text file")
    return [text]


def _visible(markup: str | bytes, encoding: str | None = None) -> list[str]:
    from bs4 import BeautifulSoup

    soup = BeautifulSoup(markup, "html.parser", from_encoding=encoding)
    for names, edge in ((_BLOCKS, "\n\n"), ("br", "\n"), ("td th", " ")):
        for tag in soup.find_all(names.split()):
            tag.insert(0, edge)
            tag.append(edge if names == _BLOCKS else "")
    return [re.sub(r"\n\s*\n", "\n\n", soup.get_text()).strip()]


def _markdown(path: Path, encoding: str | None) -> list[str]:
    from markdown_it import MarkdownIt

    return _visible(MarkdownIt().enable("table").render(_text(path, encoding)[0]))


def _pdf(path: Path, _: str | None) -> list[str]:
    from pypdfium2 import PdfDocument

    with PdfDocument(read_bytes(path)) as pdf:
        # PDFium marks a hyphen at a line's end with U+FFFE.
        return [page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "") for page in pdf]


def _word(path: Path, _: str | None) -> list[str]:
    import docx

    with zipfile.ZipFile(content := io.BytesIO(read_bytes(path))) as archive:
        require_size(path, sum(each.file_size for each in archive.infolist()), decompressed=True)
    return ["\n\n".join(_word_blocks(docx.Document(content)))]


def _word_blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):  # a merged cell is given once for each of its columns
            yield from (
                " | ".join(dict.fromkeys(" ".join(_word_blocks(own)) for own in row.cells)) for row in block.rows
            )
        else:
            yield block.text


_READERS: dict[str, tuple[Callable[[Path, str | None], list[str]], tuple[str, ...]]] = {
    **dict.fromkeys(("", ".txt", ".text", ".rst", ".log"), (_text, ())),
    **dict.fromkeys((".md", ".markdown"), (_markdown, ("markdown_it", "bs4"))),
    **dict.fromkeys((".html", ".htm"), (lambda path, encoding: _visible(read_bytes(path), encoding), ("bs4",))),
    ".pdf": (_pdf, ("pypdfium2",)),
    ".docx": (_word, ("docx",)),
}
