"""The losses. Features are (B, D), of unit length unless said otherwise; classes are (B,)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, normalize, softplus


def prototype_loss(features: Tensor, classes: Tensor, prototypes: Tensor) -> Tensor:
    """Cross-entropy on the cosine to each of (C, D) prototypes."""
    return cross_entropy(features @ normalize(prototypes).T / 0.05, classes)


def triplet_loss(features: Tensor, classes: Tensor) -> Tensor:
    """Soft-margin loss on each crop's farthest match and nearest stranger, at any length."""
    squares = features.square().sum(dim=1)
    distance = (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same_person = classes[:, None] == classes
    farthest_match = distance.masked_fill(~same_person, -torch.inf).amax(dim=1)
    nearest_stranger = distance.masked_fill(same_person, torch.inf).amin(dim=1)
    return softplus(farthest_match - nearest_stranger).mean()


def proxy_loss(features: Tensor, classes: Tensor, proxies: Tensor, proxy_classes: Tensor) -> Tensor:
    """Draw a crop to its person's proxy in every camera, among (P, D) proxies of (P,) classes."""
    log_share = (features @ proxies.T / 0.07).log_softmax(dim=1)
    own = classes[:, None] == proxy_classes
    return -((log_share * own).sum(dim=1) / own.sum(dim=1)).mean()


def structure_loss(features: Tensor, old_features: Tensor, anchors: Tensor) -> Tensor:
    """KL(old || new) of how each crop relates to the last step's (A, D) unit anchors."""
    old, new = ((f @ anchors.T / 0.1).log_softmax(dim=1) for f in (old_features, features))
    return kl_div(new, old, log_target=True, reduction="batchmean")


def replay_loss(embeddings: Tensor, old_embeddings: Tensor) -> Tensor:
    """Return the mean cosine distance of crops from where the old network put them."""
    return 1 - (embeddings * old_embeddings).sum(dim=1).mean()
