"""What a head learns of the tags, and their loss."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustqa.heads.forms import ABSENT, Prototypes
from robustqa.runtime.fields.tags import FLOOR, OUTSIDE, ROLES, UNKNOWN, chain
from robustqa.runtime.fields.words import TRAITS

_TRAIT_EMPHASIS = 3.0
# Rows are a word's true role, and columns the role that is scored.
_LIKENESS = [[1, 0.5, 0, 0.5], [0.5, 1, 0.5, 0], [0, 0.5, 1, 0.5], [0.5, 0, 0.5, 1]]
_LEAST_LIKENESS = 0.4  # of any two roles of one field


class Tags(Prototypes):
    """A few rows show each tag a few times. So for a ridge head, a word also teaches the tags that are like its own:

    those of its field, above all where they open or close a value as it does, and the same roles of every other field.
    """

    ridge_scale = 12.0

    def ridge_targets(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        marked, likeness = (targets > 0).to(targets), targets.new_tensor(_LIKENESS)
        roles = marked[:, 1:].unflatten(1, (-1, ROLES))
        own = _LEAST_LIKENESS + (1 - _LEAST_LIKENESS) * likeness
        shared = roles @ own + roles.sum(1, keepdim=True) @ (likeness - 0.5)
        present = roles.any(0).any(1).repeat_interleave(ROLES)
        return torch.cat([marked[:, :1], shared.flatten(1)], 1), torch.cat([present.new_ones(1), present])

    def importance(self, targets: Tensor) -> Tensor:
        """A field with a quarter of the commonest one's words counts each of them twice. "No field" is one too."""
        fields = (targets.argmax(1) + ROLES - 1) // ROLES
        counts = fields.bincount().to(targets)
        return (counts.max() / counts[fields]).sqrt()

    def exemplars(self, targets: Tensor) -> Tensor:
        """The words of no field, which are most of them, are no kind of thing."""
        return super().exemplars(targets) & (targets[:, OUTSIDE] < 0)

    def emphasis(self, width: int) -> Tensor:
        return torch.cat([torch.ones(width - TRAITS), torch.full((TRAITS,), _TRAIT_EMPHASIS)])


def chain_losses(logits: Tensor, tags: Sequence[Tensor]) -> Tensor:
    """[rows]: minus the log probability of each row's tags [words], from all rows' logits [words, tags].

    A word may have any tag if its own is UNKNOWN, or is one that the head lacks. A row may begin or end inside a value.
    """
    sizes = torch.tensor([len(own) for own in tags])
    real = torch.arange(int(sizes.max())) < sizes[:, None]
    # Not `pad_sequence`, whose backward pass is quadratic in the rows. On the CPU, as Apple's GPU has no float64.
    padded = torch.zeros(*real.shape, logits.shape[1], dtype=torch.float64).index_put((real,), logits.cpu().double())
    wanted = pad_sequence(list(tags), batch_first=True, padding_value=UNKNOWN)[..., None]
    free = (wanted == UNKNOWN) | (padded.gather(2, wanted.clamp(min=0)) < ABSENT / 2)
    below = padded - padded.detach().amax(2, keepdim=True)
    weights = (below + (FLOOR - below.detach()).clamp(min=0) * (padded > ABSENT / 2)).exp()
    allowed = free | (wanted == torch.arange(padded.shape[2]))
    follows = padded.new_tensor(chain(padded.shape[2] // ROLES)[0])
    reach, totals = padded.new_ones(()), []
    for step in torch.cat([weights, weights * allowed]).unbind(1):
        here = reach * step + 1e-200
        totals.append(here.sum(1, keepdim=True))
        reach = here / totals[-1] @ follows
    every, right = torch.cat(totals, 1).log().chunk(2)
    return ((every - right) * real.to(every)).sum(1).to(logits)
