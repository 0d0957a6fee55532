import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.encoder.hardware import Hardware
from robustqa.heads.forms import ABSENT, Prototypes
from robustqa.heads.settings import HeadSettings
from robustqa.tasks.classification.episodes import association_task, class_pair_task
from robustqa.tasks.classification.reading import examples_from_texts
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.classification.task import ClassificationTask
from robustqa.tasks.classification.triplet import triplet_loss
from robustqa.training.checkpoint import load_learner
from robustqa.training.runs.folder import RunFolder
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer
from tests.tiny import labelled_texts, load, save_tiny_model, write_texts


def learner_for(model, examples, **options):
    learner = load_learner(model, ClassificationTask, Hardware.choose("cpu", "fp32"), options)
    learner.prepare_for(examples, generated=True)
    return learner


def brute_force_triplets(vectors, classes):
    losses = []
    for anchor, positive in permutations(range(len(classes)), 2):
        negatives = [
            (vectors[anchor] - v).norm() for v, c in zip(vectors, classes, strict=True) if c != classes[anchor]
        ]
        if classes[anchor] == classes[positive] and negatives:
            near = (vectors[anchor] - vectors[positive]).norm()
            farther = [distance for distance in negatives if distance > near]
            losses.append((near - (min(farther) if farther else max(negatives)) + 1).relu())
    return sum(losses) / len(losses) if losses else 0 * vectors.sum()


@given(st.lists(st.integers(0, 2), min_size=1, max_size=8), st.integers(0, 99))
def test_the_triplet_loss_and_its_gradient_match_brute_force(classes, seed):
    vectors = torch.randn(len(classes), 3, generator=torch.Generator().manual_seed(seed)).double().requires_grad_()
    losses = triplet_loss(vectors, torch.tensor(classes)), brute_force_triplets(vectors, classes)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, vectors) for loss in losses))


def test_identical_vectors_give_a_finite_triplet_gradient():
    vectors = torch.ones(4, 3, requires_grad=True)
    triplet_loss(vectors, torch.tensor([0, 0, 1, 1])).backward()
    assert vectors.grad.isfinite().all()


def test_micro_batches_change_neither_the_mined_triplets_nor_the_attention(tmp_path):
    examples, gradients = examples_from_texts(*labelled_texts(8)), []
    for tokens_per_pass in (12, 10_000):
        learner = learner_for(
            save_tiny_model(tmp_path / str(tokens_per_pass), dropout=0.0), examples, triplet_weight=0.5
        )
        learner.encoder.tokens_per_pass = tokens_per_pass
        recipe = Recipe(pooling="attention", inner_steps=1, tasks_per_update=1, batch_size=8)
        trainer = Trainer(learner, {"a": learner.task.features(examples)}, recipe)
        learner.head.attention.query.data.normal_()
        trainer.backward()
        gradients.append({name: w.grad.to_dense() for name, w in learner.named_parameters() if w.grad is not None})
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-2)
    assert all(gradients[0][f"head.attention.{name}"].any() for name in ("query", "key.weight"))


def test_attention_pooling_is_the_papers_formula_and_starts_as_the_mean(plain_model):
    examples = examples_from_texts(*labelled_texts(4))
    learner = learner_for(plain_model, examples)
    learner.add_generator(HeadSettings())
    vectors, rows = learner.encode(learner.task.features(examples).rows(range(12)))
    mean = learner.write(rows)
    learner.head.configure(HeadSettings(pooling="attention"))
    torch.testing.assert_close(learner.write(rows), mean)
    attention = learner.head.attention
    attention.query.data.normal_()
    for label, row in enumerate(learner.write(rows)):
        own = vectors[[each.label == label for each in rows]]
        weights = (torch.tanh(own @ attention.key.weight.T + attention.key.bias) @ attention.query).softmax(0)
        torch.testing.assert_close(row, weights @ learner.head.generator(own), atol=1e-5, rtol=1e-4)


def test_qa_meta_learns_attention_and_saves_it(run):
    folder = run("train", "--pooling", "attention", "--max-steps", 0)
    assert load(folder).head.attention is not None
    assert load(run("finetune", "--model", folder, "--pooling", "mean")).head.attention is None


def test_a_prototype_head_picks_the_nearest_centre_at_any_scale():
    torch.manual_seed(0)
    pooled, points = torch.randn(4, 6), torch.randn(50, 5)
    pooled[2] = 0
    head, larger = Prototypes().write_head(pooled), Prototypes().write_head(pooled * torch.tensor([9.0] * 5 + [1]))
    distances = torch.cdist(points, pooled[:, :-1]).index_fill(1, torch.tensor(2), torch.inf)
    logits = points @ head[:, :-1].T + head[:, -1]
    assert torch.equal(logits.argmax(1), distances.argmin(1))
    torch.testing.assert_close(9 * points @ larger[:, :-1].T + larger[:, -1], logits, atol=1e-4, rtol=1e-4)
    assert head[2, -1] == ABSENT


@pytest.mark.parametrize("text_vector", ["mean", "balanced", "cls"])
def test_text_vectors(plain_model, text_vector):
    examples = examples_from_texts([("river lake bridge river", "salt"), "bread"])
    learner = learner_for(plain_model, examples, text_vector=text_vector)
    rows = learner.task.features(examples).rows([0, 1])
    pair, single = learner.encoder(rows).split([len(row) for row in rows])
    second = int(rows[0].type_ids.argmax())
    assert learner.task.tokenizer.decode(rows[0].input_ids[second:]) == "salt [SEP]"
    expected = {
        "mean": [pair.mean(0), single.mean(0)],
        "balanced": [(pair[:second].mean(0) + pair[second:].mean(0)) / 2, single.mean(0)],
        "cls": [pair[0], single[0]],
    }
    torch.testing.assert_close(
        learner.task.pooling.vectors(torch.cat([pair, single]), rows), torch.stack(expected[text_vector])
    )


