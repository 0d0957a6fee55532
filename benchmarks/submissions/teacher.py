"""Model-labelled rows: plain facts are asked of single sentences, and a larger reader answers them."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import examples_in
from benchmarks.qa_rows import read_relations
from benchmarks.submissions.data import outside_targets, subject_of, worded
from robustqa import Reader
from robustqa.data.files.predictions import write_predictions

TEACHER, TAUGHT = "deepset/roberta-base-squad2", "taught"
_MOST_OF_A_FACT, _LEAST_SCORE = 250, 0.5
# Model-written: a sign that a sentence may state the fact, and how to ask for it. X is the subject.
FACTS = {
    r"born|\d{4} -": "When was X born?|In what year was X born?|What is X's date of birth?",
    r"born .*in|native|hails": "Where was X born?|Which town is X from?",
    r"died|death|\d{4} -": "When did X die?|What is the date of X's death?",
    r"died .*(of|from)|killed by": "What did X die of?|What caused X's death?",
    r"founded|established|formed|opened": "What year was X founded?|When did X begin?",
    r"founded by|founder|created by": "Who founded X?|Who is the creator of X?",
    r"defunct|dissolved|closed|until|to \d{4}": "What year did X cease to exist?|When did X end?",
    r"published": "Who published X?|Which company is X's publisher?",
    r"developed|developer": "Who developed X?|Which studio is the developer of X?",
    r"directed": "Who directed X?|Who was the director of X?",
    r"written|novel": "Who wrote X?|Who is the writer of X?",
    r"produced": "Who produced X?|Who was the producer of X?",
    r"starring|stars": "Who stars in X?|Which actor is in X?",
    r"song|album": "Who performed X?|Which artist recorded X?",
    r"records|label": "Which label released X?|What is X's record label?",
    r"distributed|released by": "Who distributed X?|Which company released X?",
    r"aired|broadcast|premiered": "Which network showed X?|On what channel was X broadcast?",
    r"released|premiered|published": "When did X come out?|In which year was X released?",
    r"headquarter|based in": "In which city is X based?|Where are X's headquarters?",
    r"located|situated": "In which city is X?|What country is X in?|Which state is X in?",
    r"tributary|flows|empties": "What does X flow into?|Of which river is X a tributary?",
    r"plays for|played for|footballer": "Which team does X play for?|What is X's club?",
    r"brother": "Who was X's brother?|What is the name of the brother of X?",
    r"sister": "Who was X's sister?|What is the name of the sister of X?",
    r"son of|daughter of|father": "Who was X's father?|What is the name of the father of X?",
    r"married|wife|husband": "Who was X's spouse?|To whom was X married?",
    r"studied|graduated|attended|educated": "Where did X study?|Which university did X attend?",
    r"manufactured|built by|made by": "Who manufactured X?|Which company makes X?",
    r"designed|architect": "Who designed X?|Who was the architect of X?",
    r"named (after|for|in)": "What is X named after?|After whom was X named?",
    r"owned|subsidiary|operated by": "Who owns X?|Which company runs X?",
    r"museum|gallery|housed": "Where is X kept?|Which museum has X?",
    r"fictional|character": "In which work does X appear?|What series is X from?",
    r"played by|portrayed|voiced": "Who played X?|Which actor portrays X?",
    r"piano|violin|guitar|flute|cello": "Which instrument is X associated with?|What is the instrument of X?",
    r"war|battle": "In which war was X?|What conflict was X a part of?",
    r"playstation|xbox|nintendo|windows": "What platform is X for?|On which console was X released?",
    r"based on|adapt": "What is X based on?|What was X adapted from?",
}
_OPENING = re.compile(
    r"([A-Z][^,.(]{2,60}?) (?:\([^)]*\) )?(?:is|was) (?:an?|the) .{20,400}?[a-z\d)]{2} ?\.(?= [A-Z<]|$)"
)


def openings(passages: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The first sentence or two, and the subject, of the passages that open as an encyclopedia's article does."""
    found = (_OPENING.match(passage.removeprefix("<P> ")) for passage in passages)
    return ((match[0], match[1]) for match in found if match and match[1].split()[0] not in ("It", "This", "There"))


def questions_about(subjects: Mapping[str, str]) -> list[dict[str, str]]:
    """`subjects` has each sentence's. One sentence may be asked several facts, so a student must read the question."""
    rng, rows = random.Random(0), list[dict[str, str]]()
    for sign, wordings in FACTS.items():
        likely = [sentence for sentence in subjects if re.search(rf"\b({sign})", sentence, re.IGNORECASE)]
        for sentence in rng.sample(likely, min(len(likely), _MOST_OF_A_FACT)):
            rows.append({"question": worded(wordings, subjects[sentence], rng), "context": sentence})
    return rows


def answered(rows: Sequence[Mapping[str, str]], teacher: Reader) -> list[dict[str, Any]]:
    """The rows that the teacher is sure of."""
    return [
        {**row, "answers": [{"text": span.text, "answer_start": span.start}]}
        for row, span in zip(rows, teacher.answer_batch(rows), strict=True)
        if span.text and span.score >= _LEAST_SCORE
    ]


def write_taught(data_dir: Path, folder: Path, precision: str) -> None:
    if (path := folder / f"{TAUGHT}.jsonl").exists():
        return
    passages = (each.context for each in examples_in(data_dir / "qa" / "indomain_train", "squad,nat_questions"))
    subjects = dict(openings(passages)) | {each.context: subject_of(each) for each in read_relations(data_dir)}
    asked = outside_targets(questions_about(subjects), data_dir)
    rows = answered(asked, Reader.from_pretrained(TEACHER, abstain_threshold=0, precision=precision))
    write_predictions(path, rows)
    print(f"{TEACHER} was sure of {len(rows)} of {len(asked)} questions")
