import json
from unittest.mock import patch

import numpy as np
import pytest
import torch

from benchmarks.class_pairs import query_losses
from benchmarks.stores import lower_layers_in
from benchmarks.ten_presets import PAPER, PairControl, additions, main
from robustqa.api import load_model, resolve
from robustqa.api.settings import FewShotSettings
from robustqa.meta.learner import Learner
from robustqa.reports.few_shot import Fit, Results
from robustqa.tasks.classification.examples import TextExample
from robustqa.training.trainer import Trainer
from tests.tiny import all_rows, labelled_texts, load, sample, write_texts


def test_models_that_share_their_lower_layers_keep_their_own_top(qa_model, tmp_path):
    learners = [load(qa_model).eval() for _ in range(2)]
    rows = all_rows(learners[0], sample()[:3])
    with torch.no_grad():
        for weight in learners[1].encoder.layers[-1].parameters():
            weight.mul_(1.5)
        expected = [learner.encoder(rows) for learner in learners]
        with lower_layers_in(tmp_path, 1):
            learners[1].encoder.train_only(0)
            torch.testing.assert_close([learner.encoder(rows) for learner in learners], expected)
    assert len(list(tmp_path.rglob("*.safetensors"))) == len(rows)
    with lower_layers_in(tmp_path, 1), pytest.raises(AssertionError, match="would train"):
        learners[0].encoder(rows)


def test_an_additions_effect_is_its_own():
    def accuracy(own):
        return 50 + 8 * own["association_share"] - 6 * own["triplet_weight"] + (own["pooling"] == "attention")

    fits = [
        Fit(method=name, task="a", shots=4, split=0, eval_rows=9, accuracy=accuracy(own)) for name, own in PAPER.items()
    ]
    assert [row.split("|")[2].strip() for row in additions(fits).splitlines()[2:]] == ["+2.0", "-3.0", "+1.0"]
    some = additions([fit for fit in fits if fit.method in ("leopard", "alpha", "eta", "iota")]).splitlines()[2:]
    assert [[cell.strip() for cell in row.split("|")[2:4]] for row in some] == [["-3.0", "leopard to alpha"]]


def test_the_control_reads_leopards_texts_and_a_finished_row_needs_no_checkpoint(plain_model, tmp_path, capsys, caplog):
    for seed, name in enumerate(["glue_train/a", "glue_train/b", "glue_val/a", "glue_val/b"]):
        write_texts(tmp_path / f"{name}.jsonl", *labelled_texts(12, seed))
    write_texts(tmp_path / "leopard/c/c_eval.json", *labelled_texts(10, 8, "xyz"))
    write_texts(tmp_path / "leopard/c/c_train_0_4.json", *labelled_texts(4, 9, "xyz"))
    flags = ["--data-dir", tmp_path, "--results-dir", tmp_path, "--model", plain_model, "--precision", "fp32"]
    flags += ["--tasks", "c", "--shots", 4, "--splits", 1, "--train-layers", 1, "--train-datasets", "a,b"]
    flags = [*map(str, flags), "--max-steps", "4", "--save-dir"]
    seen, encode = {Trainer: [], PairControl: []}, Learner.loss_shares

    def recording(kind):
        backward = kind.backward

        def recorded(trainer):
            def noted(learner, rows, *more):
                seen[kind].extend(rows)
                return encode(learner, rows, *more)

            with patch.object(Learner, "loss_shares", noted if trainer.recipe.mode == "multi" else encode):
                return backward(trainer)

        return patch.object(kind, "backward", recorded)

    for kind, system in zip(seen, ("leopard", "control"), strict=True):
        with recording(kind):
            main([*flags, str(tmp_path / "save"), "--systems", system])
    assert "count as errors" not in capsys.readouterr().err + caplog.text  # an encoder needs none of GLUE's labels
    meta, control = ([row.input_ids.tobytes() for row in rows] for rows in seen.values())
    assert (len(meta), len(control)) == (4 * 18, 4 * 28)  # the generator's batch has no loss
    assert meta == [key for at, key in enumerate(control) if at % 28 >= 10]

    systems = ["--systems", "frozen", "leopard", "eta", "ridge", "control", "finetuned"]
    main([*flags, str(tmp_path / "save"), *systems])
    printed = capsys.readouterr().out
    found = {fit.method: fit.accuracy for fit in Results(tmp_path / "ten_presets.jsonl").fits}
    assert len(found) == 8 and min(found["ridge"], found["leopard"], found["control, frozen"]) > found["majority"]
    main([*flags, str(tmp_path / "lost"), *systems])
    assert capsys.readouterr().out in printed and not list((tmp_path / "lost").glob("*-01"))

    main([*flags, str(tmp_path / "save"), "--systems", "leopard", "--variant", "slow", "--lr", "1e-9"])
    names = {fit.method for fit in Results(tmp_path / "ten_presets.jsonl").fits}
    assert names - found.keys() == {"leopard_slow", "leopard_slow, frozen"}
    assert json.loads((tmp_path / "save/leopard_slow-01/settings.json").read_text())["settings"]["lr"] == 1e-9
    main([*flags, str(tmp_path / "save"), "--systems", "leopard", "--target-layers", "0", "1"])
    lines = map(json.loads, (tmp_path / "ten_presets.jsonl").read_text().splitlines())
    trained = {line["method"]: line["settings"].get("train_layers") for line in lines if "settings" in line}
    assert (trained["leopard"], trained["leopard, 1 layers"]) == (0, 1)
    main([*flags, str(tmp_path / "save"), "--systems", "finetuned", "--variant", "slow", "--finetuned-lr", "1e-9"])
    lines = map(json.loads, (tmp_path / "ten_presets.jsonl").read_text().splitlines())
    assert [line["settings"]["lr"] for line in lines if line["method"] == "finetuned_slow" and "settings" in line] == [
        1e-9
    ]


def test_the_probe_tells_a_generators_own_support_from_a_wrong_one_on_new_labels(plain_model):
    settings = resolve(FewShotSettings, {"model": str(plain_model), "precision": "fp32", "preset": ["prototype"]})
    learner = load_model(settings)
    texts, labels = labelled_texts(30, 0)
    examples = [TextExample(id=str(at), first=text, label=labels[at]) for at, text in enumerate(texts)]
    learner.prepare_for([TextExample(id=label, first="salt", label=label) for label in ("up", "down")], generated=True)
    learner.add_generator(settings)
    losses = query_losses(learner, dict.fromkeys("ab", examples), 12)
    own, _, wrong = np.mean([*losses["a"], *losses["b"]], 0)
    assert own < 0.6 < np.log(2) < wrong
