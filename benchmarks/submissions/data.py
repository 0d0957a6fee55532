"""What the first stage trains on: the in-domain files, and FewRel's relations asked as English questions."""

import random
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import examples_in
from benchmarks.qa_rows import RELATIONS, read_relations, row_of
from robustqa.data.files.predictions import write_predictions
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN

# Model-written. X is the subject.
WORDINGS = {
    "author": "Who wrote X?|Who is the author of X?|X was written by whom?",
    "award_received": "What award did X receive?|Which prize was given to X?|X won what?",
    "cause_of_death": "What did X die of?|What killed X?|How did X die?",
    "child": "Who is the child of X?|What is the name of X's child?|X is the parent of whom?",
    "competition_class": "In which class does X compete?|What is the division of X?",
    "constellation": "In which constellation is X?|What constellation does X belong to?",
    "crosses": "What does X cross?|What does X go over?|X spans what?",
    "employer": "Who employs X?|Which organization did X work for?|Where does X work?",
    "ethnic_group": "What is the ethnicity of X?|Which ethnic group does X belong to?",
    "follows": "What came before X?|What does X follow?",
    "industry": "Which industry is X in?|What is X's line of business?",
    "located_in_or_next_to_body_of_water": "Which body of water is X on?|X lies next to what water?",
    "main_subject": "What is X about?|What is the main subject of X?",
    "material_used": "What is X made of?|Which material was used for X?",
    "member_of": "What is X a member of?|Which group does X belong to?",
    "member_of_sports_team": "Which team is X on?|For what team did X play?",
    "military_rank": "What rank did X hold?|What is X's military rank?",
    "mother": "Who is X's mother?|What is the name of the mother of X?|Which woman gave birth to X?",
    "original_language_of_film_or_TV_show": "What language is X in?|What is the original language of X?",
    "parent_organization": "Which organization owns X?|What is the parent organization of X?",
    "parent_taxon": "Which taxon does X belong to?|What is the parent taxon of X?",
    "part_of": "What is X a part of?|X belongs to what?",
    "position_played_on_team_/_speciality": "What position does X play?|In which position did X play?",
    "present_in_work": "Which work does X appear in?|X is a character in what?",
    "product_or_material_produced": "What does X produce?|Which product is made by X?",
    "production_company": "Which company produced X?|What studio made X?",
    "sport": "Which sport does X play?|What is the sport of X?",
    "spouse": "Who is X married to?|What is the name of X's spouse?|Whom did X marry?",
    "stock_exchange": "On which exchange is X listed?|Where are X's shares traded?",
    "voice_type": "What type of voice does X have?|What kind of singer is X?",
}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def outside_targets(rows: Sequence[dict[str, Any]], data_dir: Path) -> list[dict[str, Any]]:
    """Less the rows whose text is within a passage of a target domain."""
    scored = [examples_in(data_dir / "qa" / f"oodomain_{split}", OUT_OF_DOMAIN) for split in ("train", "val", "test")]
    passages = "\n".join(map(_letters, {each.context for split in scored for each in split}))
    kept = [row for row in rows if _letters(row["context"]) not in passages]
    print(f"Left out {len(rows) - len(kept)} of {len(rows)} rows, whose text is in a target domain")
    return kept


def subject_of(relation: QAExample) -> str:
    """Its question has the form "subject: relation?"."""
    return relation.question.rpartition(": ")[0]


def worded(wordings: str, subject: str, rng: random.Random) -> str:
    return rng.choice(wordings.split("|")).replace("X", subject)


def asked_in_english(relations: Sequence[QAExample]) -> list[dict[str, Any]]:
    rng = random.Random(0)
    return [
        {"id": each.id} | row_of(each) | {"question": worded(WORDINGS[each.relation], subject_of(each), rng)}
        for each in relations
    ]


def write_folder(data_dir: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in IN_DOMAIN.split(","):
        shutil.copyfile(data_dir / "qa" / "indomain_train" / name, folder / name)
    rows = outside_targets(asked_in_english(read_relations(data_dir)), data_dir)
    write_predictions(folder / f"{RELATIONS}.jsonl", rows)
