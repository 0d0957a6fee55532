"""What a sweep can vary. The defaults are those of `train --task fields`."""

from robustqa.settings import Settings


class Variant(Settings):
    """A rate of zero leaves a part out."""

    seed: int = 0  # of the new weights
    rank: int = 36
    middle_layer: int = 3  # a word's vector is that after so many layers, and after `last_layer`
    last_layer: int = 6
    middle_emphasis: float = 1
    lr: float = 3e-4
    up_factor: float = 1  # on the rate of a change's second factor
    norms_factor: float = 1  # on that of biases and layer norms
    depth_factor: float = 1  # on the lowest layer's, and less so on those above
    attention_factor: float = 1  # on that of attention's matrices
    feed_forward_factor: float = 1
    head_lr: float = 3e-3
    generator_factor: float = 1
    generator_spread: float = 1  # of g's first weights
    emphasis_lr: float = 0  # a learned emphasis of each dimension
    prototype_lr: float = 0  # the mean of a tag's words, as a part of its prior
    traits_lr: float = 0  # a word's traits, added to its tokens' embeddings
    decay: float = 0  # towards the start, as AdamW's
    generator_decay: float = 0
    momentum: float = 0.9
    dropout: float = 0.25  # but not of attention
    value_masking: float = 0  # the share of the values' tokens that become [MASK]
    noise: float = 0  # on the embeddings
    rank_dropout: float = 0  # of a change's ranks, for a whole episode
    feature_dropout: float = 0  # of dimensions, likewise
    generator_dropout: float = 0  # of g's hidden units
    prior_dropout: float = 0  # the share of cuts without g
    share_noise: float = 0  # each update scales the change by up to this much more or less
    support_gradient: float = 1  # on the gradient that reaches the encoder through the support
    margin: float = 0  # added to the wrong tags' logits
    robustness: float = 0  # a row's loss counts as log(1 + this * loss) / this
    size_power: float = 0  # a cut counts by this power of its support's size
    dialogues: float = 1  # the weight of that corpus's episodes


OTHER_VALUES: dict[str, tuple[float, ...]] = {
    "rank": (12,),
    "middle_layer": (1, 2, 4),
    "last_layer": (5,),
    "middle_emphasis": (0.6, 1.5),
    "lr": (6e-4,),
    "up_factor": (3,),
    "norms_factor": (0,),
    "depth_factor": (0.3, 3),
    "attention_factor": (0.2,),
    "feed_forward_factor": (0.2,),
    "generator_spread": (0.3, 3),
    "emphasis_lr": (2e-3,),
    "prototype_lr": (3e-3,),
    "traits_lr": (1e-3,),
    "decay": (3,),
    "generator_decay": (0.5,),
    "momentum": (0.97,),
    "dropout": (0.1,),
    "value_masking": (0.2,),
    "noise": (0.2,),
    "rank_dropout": (0.3,),
    "feature_dropout": (0.3,),
    "generator_dropout": (0.3,),
    "prior_dropout": (0.3,),
    "share_noise": (0.6,),
    "support_gradient": (0.3,),
    "margin": (2,),
    "robustness": (0.5,),
    "size_power": (1,),
    "dialogues": (0.3,),
}
