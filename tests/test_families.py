"""Each model family against stock transformers, and what the code assumes of its libraries."""

import json

import pytest
import torch
from safetensors import safe_open
from transformers import AutoModel, AutoModelForQuestionAnswering, AutoTokenizer

from robustqa import Classifier, InputError, Reader
from robustqa.data.files.json_files import write_json
from robustqa.encoder.hardware import Hardware
from robustqa.encoder.pretrained import PLAIN_FAMILIES
from robustqa.tasks.classification.few_shot import encodings
from robustqa.tasks.classification.reading import examples_from_texts
from robustqa.tasks.classification.task import ClassificationTask
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.features import cache_folder
from robustqa.training.checkpoint import load_learner
from tests.test_checkpoints import FORMAT_1
from tests.test_reader import ROWS
from tests.tiny import (
    SAMPLE,
    SOURCES,
    all_rows,
    byte_pairs,
    history,
    labelled_texts,
    load,
    sample,
    save_tiny_model,
    word_pieces,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")
FAMILIES = [*sorted(PLAIN_FAMILIES), "modernbert", "longformer"]


def stock_logits(folder, examples):
    model, tokenizer = AutoModelForQuestionAnswering.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    takes_segments = getattr(model.config, "type_vocab_size", 0) > 1 and "token_type_ids" in tokenizer.model_input_names
    inputs = (
        tokenizer(e.question, e.context, return_tensors="pt", return_token_type_ids=takes_segments) for e in examples
    )
    return torch.cat([torch.stack(model(**own)[:2], -1)[0] for own in inputs])


EXAMPLES = [QAExample("0", "which river?", "the lake and the bridge"), QAExample("1", "salt?", "bread " * 7 + "pump")]


def our_logits(learner):
    return learner(all_rows(learner, EXAMPLES), None).logits


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_stock_logits_in_both_precisions_and_after_adapting(tmp_path, family):
    start = save_tiny_model(tmp_path / "start", family)
    expected = stock_logits(start, EXAMPLES)
    torch.testing.assert_close(our_logits(load(start)), expected, atol=1e-4, rtol=1e-4)
    assert (our_logits(load(start, "bf16")) - expected).norm() < 0.15 * expected.norm()
    Classifier(start, precision="bf16", max_steps=1).fit(*labelled_texts(2))
    reader = Reader.from_pretrained(start, precision="bf16").adapt(ROWS, lr=0.01, max_steps=2)
    reader.save_pretrained(tmp_path / "adapted")
    reader.save_pretrained(tmp_path / "changes", only_changes=True)
    adapted = stock_logits(tmp_path / "adapted", EXAMPLES)
    assert not torch.allclose(adapted, expected, atol=0.01)
    for name in ("adapted", "changes"):
        torch.testing.assert_close(our_logits(load(tmp_path / name)), adapted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["modernbert", "longformer"])
def test_a_whole_task_model_meta_trains_and_reloads(run, cli, tmp_path, family):
    folder = run("train", "--model", save_tiny_model(tmp_path / "model", family), "--lr", 0.01, "--keep", "last")
    flags = ["--eval-dir", SAMPLE / "indomain_val", "--eval-datasets", SOURCES, "--precision", "fp32", "--json"]
    assert json.loads(cli("evaluate", "--save-dir", folder, *flags).out)["F1"] == pytest.approx(
        history(folder)[-1]["val/F1"]
    )


def test_a_head_that_cannot_be_matched_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not end in one linear layer"):
        load(save_tiny_model(tmp_path, "big_bird"))


def vectors(model, texts, **options):
    learner = load_learner(model, ClassificationTask, Hardware.choose("cpu", "fp32"), options)
    return torch.from_numpy(encodings(learner, examples_from_texts(texts)))


def stock_tokens(folder, *texts):
    inputs = AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    return AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].detach()


@pytest.mark.parametrize("tokenizer", [word_pieces, byte_pairs])
def test_a_pair_gets_the_segment_ids_that_its_tokenizer_gives(tmp_path, tokenizer):
    save_tiny_model(tmp_path, "bert", span_head=False, tokenizer=tokenizer())
    expected = stock_tokens(tmp_path, "river lake", "salt").mean(0)
    torch.testing.assert_close(
        vectors(tmp_path, [("river lake", "salt")], text_vector="mean")[0], expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "pooling", "settings", "prompt", "pool"),
    [
        ("a", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {}, "", lambda tokens: tokens[0]),
        (
            "a",
            {"pooling_mode": "max"},
            {"prompts": {"x": "salt "}, "default_prompt_name": "x"},
            "salt ",
            lambda tokens: tokens.amax(0),
        ),
        ("a", {"pooling_mode": "mean"}, {"prompts": {"query": "search for "}}, "", lambda tokens: tokens.mean(0)),
        ("e5-small-v2", {"pooling_mode_mean_tokens": True}, {}, "query: ", lambda tokens: tokens.mean(0)),
    ],
)
def test_a_sentence_model_keeps_its_pooling_and_prompt(tmp_path, name, pooling, settings, prompt, pool):
    folder = save_tiny_model(tmp_path / name, span_head=False)
    write_json(folder / "modules.json", [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}])
    write_json(folder / "1_Pooling" / "config.json", pooling)
    write_json(folder / "config_sentence_transformers.json", settings)
    Classifier(folder, max_steps=0).fit(*labelled_texts(2)).save_pretrained(tmp_path / "saved")
    for model in (folder, tmp_path / "saved"):
        torch.testing.assert_close(
            vectors(model, ["river"])[0], pool(stock_tokens(folder, f"{prompt}river")), atol=1e-4, rtol=1e-4
        )


def test_no_kernel_is_fetched_whatever_the_config_says(plain_model, qa_model, cli, tmp_path, monkeypatch):
    def refuse(*_, **__):
        pytest.fail("transformers would fetch code")

    folder = save_tiny_model(tmp_path / "model", "electra")
    config = json.loads((folder / "config.json").read_text())
    write_json(
        folder / "config.json", config | dict.fromkeys(("attn_implementation", "_attn_implementation"), "some/kernel")
    )
    monkeypatch.setattr("transformers.integrations.hub_kernels.register_kernel_mapping_transformers", refuse)
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", refuse)
    assert load(folder).encoder.backbone.config._attn_implementation in ("sdpa", "eager")
    Classifier.from_pretrained(plain_model)
    assert cli("export", "--model", qa_model, "--format", "transformers", "--output", tmp_path).code == 0


def test_training_needs_no_foreach_kernels_which_apples_gpu_lacks(run, monkeypatch):
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{name}", lambda *_: False)
    assert history(run("train"))[-1]["step"] == 2


def test_several_processes_are_refused_on_apples_gpu(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.raises(InputError, match="would each train alone"):
        Hardware.choose(together=True)


def test_our_own_files_are_not_left_mapped_and_a_mapped_cache_is_not_replaced(qa_model, tmp_path, monkeypatch):
    mapped, original = [], safe_open
    monkeypatch.setattr("safetensors.torch.safe_open", lambda *a, **k: mapped.append(k["backend"]) or original(*a, **k))
    load(FORMAT_1)
    assert mapped == ["pread"]
    monkeypatch.setenv("ROBUSTQA_CACHE", str(tmp_path))
    task = load(qa_model).task
    task.features(sample(), "use")
    (path,) = cache_folder().glob("*.arrow")
    before = path.stat().st_ino
    task.features(sample(), "refresh")
    assert path.stat().st_ino == before
