"""Each fast path against plain fp32 transformers."""

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, DistilBertConfig, DistilBertModel

from robustqa.encoder import packed
from robustqa.encoder.backbone import Encoder
from robustqa.encoder.hardware import Hardware
from robustqa.encoder.kernels import CheapDropout, OneDnnLinear, keep_mask, packed_attention, use_cpu_kernels
from robustqa.meta.inference import logits_by_example
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer
from tests.tiny import all_rows, load, sample, save_tiny_model

PADDED = ["electra", "albert", "mpnet", "deberta-v2"]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("model_type", [*sorted(packed.PACKABLE), *PADDED])
def test_logits_and_gradients_equal_the_stock_model_run_on_each_window_alone(tmp_path, model_type):
    learner = load(save_tiny_model(tmp_path, model_type))
    assert isinstance(learner.encoder, packed.PackedEncoder) == (model_type not in PADDED)
    stock = AutoModelForQuestionAnswering.from_pretrained(tmp_path).eval()
    rows = all_rows(learner, sample())[:7]
    expected = []
    for row in rows:
        segments = (
            {"token_type_ids": torch.tensor(row.type_ids).long()[None]}
            if model_type in ("bert", "electra", "albert")
            else {}
        )
        labels = {"start_positions": torch.tensor([row.start]), "end_positions": torch.tensor([row.end])}
        output = stock(torch.tensor(row.input_ids).long()[None], **segments, **labels)
        output.loss.backward()
        expected.append(torch.stack([output.start_logits[0], output.end_logits[0]], dim=1))

    output = learner(rows, None)
    learner.task.losses(output, rows).sum().backward()
    torch.testing.assert_close(output.logits, torch.cat(expected), atol=1e-4, rtol=1e-4)
    for ours, theirs in zip(learner.encoder.backbone.parameters(), stock.base_model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.to_dense(), theirs.grad, atol=1e-3, rtol=1e-3)


def test_the_padded_encoder_that_gpus_use_equals_the_packed_one(qa_model):
    learner = load(qa_model)
    rows = all_rows(learner, sample())
    padded = Encoder(AutoModelForQuestionAnswering.from_pretrained(qa_model).base_model, Hardware.choose("cpu", "fp32"))
    torch.testing.assert_close(padded.eval()(rows), learner.encoder(rows), atol=1e-4, rtol=1e-4)


def test_bf16_stays_close_to_fp32(qa_model):
    results = []
    for precision in ("fp32", "bf16"):
        learner = load(qa_model, precision)
        rows = all_rows(learner, sample())
        output = learner(rows, None)
        learner.task.losses(output, rows).sum().backward()
        results.append(
            (output.logits, torch.cat([weight.grad.to_dense().flatten() for weight in learner.parameters()]))
        )
    for plain, fast in zip(*results, strict=True):
        assert fast.dtype == torch.float32
        assert 0 < (fast - plain).norm() < 0.05 * plain.norm()


@pytest.mark.parametrize("tokens_per_pass", [1, 100, 10_000])
def test_logits_do_not_depend_on_the_neighbours(qa_model, monkeypatch, tokens_per_pass):
    monkeypatch.setattr("robustqa.meta.inference._ROWS_SORTED_TOGETHER", 7)
    learner = load(qa_model, max_length=32)
    learner.encoder.tokens_per_pass = tokens_per_pass
    together = logits_by_example(learner, learner.task.features(sample()))
    for example, (_, logits) in zip(sample(), together, strict=True):
        ((_, alone),) = logits_by_example(learner, learner.task.features([example]))
        torch.testing.assert_close(logits, alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("cache_bytes", "passes"), [(packed.CACHE_BYTES, 2), (0, 3)])
def test_frozen_layers_run_once_for_a_row_and_change_nothing(qa_model, monkeypatch, cache_bytes, passes):
    monkeypatch.setattr(packed, "CACHE_BYTES", cache_bytes)
    encoder = (learner := load(qa_model)).encoder
    rows = all_rows(learner, sample())
    expected = encoder(rows[::-1])
    encoder.train_only(1)
    calls = []
    encoder.layers[0].register_forward_hook(lambda *_: calls.append(1))
    encoder.train()(rows[:9] + rows[:2])  # filled during training, where the frozen layers must have no dropout
    for _ in range(2):
        torch.testing.assert_close(encoder.eval()(rows[::-1]), expected, atol=1e-4, rtol=1e-4)
    assert len(calls) == passes


