"""The meta-gradient against an unrolled computation that shares no code with the learner, in float64."""

import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.nn import functional
from transformers import AutoModel

from robustqa.heads.settings import HeadSettings
from robustqa.meta.algorithm import backward_episode
from robustqa.meta.episodes import draw_episode, split_by_group
from robustqa.training.runs.probe import query_loss_before_and_after
from tests.tiny import all_rows, load, sample


def meta_learner(folder, gate=0.7, **options):
    learner = load(folder, max_length=32, **options)
    torch.manual_seed(1)
    learner.add_generator(HeadSettings())
    learner.double()
    with torch.no_grad():
        for index, log_size in enumerate(learner.step_sizes.parameters()):
            log_size.fill_(np.log(0.02 * (index + 1)))
        if learner.head.gate is not None:
            learner.head.gate.fill_(gate)
    learner.encoder.tokens_per_pass = 70  # several micro-batches to a batch
    return learner


def an_episode(learner, steps=3):
    rng = np.random.default_rng(0)
    return draw_episode(*split_by_group(learner.task.features(sample()), rng), 4, steps, rng)


class Unrolled:
    """LEOPARD from its formulas: stock transformers, one window at a time, the whole graph kept."""

    def __init__(self, folder, learner, adapted_layers):
        self.stock = AutoModel.from_pretrained(folder, attn_implementation="sdpa").double().eval()
        self.weights = {name: p.detach().clone().requires_grad_() for name, p in learner.named_parameters()}
        self.adapted_layers = adapted_layers
        self.norms, self.support_losses = [], []

    def group(self, name):
        if ".transformer.layer." in name:
            layer = int(name.split(".")[4])
            return f"layer_{layer}" if self.adapted_layers is None or layer >= 3 - self.adapted_layers else None
        if ".embeddings." in name:
            return "embeddings" if self.adapted_layers is None else None
        if ".projection." in name:
            return f"projection_{name.split('.')[3]}"
        return "head" if name == "W" or name.startswith("head.linear") else None

    def encode(self, weights, window):
        own = {k.removeprefix("encoder.backbone."): v for k, v in weights.items() if k.startswith("encoder.")}
        return functional_call(self.stock, own, (torch.tensor(window.input_ids).long()[None],)).last_hidden_state[0]

    def mlp(self, weights, name, x):
        first, second = ([weights[f"head.{name}.layers.{i}.{part}"] for part in ("weight", "bias")] for i in (0, 1))
        return functional.linear(torch.tanh(functional.linear(x, *first)), *second)

    def head(self, windows):
        rows = []
        for role, half in (("start", slice(0, 256)), ("end", slice(256, 512))):
            gold, other = [], []
            for window in windows:
                generated = self.mlp(self.weights, "generator", self.encode(self.weights, window))[:, half]
                for position in range(window.passage_at, len(window) - 1):
                    (gold if position == getattr(window, role) else other).append(generated[position])
            rows.append(torch.stack(gold).mean(0) - torch.stack(other).mean(0))
        return torch.stack(rows)

    def loss(self, weights, windows):
        total = 0
        for window in windows:
            hidden = self.encode(weights, window)
            logits = self.mlp(weights, "projection", hidden) @ weights["W"].T
            if "head.linear.weight" in weights:
                plain = functional.linear(hidden, weights["head.linear.weight"], weights["head.linear.bias"])
                logits = plain + weights["head.gate"] * logits
            log_probabilities = logits.log_softmax(0)
            total = total - (log_probabilities[window.start, 0] + log_probabilities[window.end, 1]) / 2
        return total / len(windows)

    def query_loss(self, episode, max_norm):
        # Cloned, or the first inner gradient would also flow through the generated head into the encoder.
        fast = {name: weight.clone() for name, weight in self.weights.items()} | {"W": self.head(episode.first)}
        names = [name for name in fast if self.group(name)]
        for batch in episode.steps:
            self.support_losses.append(self.loss(fast, batch))
            gradients = torch.autograd.grad(self.support_losses[-1], [fast[name] for name in names], retain_graph=True)
            self.norms.append(float(torch.cat([gradient.flatten() for gradient in gradients]).norm()))
            for name, gradient in zip(names, gradients, strict=True):
                size = self.weights[f"step_sizes.logs.{self.group(name)}"].exp()
                fast[name] = fast[name] - size * gradient / max(1.0, self.norms[-1] / max_norm)
        return self.loss(fast, episode.query)


