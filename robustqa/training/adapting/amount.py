"""How much of training's change to keep, from held-out scores."""

from collections.abc import Mapping, Sequence

from robustqa.meta.leads import sure_lead


def shares_to_try(usual: float) -> list[float]:
    return [usual, usual / 2, 1.0]


def best_share(credits: Mapping[float, Sequence[float]]) -> float:
    """From each example's credit at each share. The first share stands unless another leads by a standard error."""
    (usual, base), *others = credits.items()
    leads = {usual: 0.0} | {share: sure_lead(own, base) for share, own in others}
    return max(leads, key=leads.__getitem__)
