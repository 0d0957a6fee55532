"""From the logits of a question's windows to its best spans, or to no answer."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..rows import Floats, Ints
from ..spans import Span, splits_word
from .windows import NO_ANSWER, Window

NO_SPAN = Span("", 0, 0, 0.0)


def best_spans(
    context: str,
    windows: Sequence[Window],
    logits: Sequence[Floats],
    max_answer_tokens: int,
    top_k: int = 1,
    starter_faults: bool = False,
    abstain_threshold: float | None = None,
) -> list[Span]:
    """Up to `top_k` distinct spans, best first, from each window's [length, 2] start and end logits.

    A span's value is its start logit plus its end logit, in the window where that is highest. Over the threshold,
    the first span is the empty one.
    """
    values, offsets = _candidates(context, windows, logits, max_answer_tokens, starter_faults)
    if not np.isfinite(values).any():
        return []
    normaliser = values.max() + np.log(np.exp(values - values.max()).sum())
    spans: dict[tuple[int, int], Span] = {}
    if abstain_threshold is not None:
        lead = _no_answer_value(logits) - values.max() - abstain_threshold
        normaliser += np.logaddexp(0, lead)  # the spans share what the chance of no answer leaves
        if lead > 0:
            spans[0, 0] = Span("", 0, 0, float(1 / (1 + np.exp(-lead))))
    while len(spans) < top_k:
        first, extra = divmod(int(values.argmax()), values.shape[1])
        if values[first, extra] == -np.inf:
            break
        # Byte-level tokens can share a character, so two token spans can be one span of text.
        start, end = int(offsets[first, 0]), int(offsets[first + extra, 1])
        score = float(np.exp(values[first, extra] - normaliser))
        spans.setdefault((start, end), Span(context[start:end], start, end, score))
        values[first, extra] = -np.inf
    return list(spans.values())


def no_answer_lead(context: str, windows: Sequence[Window], logits: Sequence[Floats], max_answer_tokens: int) -> float:
    """By how much giving no answer beats the best span."""
    values, _ = _candidates(context, windows, logits, max_answer_tokens, False)
    return _no_answer_value(logits) - float(values.max(initial=-1e4))


def _no_answer_value(logits: Sequence[Floats]) -> float:
    """The lowest of any window: one that holds the answer outvotes those that do not."""
    return min(float(window_logits[NO_ANSWER].sum()) for window_logits in logits)


def _candidates(
    context: str, windows: Sequence[Window], logits: Sequence[Floats], max_answer_tokens: int, starter_faults: bool
) -> tuple[Floats, Ints]:
    """Each span's value [first token, length - 1], and each passage token's character range [tokens, 2]."""
    token_count = windows[-1].first_token + len(windows[-1].offsets)
    longest = min(max_answer_tokens, max(len(window.offsets) for window in windows))
    values = np.full((token_count, longest), -np.inf)
    offsets = np.zeros((token_count, 2), dtype=int)
    for window, window_logits in zip(windows, logits, strict=True):
        if len(window.offsets):
            tokens = slice(window.first_token, window.first_token + len(window.offsets))
            offsets[tokens] = window.offsets
            values[tokens] = np.maximum(values[tokens], _span_values(window, window_logits, longest, starter_faults))
    if token_count and not starter_faults:
        starts, ends = (np.array([splits_word(context, at) for at in side]) for side in offsets.T.tolist())
        values[starts[:, None] | sliding_window_view(np.append(ends, np.ones(longest - 1, bool)), longest)] = -np.inf
    return values, offsets


def _span_values(window: Window, logits: Floats, longest: int, starter_faults: bool) -> Floats:
    """[passage tokens, longest], and minus infinity for a span that may not be an answer."""
    visible = window.offsets[:, 1] > window.offsets[:, 0]
    if starter_faults:
        visible[-1] = False  # the starter never looks at a window's last passage token
    starts, ends = np.where(visible[:, None], logits[window.passage].astype(np.float64), -np.inf).T
    values = starts[:, None] + sliding_window_view(np.append(ends, np.full(longest - 1, -np.inf)), longest)
    if starter_faults:
        values[:, 0] = -np.inf  # and it wants the end strictly after the start
    return values


def best_threshold(leads: Sequence[float], gains: Sequence[float]) -> float:
    """The cut with the highest total gain, where a question is answered if its lead is at most the cut.

    `leads` say by how much no answer beats the best span, and `gains` what answering earns over abstaining. Of equal
    cuts the one nearest zero wins, since that is where training puts it.
    """
    if not leads:
        return 0.0
    levels, members = np.unique(leads, return_inverse=True)
    totals = np.append(0, np.bincount(members, weights=gains).cumsum())
    cuts = np.concatenate([[min(levels[0] - 1, 0)], (levels[:-1] + levels[1:]) / 2, [max(levels[-1] + 1, 0)]])
    return float(min(cuts[totals >= totals.max() - 1e-9], key=abs))
