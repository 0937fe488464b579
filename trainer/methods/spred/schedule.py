"""The paper's schedule, with an epoch to a round."""

from functools import partial

from spred_reid.trainer.methods.schedule import Round, Schedule

LEARNING_RATE = 0.008
DANET_ITERATIONS = 20_000
_BATCH_SIZE = 128
_PSEUDO_LABELS_FROM, _REFRESH_EVERY = 20, 5


def paper_schedule(*, first_step: bool) -> Schedule:
    rounds = [
        Round(
            iterations=lambda tracks: max(15, tracks // _BATCH_SIZE),
            rate=partial(_rate, epoch),
            scale=1,
            labelling_scale=1,
            # A refresh is first used in the next epoch, so earlier ones would never be.
            refreshes_pseudo_labels=epoch % _REFRESH_EVERY == 0
            and epoch >= _PSEUDO_LABELS_FROM - _REFRESH_EVERY,
            learns_from="labels" if epoch < _PSEUDO_LABELS_FROM else "earlier",
            number=epoch,
        )
        for epoch in range(80 if first_step else 60)
    ]
    return Schedule(rounds, _BATCH_SIZE, frozen=None, sgd_rate=LEARNING_RATE)


def _rate(epoch: int, _progress: float) -> float:
    return min(0.01 + 0.099 * epoch, 1) * 0.1 ** ((epoch >= 20) + (epoch >= 50))
