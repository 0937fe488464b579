"""`estimate FOLDER`, `learn FOLDER`, or `export FOLDER OLD_SHARE`.

Standard output carries events, one to a line. Writing one fails once the caller has gone, so the
trainer never outlives it for long.
"""

import sys
from pathlib import Path

from spred_reid.common.errors import DeclinedError, TrainingError
from spred_reid.trainer.engine.stages import Step
from spred_reid.trainer.job import Event, Workspace


def main(stage: str, folder: str, old_share: str = "0") -> int:
    try:
        step = Step(
            Workspace(Path(folder)),
            report=lambda task, done, total: Event("progress", task, done, total).emit(),
            note=lambda text: Event("note", text).emit(),
        )
        if stage == "estimate":
            step.estimate()
        elif stage == "learn":
            step.learn()
        else:
            step.export(float(old_share))
    except (DeclinedError, TrainingError) as error:
        Event("declined" if isinstance(error, DeclinedError) else "failed", str(error)).emit()
        return 1
    return 0


if __name__ == "__main__":
    sys.stdout = sys.stderr  # what libraries print must stay out of the events
    sys.exit(main(*sys.argv[1:]))
