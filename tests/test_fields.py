"""The chain, the windows, the fit and the commands of fields, on tiny models."""

import csv
import json
import random
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from openpyxl.styles import Font
from transformers import AutoModel

import robustqa
from benchmarks.fields import __main__ as benchmark
from benchmarks.fields import varied
from benchmarks.fields.data import tuning_sheets
from benchmarks.fields.training import FieldsControl as Control
from benchmarks.fields.training import simpler_head, varied_episodes
from robustqa import Extractor, InputError, Span
from robustqa.api.settings import AdaptSettings
from robustqa.data.files.workbooks import UNSURE_COLOUR
from robustqa.heads.settings import HEADS, HeadSettings
from robustqa.meta.algorithm import backward_episode
from robustqa.meta.episodes import Episode
from robustqa.runtime.fields.chances import likely_spans
from robustqa.runtime.fields.extracting import Extracting
from robustqa.runtime.fields.tags import ALONE, FIRST, LAST, OUTSIDE, UNKNOWN, chain, tag
from robustqa.runtime.fields.windows import Windower
from robustqa.runtime.fields.words import find_words, kinds_of, word_traits, words_with_traits
from robustqa.tasks.fields import fitting
from robustqa.tasks.fields.episodes import draw_cut, with_fields
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.fields.spec import FIELDS, SHIPPED_MODEL
from robustqa.tasks.fields.tags import Tags, chain_losses
from robustqa.training.trainer import Trainer
from tests.tiny import FILLER, ROOT, byte_pairs, history, orders, save_tiny_model, word_pieces, write_csv


def as_cells(found):
    return [{name: spans[0].text if spans else None for name, spans in own.items()} for own in found]


def alike(*sides):
    first, second = ([span for found in side for spans in found.values() for span in spans] for side in sides)
    same_places = [(span.text, span.start) for span in first] == [(span.text, span.start) for span in second]
    return same_places and np.allclose([span.score for span in first], [span.score for span in second], atol=1e-4)


def share_right(extractor, rows):
    found = as_cells(extractor.predict([row["text"] for row in rows]))
    return np.mean([own[name] == row[name] for own, row in zip(found, rows, strict=True) for name in own])


def saved(path, rows):
    return write_csv(path, [list(rows[0]), *(row.values() for row in rows)])


@pytest.fixture
def extractor(plain_model):
    return Extractor.from_pretrained(plain_model, precision="fp32")


