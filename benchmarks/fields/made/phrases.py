"""Sentences with their noun phrases and names, each with the kinds that spaCy and WordNet give it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import spacy
from tqdm import tqdm

from benchmarks.fields.data import Row

# The sheets' own source, those of the held-out domains, and texts that are marked up or are code.
_LEFT_OUT = ("snips", "sgd", "crossner", "scierc", "fewrel", "code")
_MARKUP, _LONGEST_PASSAGE = re.compile(r"</?\w+>|\[\[|\]\]|<<|>>"), 1500


def passages(data_dir: Path) -> Iterator[tuple[str, str]]:
    """Each with its source. NewsQA may not be redistributed."""
    for path in sorted((data_dir / "labels" / "train").glob("*.jsonl")):
        if not path.name.startswith(_LEFT_OUT):
            yield from ((path.stem, json.loads(line)["text"]) for line in path.read_bytes().splitlines())
    for name in ("squad", "nat_questions"):
        for article in json.loads((data_dir / "qa" / "indomain_train" / name).read_bytes())["data"]:
            texts = (each["context"] for each in article["paragraphs"])
            yield from ((name, text) for text in texts if len(text) < _LONGEST_PASSAGE and "<Td>" not in text)


def parsed(texts: Iterable[tuple[str, str]], kinds_of: Callable[[str], list[str]]) -> Iterator[Row]:
    clean = {" ".join(_MARKUP.sub(" ", text).split()): source for source, text in texts}
    documents = spacy.load("en_core_web_md").pipe(clean.items(), as_tuples=True, batch_size=128, n_process=2)
    for document, source in tqdm(documents, total=len(clean), disable=None):
        for sentence in (each for each in document.sents if 4 <= len(each) <= 36):
            yield {"source": source, "text": sentence.text, "phrases": list(_phrases(sentence, kinds_of))}


def _phrases(sentence: Any, kinds_of: Callable[[str], list[str]]) -> Iterator[Row]:
    """`starts` are those of the last word alone, of it with its modifiers, and of the whole phrase."""
    found = [([name[0]] * 3, name[-1], name.root, [name.label_]) for name in sentence.ents]
    for chunk in (each for each in sentence.noun_chunks if each.root.pos_ == "NOUN" and not each.root.ent_type_):
        first = head = chunk.root
        while first.i > chunk.start and first.nbor(-1).dep_ in ("compound", "amod"):
            first = first.nbor(-1)
        found.append(([head, first, chunk[0]], head, head, kinds_of(head.lemma_.lower())))
    for starts, last, root, kinds in found:
        yield {
            "starts": [word.idx - sentence.start_char for word in starts],
            "end": last.idx + len(last) - sentence.start_char,
            "kinds": kinds,
            "role": root.head.lower_ if root.dep_ == "pobj" else root.dep_,
        }
