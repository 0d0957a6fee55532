"""What a sweep can vary. The defaults are those of `train --task fields`."""

from pydantic import Field

from robustqa.settings import Settings
from robustqa.tasks.fields.spec import BASE_MODEL


class Variant(Settings):
    """A rate of zero leaves a part out."""

    model: str = BASE_MODEL  # a DistilBERT
    seed: int = 0  # of the new weights
    rank: int = 36
    layers: tuple[int, ...] = (3, 6)  # a word's vector, after so many layers
    emphases: tuple[float, ...] = (1, 1)
    lr: float = 3e-4
    up_factor: float = 1  # on the rate of a change's second factor
    norms_factor: float = 1  # on that of biases and layer norms
    depth_factor: float = 1  # on the lowest layer's, and less so on those above
    head_lr: float = 3e-3
    generator_factor: float = 1
    emphasis_lr: float = 0  # a learned emphasis of each dimension
    prototype_lr: float = 0  # the mean of a tag's words, as a part of its prior
    traits_lr: float = 0  # a word's traits, added to its tokens' embeddings
    decay: float = 0  # towards the start, as AdamW's
    generator_decay: float = 0
    momentum: float = 0.9
    dropout: float = 0.25  # but not of attention, which is the round's
    masking: float = 0  # the share of tokens that become [MASK]
    value_masking: float = 0  # more, among the values' tokens
    noise: float = 0  # on the embeddings
    feature_dropout: float = 0  # of dimensions, for a whole episode
    generator_dropout: float = 0  # of g's hidden units
    prior_dropout: float = 0  # the share of cuts without g
    share_noise: float = 0  # each update scales the change by up to this much more or less
    anchor: float = 0  # on the squared distance from the frozen encoder's standardised vectors
    likeness_anchor: float = 0  # on that between the two encoders' likenesses of words
    margin: float = 0  # added to the wrong tags' logits
    robustness: float = 0  # a row's loss counts as log(1 + this * loss) / this
    varied: float = 0  # the share of the loss from cuts with changed fields
    size_power: float = 0  # a cut counts by this power of its support's size
    dialogues: float = 1  # the weight of that corpus's episodes


class Round(Settings):
    """`base` holds for every variant that does not say otherwise."""

    variants: dict[str, dict[str, object]]
    base: dict[str, object] = Field(default_factory=dict)
    steps: int = 3000
    episodes: int = 1  # an update
    seed: int = 42  # of the episodes and the dropout
    attention_dropout: float = 0.25
    varied_cuts: int = 0  # beside the usual eight
    shares: tuple[float, ...] = (1, 0.8, 0.6)

    def each(self) -> list[Variant]:
        return [Variant.model_validate(self.base | own) for own in self.variants.values()]