@pytest.mark.parametrize(
    ("model", "adapted_layers", "max_norm"), [("qa_model", None, 1), ("qa_model", 1, 1), ("plain_model", 0, 5)]
)
def test_matches_the_unrolled_computation(request, monkeypatch, model, adapted_layers, max_norm):
    if max_norm != 1:  # so that some steps are clipped and some are not
        monkeypatch.setattr("robustqa.meta.algorithm.MAX_GRADIENT_NORM", max_norm)
    folder = request.getfixturevalue(model)
    learner = meta_learner(folder)
    episode = an_episode(learner)
    reference = Unrolled(folder, learner, adapted_layers)
    expected = reference.query_loss(episode, max_norm)
    (0.5 * expected).backward()

    assert backward_episode(learner, episode, adapted_layers, weight=0.5) == pytest.approx(expected.item(), abs=1e-10)
    assert max(reference.norms) > max_norm
    assert max_norm == 1 or min(reference.norms) < max_norm
    for name, parameter in learner.named_parameters():
        gradient = None if parameter.grad is None else parameter.grad.to_dense()
        torch.testing.assert_close(gradient, reference.weights[name].grad, atol=1e-10, rtol=1e-7, msg=name)


@pytest.mark.parametrize(("model", "adapted_layers"), [("qa_model", None), ("plain_model", 1)])
def test_the_support_batches_can_teach_all_but_the_step_sizes(request, model, adapted_layers):
    folder = request.getfixturevalue(model)
    learner = meta_learner(folder)
    episode = an_episode(learner)
    reference = Unrolled(folder, learner, adapted_layers)
    (0.5 * reference.query_loss(episode, 1)).backward(retain_graph=True)
    taught = [weight for name, weight in reference.weights.items() if not name.startswith("step_sizes")]
    (0.5 * 0.6 * sum(reference.support_losses) / 3).backward(inputs=taught)

    backward_episode(learner, episode, adapted_layers, weight=0.5, support_weight=0.6)
    for name, parameter in learner.named_parameters():
        gradient = None if parameter.grad is None else parameter.grad.to_dense()
        torch.testing.assert_close(gradient, reference.weights[name].grad, atol=1e-10, rtol=1e-7, msg=name)


@pytest.mark.parametrize("model", ["qa_model", "plain_model"])
def test_generator_step_sizes_and_encoder_all_get_a_gradient(request, model):
    learner = meta_learner(request.getfixturevalue(model))
    backward_episode(learner, an_episode(learner), None)
    idle = {name for name, p in learner.named_parameters() if p.grad is None or p.grad.to_dense().abs().max() < 1e-12}
    # Each of these adds the same amount to every logit of a softmax, or cancels in the head's difference of means.
    rightly_idle = ("k_lin.bias", "generator.layers.1.bias", "projection.layers.1.bias", "head.linear.bias")
    assert idle == {name for name, _ in learner.named_parameters() if name.endswith(rightly_idle)}


def test_an_episode_leaves_the_weights_alone(qa_model):
    learner = meta_learner(qa_model)
    before = {name: weight.clone() for name, weight in learner.state_dict().items()}
    backward_episode(learner, an_episode(learner), None)
    torch.testing.assert_close(learner.state_dict(), before, atol=0, rtol=0)


def test_frozen_layers_get_no_gradient_but_unadapted_ones_do(qa_model):
    learner = meta_learner(qa_model)
    learner.encoder.train_only(2)
    backward_episode(learner, an_episode(learner), 1)
    assert [layer.ffn.lin1.weight.grad is not None for layer in learner.encoder.layers] == [False, True, True]
    assert {name for name, size in learner.step_sizes.logs.items() if size.grad is not None} == {
        *("layer_2", "projection_0", "projection_1", "head")
    }


def test_the_head_reads_its_support_set(plain_model):
    learner = meta_learner(plain_model)
    rows = [row for row in all_rows(learner, sample()) if row.start]
    head = learner.write(rows[:4])
    torch.testing.assert_close(learner.write(rows[:4][::-1]), head)
    other = learner.write(rows[4:8])
    assert (other - head).norm() > 0.1 * head.norm()
    assert not torch.allclose(learner(rows[8:9], head).logits, learner(rows[8:9], other).logits, atol=1e-3)


def test_a_new_generator_leaves_a_trained_model_as_it_was(qa_model):
    learner = load(qa_model)
    rows = all_rows(learner, sample())[:4]
    before = learner(rows, None).logits
    learner.add_generator(HeadSettings())
    assert torch.equal(learner(rows, learner.write(rows)).logits, before)


def test_the_inner_loop_lowers_the_loss_of_what_it_adapts_to(qa_model):
    learner = meta_learner(qa_model)
    query = an_episode(learner).query
    episode = type(an_episode(learner))(query, [query] * 3, query)
    before, after = query_loss_before_and_after(learner, episode, None)
    assert after < before - 0.1
