"""The ridge head, and heads as objects that the learner is given."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from robustqa import Classifier, Reader
from robustqa.heads.forms import Rows
from robustqa.heads.head import NAMES, Head, Output, Support
from robustqa.heads.layers import HIDDEN_WIDTH
from robustqa.heads.leopard import LeopardHead
from robustqa.heads.leopard_ridge import LeopardRidgeHead
from robustqa.heads.ridge import Ridge, RidgeHead
from robustqa.heads.settings import HeadSettings
from robustqa.meta.algorithm import backward_episode
from robustqa.meta.learner import Learner
from robustqa.training.evaluation import predict, prepare
from robustqa.training.runs.probe import query_loss_before_and_after
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer
from tests.test_meta_gradient import an_episode
from tests.test_other_task import WhichThirdOfTheVocabulary, texts
from tests.tiny import labelled_texts, load

SHAPES = [(6, 9), (9, 9), (20, 4)]  # the dual form, the border, and the primal form


def problem(count, width):
    generator = torch.Generator().manual_seed(count)
    return [torch.randn(shape, generator=generator).double() + 1 for shape in ((count, width), (count, 3), (width, 3))]


def by_least_squares(vectors, targets, penalty, prior):
    """The same problem, with the penalty written as further rows. Returns [width + 1, outputs]."""
    width = len(prior)
    rows = torch.cat([functional.pad(vectors, (0, 1), value=1), penalty**0.5 * torch.eye(width, width + 1).double()])
    return torch.linalg.pinv(rows) @ torch.cat([targets, penalty**0.5 * prior])


@pytest.mark.parametrize("shape", SHAPES)
def test_autograd_finds_no_slope_at_the_solution(shape):
    vectors, targets, prior = problem(*shape)
    fit = Ridge(vectors, targets, 0.7, prior)
    weights, bias = fit.weights.requires_grad_(), fit.bias.requires_grad_()
    ((targets - vectors @ weights - bias).square().sum() + 0.7 * (weights - prior).square().sum()).backward()
    assert max(weights.grad.abs().max(), bias.grad.abs().max()) < 1e-10


@pytest.mark.parametrize("shape", SHAPES)
def test_the_gradient_is_that_of_an_independent_solver_and_of_finite_differences(shape):
    vectors, targets, prior = problem(*shape)
    inputs = [tensor.requires_grad_() for tensor in (vectors, targets, torch.tensor(0.7).double(), prior)]

    def ours(*inputs):
        fit = Ridge(*inputs)
        return torch.cat([fit.weights, fit.bias[None]])

    torch.testing.assert_close(*(torch.autograd.grad(f(*inputs).sin().sum(), inputs) for f in (ours, by_least_squares)))
    assert torch.autograd.gradcheck(ours, inputs)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("grouped", [False, True])
def test_leaving_out_equals_refitting(shape, grouped):
    vectors, targets, prior = problem(*shape)
    groups = torch.arange(len(vectors)) ** 2 % 5 if grouped else torch.arange(len(vectors))
    found = Ridge(vectors, targets, 0.7, prior).leave_one_out(groups if grouped else None)
    for group in groups.unique():
        own = groups == group
        weights = by_least_squares(vectors[~own], targets[~own], 0.7, prior)
        torch.testing.assert_close(found[own], vectors[own] @ weights[:-1] + weights[-1])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_vector_that_counts_twice_is_one_that_is_given_twice(shape):
    vectors, targets, prior = problem(*shape)
    times = torch.arange(len(vectors)) % 3 + 1
    copies = torch.repeat_interleave(times)
    weighted = Ridge(vectors, targets, 0.7, prior, times.double())
    repeated = Ridge(vectors[copies], targets[copies], 0.7, prior)
    torch.testing.assert_close((weighted.weights, weighted.bias), (repeated.weights, repeated.bias))
    torch.testing.assert_close(weighted.leave_one_out()[copies], repeated.leave_one_out(copies))


def test_one_group_cannot_be_left_out():
    with pytest.raises(ValueError, match="two or more"):
        Ridge(*problem(4, 2)[:2], 1).leave_one_out(torch.zeros(4))


def test_a_large_penalty_gives_back_the_plain_layer():
    vectors, targets, _ = problem(20, 4)
    head = RidgeHead(torch.nn.Linear(4, 3), 4, Rows(), HeadSettings()).double()
    head.log_penalty.data.fill_(30)
    torch.testing.assert_close(head.write([Support(vectors, (targets - 1).sign())])[:, :-1], head.linear.weight)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("plain", [None, torch.nn.Linear(4, 3)])
def test_a_generated_prior_starts_at_zero_and_is_each_class_s_mean_of_g(plain, named):
    vectors, classes = problem(20, 4)[0], torch.arange(20) % 3
    support = [Support(vectors, 2.0 * (classes[:, None] == torch.arange(3)).to(vectors) - 1)]
    support += [Support(vectors[:3], NAMES * torch.eye(3).to(vectors))] * named
    ridge, head = (kind(plain, 4, Rows(), HeadSettings()).double() for kind in (RidgeHead, LeopardRidgeHead))
    torch.testing.assert_close(head.write(support), ridge.write(support))
    torch.nn.init.normal_(head.generator.layers[1].weight)
    for each in (ridge, head):
        each.log_penalty.data.fill_(30)
    spread = Rows().spread(vectors)
    generated = head.generator((vectors - vectors.mean(0)) / spread) / HIDDEN_WIDTH
    means = torch.stack([generated[classes == own].mean(0) for own in range(3)])
    torch.testing.assert_close(
        (head.write(support) - ridge.write(support))[:, :-1], head.log_scale.exp() * means / spread
    )


def test_an_episodes_gradient_reaches_the_encoder_through_the_solve(qa_model):
    learner = load(qa_model, max_length=32)
    learner.add_generator(HeadSettings(head="ridge"))
    episode = an_episode(learner.double(), steps=0)
    backward_episode(learner, episode, None)
    for weight in (learner.head.log_penalty, learner.head.log_scale, learner.encoder.layers[0].ffn.lin1.bias):
        losses = []
        for change in (1e-6, -2e-6):
            weight.data.view(-1)[0] += change
            losses.append(query_loss_before_and_after(learner, episode, None)[0])
        assert weight.grad.view(-1)[0] == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-4)


class NearestMean(Head):
    name = "mean"

    def write(self, support, run=None):
        vectors, targets = map(torch.cat, zip(*support, strict=True))
        return (targets > 0).T.float() @ vectors / (targets > 0).sum(0)[:, None]

    def read_out(self, vectors, written, run):
        return Output(-torch.cdist(vectors, written), vectors)


@pytest.mark.parametrize("head", [NearestMean, lambda: RidgeHead(None, 16, Rows(), HeadSettings())])
def test_a_head_that_is_passed_in_reads_its_support_and_meta_trains(plain_model, head):
    task = WhichThirdOfTheVocabulary()
    learner = Learner(task, load(plain_model).encoder, head := head())

    def accuracy(support):
        learner.set_written({None: learner.eval().write(support)})
        found = predict(learner, prepare(task, {"toy": texts(1)}))["toy"]
        return np.mean([guess.text == str(row.label) for guess, row in zip(found, texts(1), strict=True)])

    recipe = Recipe(max_steps=10, batch_size=9, inner_steps=1, tasks_per_update=1, lr=1e-2)
    losses = list(Trainer(learner, {"toy": task.features(texts(0))}, recipe).steps())
    assert (learner.head, losses[-1] < losses[0]) == (head, True)
    assert accuracy(texts(0)) > 0.9
    assert accuracy([replace(row, label=(row.label + 1) % 3) for row in texts(0)]) < 0.1


@pytest.mark.parametrize("head", ["ridge", "leopard-ridge"])
def test_the_ridge_head_classifies_with_no_step_and_survives_saving(plain_model, tmp_path, head):
    fitted = Classifier(plain_model, head=head, max_steps=0, precision="fp32").fit(*labelled_texts(8))
    fitted.save_pretrained(tmp_path)
    assert fitted.score(*labelled_texts(10, 1)) > 0.7
    again, asked = Classifier.from_pretrained(tmp_path, precision="fp32"), labelled_texts(2, 2)[0]
    np.testing.assert_allclose(again.predict_proba(asked), fitted.predict_proba(asked), atol=1e-6)
    assert again.fit(*labelled_texts(2, 0, (1, 2))).recipe_["head"] == head


@pytest.mark.parametrize("update", ["adamw", "sgd"])
@pytest.mark.parametrize("kind", [RidgeHead, LeopardRidgeHead])
def test_a_reader_meta_trains_with_one_head_and_changes_to_the_other(run, update, kind):
    ridge = run("train", "--head", kind.name)
    assert type(load(run("finetune", "--model", ridge, "--update", update)).head) is kind
    assert Reader.from_pretrained(ridge).answer("Who?", "Lena").text == "Lena"
    assert isinstance(load(run("finetune", "--model", ridge, "--head", "leopard")).head, LeopardHead)
