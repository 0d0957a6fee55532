"""One question over files and folders."""

import json
import re
from dataclasses import asdict
from typing import Any

from pydantic import Field, PositiveInt

from robustqa.api import job, resolve
from robustqa.api.documents import Documents, DocumentsSettings, Found, Paths, checked_question
from robustqa.api.settings import Folder
from robustqa.errors import InputError

_SHOWN = 120  # characters on each side of an answer


class AskSettings(DocumentsSettings):
    query: str = ""
    """The question."""
    paths: list[Folder] = Field([])
    """Text, Markdown, HTML, PDF and Word files, and folders of them."""
    top_k: PositiveInt = 1
    """Give up to this many answers, best first."""
    as_json: bool = Field(False, validation_alias="json")
    """Print one JSON list, which is empty if nothing is found."""


class Answers(list[Found]):
    as_json = False

    def __str__(self) -> str:
        return json.dumps(list(map(asdict, self))) if self.as_json else "\n\n".join(map(_shown, self)) or "not found"


@job()
def ask(query: str | None = None, paths: Paths | None = None, **flags: Any) -> Answers:
    """Find the answer to a question in files and folders, with its file, page and context."""
    if query is None or not paths:
        raise InputError('give a question and where to look: robustqa ask "QUESTION" PATH...')
    settings, question = resolve(AskSettings, {"task": "qa", **flags}), checked_question(query)
    documents = Documents(paths, **{name: own for name, own in flags.items() if name in DocumentsSettings.model_fields})
    answers = Answers(documents.ask(question, settings.top_k))
    answers.as_json = settings.as_json
    return answers


def _shown(found: Found) -> str:
    before, after = found.context[: found.start], found.context[found.end :]
    before, after = "..." * (len(before) > _SHOWN) + before[-_SHOWN:], after[:_SHOWN] + "..." * (len(after) > _SHOWN)
    context = f"{before}[{found.answer}]{after}"
    lines = [
        f"{found.answer} ({found.score:.0%})",
        f"  {found.file}" + f", page {found.page}" * bool(found.page),
        f"  {context}",
    ]
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)  # a terminal would obey these
