"""A plug-in learner that holds a sweep at a known point. It knows only its machine's home."""

import os
import signal
import time
import uuid
from pathlib import Path

from sklearn.linear_model import Ridge

from gridrun.learners.base import Learner

FREE_FITS = 12


class Gated(Learner):
    """While ~/gate/closed exists, fits after the first few wait, and leave a sign of that."""

    def __init__(self, name: str = "first"):
        self.name = name

    @classmethod
    def default_space(cls, problem):
        return {}

    def fit(self, X, y):
        gate = Path.home() / "gate"
        if (gate / "closed").exists():
            (gate / f"{self.name}-{uuid.uuid4()}.fit").touch()
            if len(list(gate.glob(f"{self.name}-*.fit"))) > FREE_FITS:
                (gate / f"{self.name}.waiting").touch()
                while (gate / "closed").exists():
                    time.sleep(0.1)
        self.model_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


# As the kernel would end a driver that runs out of memory.
if (Path.home() / "no-memory").exists():
    os.kill(os.getpid(), signal.SIGKILL)