def test_class_pair_and_association_tasks(plain_model):
    texts = {name: labelled_texts(4 + seed, seed) for seed, name in enumerate(["mnli", "mnli_mismatched", "rte"])}
    examples = {name: examples_from_texts(*each) for name, each in texts.items()}
    task = learner_for(plain_model, examples["rte"]).task
    datasets = {name: task.features(each) for name, each in examples.items()}
    home = {example.group: name for name, each in examples.items() for example in each}
    rng, pairs, sources = np.random.default_rng(0), set(), set()
    for _ in range(100):
        pair = class_pair_task(datasets, rng)
        pairs.add((frozenset(map(home.get, pair.groups)), frozenset(pair.classes)))
        mixed = association_task(datasets, 2, rng)
        rows = mixed.rows(range(len(mixed)))
        counts = Counter((home[group], row.label) for group, row in zip(mixed.groups, rows, strict=True))
        assert [label for _, label in counts] == [0, 1]
        assert len(set(counts.values())) == 1
        sources.add(frozenset(name for name, _ in counts))
    assert len(pairs) == 9
    assert {(len(names), len(classes)) for names, classes in pairs} == {(1, 2)}
    assert sources == {frozenset({"mnli", "rte"}), frozenset({"mnli_mismatched", "rte"})}


def test_the_ten_presets_are_the_papers():
    papers = "leopard:n0m alpha:n.5m beta:n0a gamma:n.5a delta:y0m epsilon:y0a zeta:y.5m eta:y.5a theta:n.1m iota:n1m"
    for name, code in (entry.split(":") for entry in papers.split()):
        flags = resolve(TrainSettings, {"preset": [name]})
        assert (flags.task, flags.batch_size, flags.lr, flags.inner_steps) == ("classification", 10, 1e-5, 7)
        found = bool(flags.association_share), flags.triplet_weight, flags.pooling[0]
        assert found == (code[0] == "y", float(code[1:-1]), code[-1])
    for name in CLASSIFICATION.presets:
        resolve(TrainSettings, {"task": "classification", "preset": [name]})


@pytest.fixture
def data(tmp_path):
    for seed, split in enumerate(("train", "val")):
        write_texts(tmp_path / f"glue_{split}" / "topics.jsonl", *labelled_texts(10, seed))
        write_texts(tmp_path / f"glue_{split}" / "two.jsonl", *labelled_texts(10, seed + 5, ("wet", "dry")))
        write_texts(tmp_path / f"target_{split}" / "new.jsonl", *labelled_texts(8, seed + 9, (700, 3, "x")))
    return ["--data-dir", tmp_path, "--save-dir", tmp_path / "save", "--precision", "fp32"]


@pytest.mark.parametrize("flags", ["--mode baseline", "--mode single", "--preset eta", "--preset prototype"])
def test_the_three_commands_classify(cli, plain_model, data, tmp_path, flags):
    start = ["--task", "classification", "--model", plain_model, "--train-datasets", "*", "--run-name", "a"]
    quick = ["--max-steps", 3, "--inner-steps", 1, "--probe-episodes", 1]
    assert cli("train", *start, *data, *quick, *flags.split()).code == 0
    trained = tmp_path / "save" / "a-01"
    scores = json.loads(cli("evaluate", "--model", trained, *data, "--eval-dir", tmp_path / "glue_val", "--json").out)
    assert scores["accuracy"] == pytest.approx(RunFolder(trained).summary().best.scores.pooled["accuracy"])
    assert scores["datasets"]["two"].keys() == {"accuracy", "macro_f1", "n"}

    assert cli("finetune", "--model", trained, *data, "--run-name", "b", "--max-steps", 60, "--inner-lr", 0.2).code == 0
    tuned = tmp_path / "save" / "b-01"
    result = cli("evaluate", "--model", tuned, *data, "--eval-split", "val", "--json", "--sub-file", "s.csv")
    assert json.loads(result.out)["accuracy"] > 80
    assert len((tmp_path / "save" / "validation_s.csv").read_text().splitlines()) == 25
    assert (
        "for the task 'classification'"
        in cli("predict", "--model", tuned, "--task", "qa", "--question", "a", "--context", "b").err
    )


def test_a_datasets_head_gives_only_its_own_labels(cli, plain_model, data, tmp_path):
    cli("train", "--task", "classification", "--model", plain_model, "--train-datasets", "*", "--max-steps", 0, *data)
    flags = ["--model", next((tmp_path / "save").iterdir()), "--text", "river", "--top-k", 9]
    own, default = (json.loads(cli("predict", *flags, *more).out) for more in (["--dataset", "two"], []))
    assert {choice["label"] for choice in own["candidates"]} == {"wet", "dry"}
    assert len(default["candidates"]) == 5


@pytest.mark.parametrize(
    ("texts", "labels", "expected"),
    [
        (["a", "b"], ["x", "x"], "all 2 rows have the label 'x'"),
        (["a", " ", "c"], ["x", "y", "y"], "line 2: sentence1: the text is empty"),
        (["a", "b", "c", "d"], ["x", "y", None, ""], "line 3: the label is missing (also faulty: line 4)"),
    ],
)
def test_bad_rows_are_refused_before_training(cli, data, tmp_path, texts, labels, expected):
    path = write_texts(tmp_path / "target_train" / "new.jsonl", texts, labels)
    for arguments in ([path], ["--task", "classification"]):
        result = cli("finetune", *arguments, *data, "--model", "never/loaded")
        assert (result.code, len(result.err.splitlines())) == (2, 1)
        assert expected in result.err