def paths_of(logits):
    follows, *_ = chain(logits.shape[1] // 4)
    for path in product(range(logits.shape[1]), repeat=len(logits)):
        if follows[path[:-1], path[1:]].all():
            yield path, np.exp(logits[range(len(path)), path].sum())


def test_a_spans_probability_is_the_sum_over_every_tagging_that_has_it():
    logits, (_, opens, closes), expected = np.random.default_rng(0).normal(size=(4, 9)), chain(2), Counter()
    paths = [(path, weight) for path, weight in paths_of(logits) if opens[path[0]] and closes[path[-1]]]
    for path, weight in paths:
        first = 0
        for at, (field, role) in ((at, divmod(own - 1, 4)) for at, own in enumerate(path) if own):
            first = at if role in (FIRST, ALONE) else first
            expected[field, first, at + 1] += weight * (role in (LAST, ALONE))
    _, spans = likely_spans(np.stack([-logits, logits], 1))
    found, total = {tuple(key): chance for chance, *key in spans}, sum(weight for _, weight in paths)
    assert found.keys() >= {key for key, weight in expected.items() if weight > 0.05 * total}
    assert found == pytest.approx({key: expected[key] / total for key in found})


def test_texts_decoded_together_get_what_each_gets_alone():
    domains, rng = {"one": ["a"], "two": ["b", "c"], "as wide": ["d", "e"]}, np.random.default_rng(0)
    calibration = {"scale": 2.0, "threshold": 0.25}
    task = Extracting(word_pieces(), {"max_length": 16, "domains": domains, "calibration": calibration})
    texts = [" ".join(rng.choice(FILLER, words)) for words in rng.choice([0, 1, 2, 5, 40], 300)]
    examples = [FieldExample(str(at), text, domain=rng.choice([*domains])) for at, text in enumerate(texts)]
    outputs = [(rows, [rng.normal(size=(len(row.words), 9)) for row in rows]) for rows in task.cut(examples)]
    alone = [task.predict(example, *output) for example, output in zip(examples, outputs, strict=True)]
    order, together = zip(*task.predict_all(zip(examples, outputs, strict=True)), strict=True)
    assert list(order) == examples and sum(bool(own.text) for own in alone) > 100
    for ours, theirs in zip(together, alone, strict=True):
        assert alike([ours.values], [theirs.values]) and ours.confidence == pytest.approx(theirs.confidence)


def test_the_loss_sums_over_unknown_tags_whatever_else_is_in_the_batch():
    logits = np.random.default_rng(0).normal(size=(5, 5))
    weights = dict(paths_of(logits[:3]))
    right = sum(weight for path, weight in weights.items() if path[0] == 1 and path[2] == 3)
    losses = chain_losses(
        torch.tensor(np.concatenate([logits[:3], logits])), [torch.tensor([1, UNKNOWN, 3]), torch.zeros(5).long()]
    )
    assert float(losses[0]) == pytest.approx(-np.log(right / sum(weights.values())))


def test_a_texts_words_and_traits_do_not_depend_on_the_texts_beside_it():
    rng = random.Random(0)
    texts = ["".join(rng.choices("aAB1. \n日é", k=rng.randrange(9))) for _ in range(200)]
    for text, (words, traits) in zip(texts, words_with_traits(texts), strict=True):
        assert np.array_equal(words, find_words(kinds_of(text)))
        assert np.array_equal(traits, word_traits(kinds_of(text), words))
    assert not list(words_with_traits([]))


@pytest.mark.parametrize("tokenizer", [word_pieces, byte_pairs])
def test_each_word_is_in_one_window_with_its_own_tokens(tokenizer):
    for length in range(1, 90, 7):
        words = random.Random(length).choices([*FILLER, "river", "42"], k=length)
        (rows,) = Windower(tokenizer(), 24).cut([" ".join(words)])
        read = [tokenizer().decode(row.input_ids[slice(*own)]).strip() for row in rows for own in row.pieces]
        assert read == words and max(map(len, rows)) <= 24


@pytest.mark.parametrize("family", ["distilbert", "electra"])
def test_a_word_is_the_stock_models_middle_and_last_layer(tmp_path, family):
    learner = Extractor.from_pretrained(save_tiny_model(tmp_path, family), precision="fp32")._learner
    learner.task.fields = {"": []}
    learner.encoder.train_only(1)
    vectors, (row,) = learner.encode(learner.task.rows_of([FieldExample("0", "the 42")]))
    hidden = AutoModel.from_pretrained(tmp_path)(
        torch.tensor(row.input_ids[None]), output_hidden_states=True
    ).hidden_states
    torch.testing.assert_close(
        vectors[1, :32], torch.cat([hidden[1], hidden[3]], 2)[0, 2:4].mean(0), atol=1e-4, rtol=1e-4
    )


def test_a_rare_fields_words_count_for_more():
    tags = torch.tensor([0] * 16 + [1, 2, 2, 3, 8])
    importance = Tags().importance(2.0 * (tags[:, None] == torch.arange(9)) - 1)
    assert importance.tolist() == [1] * 16 + [2] * 4 + [4]


def test_only_the_words_of_values_write_a_prior():
    tags = torch.tensor([0, 1, 0, 3, 3])
    assert Tags().exemplars(2.0 * (tags[:, None] == torch.arange(5)) - 1).nonzero().tolist() == [[1, 1], [3, 3], [3, 4]]


def test_the_benchmarks_simpler_head_counts_words_alike_and_shares_less():
    targets = 2.0 * (torch.tensor([0, 0, 0, 0, 1 + FIRST])[:, None] == torch.arange(5)) - 1
    with simpler_head():
        assert Tags().importance(targets).tolist() == [1] * 5
        assert Tags().ridge_targets(targets)[0][-1].tolist() == [0, 1.5, 0.5, -0.5, 0.5]
    assert Tags().ridge_targets(targets)[0][-1].tolist() == pytest.approx([0, 1.5, 0.7, -0.1, 0.7])


def test_the_head_beats_one_from_a_wrong_support_and_reports_its_score(extractor):
    rows, others = orders(16), orders(40, 1)
    right = share_right(extractor.fit(rows), others)
    assert right > 0.9 and abs(extractor.verdict.overall.f1[0] - 100 * right) < 10
    assert extractor.verdict.fields["amount"].values == 16
    swapped = [{"amount": row["place"], "place": row["amount"]} for row in rows]
    assert share_right(extractor.fit([row["text"] for row in rows], swapped), others) < 0.2


def test_values_that_cannot_be_learned_get_a_low_score_and_a_call_for_rows(extractor):
    rng = random.Random(0)
    texts = [" ".join(rng.sample(FILLER, 6)) for _ in range(16)]
    verdict = extractor.fit(texts, [{"any": rng.choice(text.split())} for text in texts]).verdict
    assert verdict.overall.f1[0] < 50 and "need more rows: any" in str(verdict)


@pytest.mark.parametrize("other", [{"text": "the river was", "amount": "99"}, {"text": "\u200b", "amount": None}])
def test_one_row_is_learned_from_where_the_other_teaches_nothing(extractor, other):
    extractor.fit([{"text": "the 12 was", "amount": "12"}, other])
    assert as_cells(extractor.predict(["the 12 was"])) == [{"amount": "12"}]


def test_long_texts_are_encoded_once_and_thinned_out(extractor, monkeypatch):
    monkeypatch.setattr(fitting, "_ALL_WORDS", 100)
    monkeypatch.setattr(fitting, "_OUTSIDE_WORDS", 100)
    passes = []
    extractor._learner.encoder.register_forward_hook(lambda _, given, __: passes.extend(given[0]))
    extractor.fit(orders(12, filler=70))
    assert len(passes) == len(set(passes)) > 24
    assert share_right(extractor, [row for filler in range(45, 65) for row in orders(1, filler, filler)]) > 0.85


def test_a_value_that_occurs_twice_is_settled_by_the_other_rows(extractor):
    rows = [{"text": f"the {n + 30 * (n > 15)} was for ${n}", "amount": str(n)} for n in range(10, 22)]
    ((span,),) = extractor.fit(rows).predict(["the 77 was for $55"])[0].values()
    assert (span.text, span.start, span.end) == ("55", 16, 18) and span.score > 0.8


def test_python_and_the_commands_agree(cli, extractor, plain_model, tmp_path):
    sheet, new = saved(tmp_path / "orders.csv", orders(10)), saved(tmp_path / "new.csv", orders(5, 1))
    assert (
        "95% interval"
        in cli("finetune", sheet, "--model", plain_model, "--save-dir", tmp_path, "--precision", "fp32").out
    )
    flags = ["--model", tmp_path / "orders-01", "--precision", "fp32"]
    texts = [row["text"] for row in orders(5, 1)]
    expected = extractor.fit(sheet).predict(texts)
    lines = [json.loads(line) for line in cli("predict", new, *flags).out.splitlines()]
    assert [line["id"] for line in lines] == list("01234")
    assert alike(
        [{name: [Span(**span) for span in own] for name, own in line["fields"].items()} for line in lines], expected
    )
    assert cli("predict", new, *flags, "--output", tmp_path / "a.csv").code == 0
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert [row["amount"] for row in csv.DictReader(file)] == [own["amount"] for own in as_cells(expected)]
    assert json.loads(cli("evaluate", new, *flags, "--save-dir", tmp_path, "--json").out)["F1"] > 80
    assert cli("compare", tmp_path / "orders-01", "--output", tmp_path / "a.html").code == 0
    extractor.save_pretrained(tmp_path / "saved", only_changes=True)
    assert alike(Extractor.from_pretrained(tmp_path / "saved", precision="fp32").predict(texts), expected)


def test_gradient_steps_follow_the_head_and_the_next_fit_starts_anew(extractor):
    def weights(**recipe):
        return torch.cat([own.flatten() for own in extractor.fit(orders(8), **recipe)._learner.encoder.parameters()])

    start, stepped = weights(), weights(num_epochs=2, lr=0.01, rank=2)
    assert share_right(extractor, orders(10, 1)) > 0.8
    assert stepped.shape == start.shape and not torch.equal(stepped, start)
    assert torch.equal(weights(), start)


def test_a_model_with_a_generator_can_start_a_plain_tagger_of_other_fields(extractor, tmp_path):
    extractor.fit(orders(8), head="leopard-ridge", fields="amount").save_pretrained(tmp_path)
    plain = Extractor.from_pretrained(tmp_path).fit(orders(8), mode="baseline", max_steps=1)
    assert plain.recipe["head"] is None and plain._learner.head.linear is not None
    with pytest.raises(InputError, match="not with --mode baseline"):
        Extractor.from_pretrained(tmp_path).fit(orders(8), mode="baseline", max_steps=1, head="ridge")


def test_odd_texts_get_an_answer_and_an_unfitted_model_a_cause(extractor):
    with pytest.raises(InputError, match="fit it to a sheet first"):
        extractor.predict(["a"])
    extractor.fit([*orders(4), {"text": "\u200b"}])
    assert extractor.predict([]) == [] and extractor.predict(["\u200b"]) == [{"amount": [], "place": []}]
    assert alike(extractor.predict(pd.DataFrame({"id": [7], "text": ["the 42"]})), extractor.predict(["the 42"]))
    assert len(extractor.predict(["[SEP] 😀", "x" * 500, "-" * 200])) == 3


def test_a_workbook_keeps_all_but_the_cells_that_are_filled_in(plain_model, tmp_path, monkeypatch):
    book, new = openpyxl.Workbook(), orders(3, 1)
    book.active.append(["Orders"])
    book.active.append(["text", "amount", "place", "twice"])
    for row in [*orders(10), *({"text": row["text"]} for row in new)]:
        book.active.append([row["text"], row.get("amount"), row.get("place"), "=1+1"])
    book.active["A3"].font, book.active.column_dimensions["A"].width = Font(bold=True), 80
    book.create_sheet("notes")["A1"] = "kept"
    book.save(source := tmp_path / "a.xlsx")
    flags = {"model": plain_model, "fields": "amount,place", "output": tmp_path / "b.xlsx"}
    for sure, shaded in ((0, False), (1.1, True)):
        monkeypatch.setattr("robustqa.api.filling.SURE", sure)
        result = robustqa.fill(source, **flags)
        sheet, notes, listed = openpyxl.load_workbook(result.path)
        assert sheet["B13"].fill.start_color.rgb.endswith(UNSURE_COLOUR) is shaded and not sheet["B12"].fill.fill_type
    assert [sheet.cell(row, 2).value for row in (13, 14, 15)] == [row["amount"] for row in new]
    assert (sheet["A3"].font.b, sheet.column_dimensions["A"].width, sheet["D13"].value) == (True, 80, "=1+1")
    assert notes["A1"].value == "kept"
    assert sorted(result.label_next) == ["row 13", "row 14", "row 15"] and listed["A2"].value == result.label_next[0]
    assert f"1 row of {result.path}. 1 cell is unsure" in str(replace(result, rows=1, unsure=1))
    with pytest.raises(InputError, match="an input of this command"):
        robustqa.fill(source, **flags | {"output": source})


def test_a_filled_sheet_runs_no_formula(plain_model, tmp_path):
    rows = [row | {"note": "-5"} for row in orders(6)] + [
        {"text": "=1+23 was", "amount": "", "place": "", "note": "@x"}
    ]
    for name in ("b.xlsx", "b.csv"):
        robustqa.fill(saved(tmp_path / "a.csv", rows), model=plain_model, output=tmp_path / name)
    assert openpyxl.load_workbook(tmp_path / "b.xlsx").active["A8"].data_type == "s"
    *_, before, last = (tmp_path / "b.csv").read_text().splitlines()
    assert before.endswith(",-5") and last.startswith("'=1+23") and last.endswith(",'@x")


@pytest.mark.parametrize(
    "flags", [{"head": "ridge"}, {"head": "leopard-ridge"}, {"head": "leopard", "inner_steps": 1, "adapt_layers": 1}]
)
def test_meta_training_changes_the_encoder_through_each_head(plain_model, domains, tmp_path, flags):
    flags = {"task": "fields", "data_dir": domains, "save_dir": tmp_path, "precision": "fp32", "keep": "last", **flags}
    runs = [
        robustqa.train(model=plain_model, rank=2, lr=0.01, max_steps=3, only_changes=small, **flags)
        for small in (True, False)
    ]
    assert {"val/shop/a/F1", "val/shop/b/F1"} <= history(runs[0].path)[-1].keys()
    small, whole, start = (
        Extractor.from_pretrained(each)._learner.encoder.state_dict() for each in (*runs, plain_model)
    )
    torch.testing.assert_close(small, whole, atol=1e-3, rtol=1e-3)
    name = "backbone.transformer.layer.0.ffn.lin1.weight"
    assert torch.linalg.matrix_rank(small[name] - start[name], atol=1e-5) == 2
    scores = robustqa.evaluate(domains / "fields_val" / "shop.jsonl", save_dir=runs[1], precision="fp32").scores
    assert scores.pooled["F1"] == pytest.approx(history(runs[1].path)[-1]["val/F1"])
    assert Extractor.from_pretrained(runs[0]).fit(orders(8)).fields == ["amount", "place"]


def test_the_control_and_cut_episodes_read_the_very_texts_of_the_episodes(plain_model, domains):
    examples, seen = FIELDS.examples(domains / "fields_train" / "shop.jsonl"), []
    for kind, update, cuts in ((Trainer, "episodes", 1), (Control, "adamw", 1), (Trainer, "episodes", 8)):
        learner = Extractor.from_pretrained(plain_model, cuts=cuts)._learner
        learner.prepare_for(examples, True)
        features = {
            name: learner.task.features([e for e in examples if e.domain == name]) for name in learner.task.fields
        }
        trainer = kind(learner, features, AdaptSettings(update=update, inner_steps=0, tasks_per_update=1, max_steps=6))
        seen.append(own := Counter())
        learner.encoder.register_forward_hook(lambda _, rows, __, own=own: own.update(r.example.text for r in rows[0]))
        list(trainer.steps())
    assert seen[0] == seen[1] == seen[2] and seen[0].total() > 30


def in_several_windows(model, domains, **settings):
    examples = FIELDS.examples(domains / "fields_train" / "shop.jsonl")
    examples = [replace(each, text=each.text + " the" * 20) for each in examples if each.domain == examples[0].domain]
    learner = Extractor.from_pretrained(model, precision="fp32", max_length=16, **settings)._learner
    learner.prepare_for(examples, True)
    return learner, examples


def test_a_cut_asks_the_other_texts_for_some_of_the_supports_fields(plain_model, domains):
    (learner, examples), sizes, asked = in_several_windows(plain_model, domains), set(), set()
    rows = learner.task.rows_of(examples)
    for cut in (draw_cut(rows, learner.task.fields_of(), 6, 0.25, np.random.default_rng(seed)) for seed in range(40)):
        support, query = ({row.example for row in side.values()} for side in cut)
        assert not {each.text for each in support} & {each.text for each in query}
        assert sorted([*cut.support, *cut.query]) == list(range(len(rows))) and len(rows) > len(support | query)
        shown = {mark.field for each in support for mark in each.marks}
        for at, row in (cut.support | cut.query).items():
            wanted = learner.task.rows_of([with_fields(rows[at].example, shown)])
            assert any(np.array_equal(own.words, row.words) and np.array_equal(own.tags, row.tags) for own in wanted)
            assert row.input_ids is rows[at].input_ids
        sizes.add(len(support)), asked.add(len(shown))
    assert (sizes, asked) == ({4, 5, 6}, {1, 2})


@pytest.mark.parametrize("head", HEADS)
def test_cuts_have_the_mean_gradient_of_their_own_episodes_from_one_pass(plain_model, domains, head):
    learner, examples = in_several_windows(plain_model, domains, cuts=3)
    draw = partial(learner.task.episode, learner.task.features(examples), rng=np.random.default_rng(0))
    learner.add_generator(HeadSettings(head=head))
    episode, encoded, gradients = draw(6, 0), [], []
    learner.double().eval().encoder.register_forward_hook(lambda _, given, __: encoded.extend(given[0]))
    apart = [Episode([*cut.support.values()], [], [*cut.query.values()]) for cut in episode.cuts]
    for episodes, passes in (([episode], 1), (apart, 3)):
        learner.zero_grad(), encoded.clear()
        loss = sum(backward_episode(learner, each, 0, 0.5 / passes) / passes for each in episodes)
        gradients.append((loss, learner.encoder.layers[0].ffn.lin1.weight.grad.clone()))
        assert len(encoded) == passes * len(episode.first + episode.query)
    assert gradients[0][1].any() and not draw(6, 1).cuts
    torch.testing.assert_close(*gradients)


def test_a_varied_episode_moves_the_edges_of_values_and_merges_fields():
    example = FieldExample("1", "sail to River Lake now", (Mark("place", "River Lake", ((8, 18),)),))
    wanted = {varied.first_word: "River", varied.last_word: "Lake", varied.with_word_before: "to River Lake"}
    for edges, value in (wanted | {varied.same: "River Lake"}).items():
        (mark,) = varied.changed(example, {"place": ("other", edges)}).marks
        assert (mark.field, example.text[slice(*mark.places[0])]) == ("other", value)
    assert varied.changed(example, {}) == example and varied.with_word_before("sail to", (0, 4)) == (0, 4)


def test_a_varied_episode_has_its_cuts_and_the_same_changes_in_all_its_texts(plain_model, domains, monkeypatch):
    learner, examples = in_several_windows(plain_model, domains, cuts=3)
    fields = learner.task.fields_of()
    monkeypatch.setattr(varied, "draw_changes", lambda *_: dict.fromkeys(fields, (fields[0], varied.last_word)))
    features, rng = learner.task.features(examples), np.random.default_rng(0)
    with varied_episodes():
        episodes = [learner.task.episode(features, 6, 0, rng) for _ in range(10)]
    assert {len(episode.cuts) for episode in episodes} == {3}
    for side in ("first", "query"):
        rows = [row for episode in episodes for row in getattr(episode, side)]
        assert set(np.concatenate([row.tags for row in rows])) == {OUTSIDE, tag(0, ALONE)}


def test_the_control_has_varied_fields_too(plain_model, domains, monkeypatch):
    learner, examples = in_several_windows(plain_model, domains)
    fields, features = learner.task.fields_of(), learner.task.features(examples)
    monkeypatch.setattr(varied, "draw_changes", lambda *_: dict.fromkeys(fields, (fields[0], varied.last_word)))
    control = Control(learner, {"a": features}, AdaptSettings(update="adamw"))
    with varied_episodes():
        rows = control.rows_of_episode(features, np.random.default_rng(0))
    assert set(np.concatenate([row.tags for row in rows])) == {OUTSIDE, tag(0, ALONE)}


def test_a_far_sheet_has_a_field_for_each_relation_and_scores_other_texts(tmp_path):
    with (tmp_path / "relations.jsonl").open("w") as file:
        for at in range(1200):
            row = {"id": str(at), "field": f"wiki.r{at % 6}", "context": f"by {at} now"}
            print(json.dumps(row | {"answers": {"text": [str(at)], "answer_start": [3]}}), file=file)
    sheets = dict(tuning_sheets(tmp_path, 16, 1, far=True))
    assert list(sheets) == ["wiki/0 0", "wiki/1 0", "wiki/2 0"]
    support, scored = sheets["wiki/1 0"]
    assert (len(support), len({each.text for each in (*support, *scored)})) == (16, 166)
    assert all(each.values == {(f"wiki.r{int(each.id) % 6}", each.id)} for each in scored)
    assert {field for each in scored for field, _ in each.values} == {"wiki.r1", "wiki.r4"}


def test_the_benchmark_scores_each_system_once(plain_model, tmp_path, monkeypatch, capsys):
    (tmp_path / "sheets").mkdir()
    for split, rows in {"train": orders(8), "val": orders(6, 1)}.items():
        saved(tmp_path / "sheets" / f"music_{split}.csv", rows)
    monkeypatch.setattr(benchmark, "ROWS", (4, 8))
    monkeypatch.setattr(benchmark, "tune_process_memory", lambda: None)
    tagger = {"model": str(plain_model), "mode": "baseline", "max_steps": 1}
    monkeypatch.setattr(benchmark, "SYSTEMS", {"shipped": {"model": plain_model}, "tagger": tagger})
    flags = ["--data-dir", tmp_path, "--results-dir", tmp_path, "--sheets", "music", "--systems", "shipped", "tagger"]
    monkeypatch.setattr("sys.argv", ["fields", *map(str, flags)])
    for _ in range(2):
        benchmark.main()
    results = [json.loads(line) for line in (tmp_path / "fields.jsonl").read_text().splitlines()]
    *_, scores, seconds = (line.split("|") for line in capsys.readouterr().out.splitlines())
    assert len(results) == 4
    assert float(scores[4].split()[0]) > 30
    assert seconds[2].strip() == f"{results[-1]['fit_seconds']:.1f}"


@pytest.mark.real_model
def test_the_shipped_model_is_small_and_fills_in_the_sample(tmp_path):
    assert sum(path.stat().st_size for path in Path(SHIPPED_MODEL).iterdir()) < 10e6
    result = robustqa.fill(ROOT / "datasets" / "orders.csv", output=tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(result.path).active.iter_rows(min_row=18, min_col=3, values_only=True))
    assert rows[1] == ("Jonas Weber", "pretzels", "45", "7 July", "Cardiff")
    assert rows[5] == ("Callum Reid", "blueberry muffins", "28", None, "Swansea")
    assert result.verdict.overall.f1[0] > 90
