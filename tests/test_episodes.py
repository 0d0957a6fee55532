import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa.errors import InputError
from robustqa.meta.episodes import class_balanced, draw_episode, draw_tasks, split_by_group
from robustqa.meta.features import NO_CLASS, SAMPLED_ROWS, Features, pool
from robustqa.tasks.classification.episodes import association_task, class_pair_task


def numbered(groups, classes, first=0):
    """Features whose rows are their own numbers."""
    return Features(lambda index: first + index, np.arange(len(groups)), np.array(groups), np.array(classes))


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(NO_CLASS, 2)), max_size=40), st.integers(1, 8), st.integers(0, 99)
)
def test_support_holds_every_class_and_shares_no_group_with_the_query(extra, batch_size, seed):
    groups, classes = zip((0, 0), (1, 0), (2, 0), (3, 0), *extra, strict=True)
    rng = np.random.default_rng(seed)
    episode = draw_episode(*split_by_group(numbered(groups, classes), rng), batch_size, 5, rng)
    support = episode.first + [row for step in episode.steps for row in step]
    assert {classes[row] for row in episode.first} == set(classes) - {NO_CLASS}
    assert episode.query
    assert not {groups[row] for row in support} & {groups[row] for row in episode.query}
    assert len(episode.steps) == 5
    assert all(len(set(batch)) == len(batch) > 0 for batch in (episode.first, *episode.steps, episode.query))


def test_a_large_task_gives_each_step_fresh_rows():
    rng = np.random.default_rng(0)
    episode = draw_episode(*split_by_group(numbered(range(300), [0] * 300), rng), 8, 7, rng)
    assert len({row for batch in (episode.first, *episode.steps, episode.query) for row in batch}) == 9 * 8


def test_one_passage_cannot_make_an_episode():
    with pytest.raises(InputError, match="two or more passages"):
        split_by_group(numbered([5, 5], [0, 0]), np.random.default_rng(0))


def test_a_rare_class_gets_an_equal_share():
    classes = np.array([0] * 97 + [1] * 3)
    assert np.bincount(classes[class_balanced(classes, 6, np.random.default_rng(0))]).tolist() == [3, 3]


def test_tasks_are_drawn_by_the_root_of_their_size():
    assert draw_tasks([100, 900], 20_000, np.random.default_rng(0)).mean() == pytest.approx(0.75, abs=0.01)


def test_pooling_keeps_every_row_in_order():
    pooled = pool([numbered([1, 2], [0, 0]), numbered([2, 3, 4], [0, 0, 0], first=10)])
    assert pooled.rows(range(5)) == [0, 1, 10, 11, 12]
    assert pooled.groups.tolist() == [1, 2, 2, 3, 4]


def test_a_large_task_is_sampled_with_its_rare_class_and_never_read_whole_again():
    class Counted(np.ndarray):
        def __array_function__(self, *_):
            pytest.fail("a whole array was read")

    classes = np.append(np.zeros(500_000, int), [1, 1])
    features, rng = numbered(range(len(classes)), classes), np.random.default_rng(0)
    seen = set(features.sample(rng).groups)
    object.__setattr__(features, "classes", classes.view(Counted))
    for sampled in (features.sample(rng), class_pair_task({"a": features}, rng)):
        assert len(sampled) <= SAMPLED_ROWS + 2
        assert sampled.groups[-2:].tolist() == [500_000, 500_001]
        assert len(seen & set(sampled.groups)) < 100
    assert len(association_task({"a": features, "b": features}, 2, rng)) == SAMPLED_ROWS
