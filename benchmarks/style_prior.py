"""Meta-train the answer style's prior, which ships in the package, on tasks cut from the in-domain data."""

import random
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks.domains.bench import Bench
from benchmarks.domains.data import in_domain
from benchmarks.harness import argument_parser
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import STRONG_READER
from robustqa.tasks.qa.style import PRIOR_FILE, Candidates, StylePrior

UPDATES, EPISODES, SUPPORT, QUERY, RATE = 300, 8, 16, 24, 0.04
# An episode takes this share of its questions from outside its task, since no real domain is pure.
IMPURITIES = (0, 0.25, 0.5)
# Whether a question, its answer and its passage belong to a task.
KINDS: list[Callable[[str, str, str], bool]] = [
    lambda question, answer, passage: True,
    lambda question, answer, passage: len(answer.split()) == 1,
    lambda question, answer, passage: len(answer.split()) <= 2,
    lambda question, answer, passage: 2 <= len(answer.split()) <= 4,
    lambda question, answer, passage: len(answer.split()) >= 4,
    lambda question, answer, passage: len(answer.split()) >= 7,
    lambda question, answer, passage: any(map(str.isdigit, answer)),
    lambda question, answer, passage: answer.istitle(),
    lambda question, answer, passage: answer.islower(),
    lambda question, answer, passage: "," in answer or " and " in answer,
    lambda question, answer, passage: passage.count(answer) > 1,
    lambda question, answer, passage: passage.find(answer) < len(passage) / 4,
    lambda question, answer, passage: passage.find(answer) > len(passage) / 2,
    lambda question, answer, passage: any(len(word) > 3 and word in question for word in answer.lower().split()),
]
QUESTION_WORDS = ("who", "when", "where", "what", "how", "which")


def tasks_of(examples: Sequence[QAExample]) -> list[list[int]]:
    texts = [(example.question.lower(), example.answers[0].text, example.context) for example in examples]
    tasks = [[index for index, text in enumerate(texts) if belongs(*text)] for belongs in KINDS]
    tasks += [[index for index, text in enumerate(texts) if word in text[0].split()] for word in QUESTION_WORDS]
    return [task for task in tasks if len(task) >= SUPPORT + QUERY]


def draw_episode(task: Sequence[int], groups: Sequence[int], rng: random.Random) -> tuple[list[int], list[int]]:
    """The support and the query, which share no passage."""
    impurity = rng.choice(IMPURITIES)
    drawn = [
        rng.randrange(len(groups)) if rng.random() < impurity else index for index in rng.sample(task, SUPPORT + QUERY)
    ]
    taken = {groups[index] for index in drawn[:SUPPORT]}
    return drawn[:SUPPORT], [index for index in drawn[SUPPORT:] if groups[index] not in taken]


def meta_train(datasets: Sequence[tuple[Sequence[QAExample], Candidates]], updates: int, seed: int) -> StylePrior:
    """Raise the query's expected F1 under the weights that the support gives, through the Newton steps."""
    tasks = [
        (task, [example.group for example in examples], candidates)
        for examples, candidates in datasets
        for task in tasks_of(examples)
    ]
    print(f"{len(tasks)} tasks")
    prior, rng = StylePrior(), random.Random(seed)
    optimizer = torch.optim.Adam(prior.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, updates)
    for _ in range(updates):
        optimizer.zero_grad()
        for task, groups, candidates in rng.choices(tasks, k=EPISODES):
            support, query = map(candidates.select, draw_episode(task, groups, rng))
            expected_f1 = (query.values(prior(support)).softmax(1) * query.f1).sum()
            (-expected_f1 / (EPISODES * QUERY)).backward()
        optimizer.step()
        schedule.step()
    return prior


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(model=STRONG_READER)
    parser.add_argument("--work-dir", type=Path, default=Path("save/domains"))
    parser.add_argument("--output", type=Path, default=Path(str(files("robustqa.tasks.qa") / PRIOR_FILE)))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    bench, examples = Bench(options.model, options.precision, options.work_dir), in_domain(options.data_dir)
    datasets = []
    for name, outputs in bench.outputs([], examples).items():
        candidates = bench.task.style_candidates(examples[name], outputs)
        assert candidates and len(candidates.f1) == len(examples[name]), f"{name}: a passage has no span"
        datasets.append((examples[name], candidates))
    origin = {"command": "python -m benchmarks.style_prior", "reader": options.model}
    origin["data"] = ", ".join(f"{name} {len(each)}" for name, each in examples.items())
    save_file(meta_train(datasets, UPDATES, options.seed).state_dict(), options.output, origin)


if __name__ == "__main__":
    main()