def test_the_cache_does_not_outlive_a_change_to_its_layers(qa_model):
    encoder = (learner := load(qa_model)).encoder
    rows = all_rows(learner, sample())[:3]
    encoder.train_only(1)
    encoder(rows)
    Trainer(learner, {"a": learner.task.features(sample())}, Recipe(mode="baseline", lr=0.1, max_steps=1)).step()
    expected = encoder.eval()(rows)
    encoder.train_only(1)
    torch.testing.assert_close(encoder(rows), expected, atol=1e-4, rtol=1e-4)


def test_micro_batches_add_up_to_the_whole_batch(tmp_path):
    gradients = []
    for tokens_per_pass in (50, 10_000):
        learner = load(save_tiny_model(tmp_path / str(tokens_per_pass), dropout=0.0))
        learner.encoder.tokens_per_pass = tokens_per_pass
        Trainer(learner, {"a": learner.task.features(sample())}, Recipe(mode="baseline")).backward()
        gradients.append([weight.grad.to_dense() for weight in learner.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("precision", "train_layers", "gradients", "windows"),
    [("fp32", None, True, 2), ("fp32", 6, True, 4), ("bf16", 6, True, 6), ("fp32", 2, True, 6), ("fp32", 6, False, 6)],
)
def test_a_pass_shrinks_with_the_activations_that_it_keeps(precision, train_layers, gradients, windows):
    config = DistilBertConfig(vocab_size=8, dim=4, hidden_dim=4, n_heads=1, n_layers=12)
    encoder = packed.build_encoder(DistilBertModel(config), Hardware.choose("cpu", precision))
    encoder.train_only(train_layers)
    with torch.set_grad_enabled(gradients):
        assert {len(rows) for rows in encoder.passes([384] * 12)} == {windows}


def test_the_onednn_linear_layer_equals_the_plain_one():
    layer, vectors = OneDnnLinear(5, 7), torch.randn(2, 3, 5, requires_grad=True)
    outputs = layer(vectors), torch.nn.Linear.forward(layer, vectors)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), (vectors, layer.weight)) for out in outputs))


def test_dropout_has_the_right_rate_scale_gradient_and_seed():
    ones = torch.ones(999, 1001, requires_grad=True)
    torch.manual_seed(0)
    dropped = CheapDropout(0.1)(ones)
    dropped.sum().backward()
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.001)
    assert dropped.unique().tolist() == [0, pytest.approx(1 / 0.9)]
    assert torch.equal(ones.grad, dropped)
    assert torch.corrcoef(torch.stack([dropped[:, 1:].flatten(), dropped[:, :-1].flatten()]))[0, 1].abs() < 0.005
    torch.manual_seed(0)
    assert torch.equal(keep_mask(ones, 0.1) > 0, dropped > 0)
    assert torch.corrcoef(torch.stack([keep_mask(ones, 0.1).flatten(), dropped.flatten()]))[0, 1].abs() < 0.005
    over_time = torch.stack([keep_mask(torch.ones(50), 0.1) for _ in range(4000)])
    torch.testing.assert_close(over_time.mean(0), torch.full((50,), 0.9), atol=0.02, rtol=0)
    assert CheapDropout(0.1).eval()(ones) is ones


def test_attention_dropout_is_noisy_but_unbiased():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 1, 12, 4).expand(-1, -1, 4000, -1, -1)
    plain, noisy = (
        packed_attention(None, query, key, value, None, lengths=[5, 7], scaling=0.5, dropout=rate)[0]
        for rate in (0, 0.3)
    )
    assert (noisy - plain).std() > 0.1
    torch.testing.assert_close(noisy.mean(2), plain.mean(2), atol=0.05, rtol=0)


@pytest.mark.parametrize(("capabilities", "precision"), [({"avx512_bf16": True}, "bf16"), ({"avx2": True}, "fp32")])
def test_bf16_is_chosen_only_where_it_is_native(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert Hardware.choose("cpu").precision == precision


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="the choice is between MKL and oneDNN")
@pytest.mark.parametrize(
    ("name", "avx512", "onednn"), [("AMD", True, True), ("AMD", False, False), ("Intel", True, False)]
)
def test_onednn_is_used_only_where_it_beats_mkl(monkeypatch, name, avx512, onednn):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name, "avx512_f": avx512})
    use_cpu_kernels(layer := torch.nn.Linear(2, 2))
    assert isinstance(layer, OneDnnLinear) == onednn
