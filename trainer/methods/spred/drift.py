"""Adaptive fusion (from LSTKC, AAAI 2024): the more a step changed, the more it is pulled back."""

from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.trainer.pseudo_labels.jaccard import in_blocks

_SHARPNESS = 100
_MAX_OLD_SHARE = 0.9


def old_share(old: Tensor, new: Tensor) -> float:
    """From the (N, D) features that the old and the new network give the same crops."""
    old, new = normalize(old), normalize(new)

    def change(block: slice) -> Tensor:
        before, after = ((_SHARPNESS * f[block] @ f.T).softmax(dim=1) for f in (old, new))
        return (after - before).abs().sum(dim=1)

    return min(float(in_blocks(change, old, len(old)).mean()), _MAX_OLD_SHARE)
