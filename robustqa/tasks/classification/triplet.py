"""The triplet loss with semi-hard negatives, mined in the batch."""

import torch
from torch import Tensor

MARGIN = 1.0


def triplet_loss(vectors: Tensor, classes: Tensor) -> Tensor:
    """The mean over each anchor and positive, from `vectors` [rows, width] and `classes` [rows].

    The negative is the nearest that is farther than the positive, else the farthest. With no triplet the loss is zero.
    """
    distances = torch.cdist(vectors, vectors, compute_mode="donot_use_mm_for_euclid_dist")
    same = classes[:, None] == classes
    pairs = same & ~torch.eye(len(classes), dtype=torch.bool, device=same.device) & ~same.all(1, keepdim=True)
    anchors, positives = pairs.nonzero().T
    to_positive, to_all, negative = distances[anchors, positives], distances[anchors], ~same[anchors]
    farther = negative & (to_all > to_positive[:, None])
    to_negative = torch.where(
        farther.any(1), to_all.masked_fill(~farther, torch.inf).amin(1), to_all.masked_fill(~negative, 0).amax(1)
    )
    return (to_positive - to_negative + MARGIN).relu().sum() / max(len(anchors), 1)
