"""The network and the loss that a `DANClassifier`'s options and labels select."""

from paravec_jax.errors import ParavecError
from paravec_jax.estimators.labels import Labels
from paravec_jax.losses.dan import Head
from paravec_jax.models.dan import DAN
from paravec_jax.objectives import heads
from paravec_jax.options.dan import DANOptions


def build_network(options: DANOptions, labels: Labels) -> DAN:
    """The network of resolved `options`."""
    ranking = options.head == "ranking"
    class_count = len(labels.classes)
    return DAN(
        options.dim, options.hidden, class_count, options.pooling, ranking, options.init_range
    )


def select_head(options: DANOptions, labels: Labels) -> Head:
    """The loss for the format of `labels`."""
    if options.head == "softmax":
        return heads.binary_cross_entropy if labels.is_multilabel else heads.cross_entropy
    if labels.is_multilabel:
        raise ParavecError('head="ranking" needs one label for each text. Use head="softmax".')
    return heads.margin_ranking
