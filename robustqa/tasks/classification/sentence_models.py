"""What a sentence-transformers model says of its own use: its pooling and its prompt."""

import logging
import re
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from robustqa.data import read_json

log = logging.getLogger(__name__)

_OLD_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_TEXT_VECTORS = {"cls": "cls", "mean": "balanced", "max": "max"}  # for one text, balanced is the mean


def sentence_options(source: str) -> dict[str, Any]:
    options, unused = {}, []
    for module in _read(source, "modules.json", list[dict[str, Any]]) or []:
        kind = str(module.get("type")).rpartition(".")[2]
        if kind == "Pooling":
            pooling = _read(source, f"{module.get('path')}/config.json", dict[str, Any]) or {}
            old = [
                name.removeprefix("pooling_mode_")
                for name in pooling
                if name.startswith("pooling_mode_") and pooling[name]
            ]
            modes = pooling.get("pooling_mode") or [_OLD_MODES.get(name, name) for name in old]
            mode = modes if isinstance(modes, str) else " and ".join(modes) or "mean"
            options["text_vector"] = _TEXT_VECTORS.get(mode, "balanced")
            unused += [f"{mode} pooling"] * (mode not in _TEXT_VECTORS)
            unused += ["pooling without the prompt"] * (pooling.get("include_prompt") is False)
        elif kind not in ("Transformer", "Normalize"):
            unused.append(f"{kind} module")
    if unused:
        log.warning("%s: not using its %s, so its vectors are not quite its makers'", source, ", ".join(unused))
    settings = _read(source, "config_sentence_transformers.json", dict[str, Any]) or {}
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    prompt = prompts.get(str(settings.get("default_prompt_name")).lower()) or prompts.get("classification")
    # E5 asks for this before every text that is not a passage to retrieve, but only in its model card.
    e5 = prompts.get("query") == "query: " or re.search(r"(^|-)e5-(small|base|large)(?!.*instruct)", Path(source).name)
    return options | {"prompt": prompt or ("query: " if e5 else "")}


def _read(source: str, name: str, schema: Any) -> Any:
    try:
        path = cached_file(source, name)
    except OSError:  # most models have no such file
        return None
    return read_json(Path(path), schema) if path else None
