"""Classifiers that go wrong on cue."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from sklearn.linear_model import LogisticRegression


class Failing(LogisticRegression):
    def fit(self, X, y):
        raise FloatingPointError("it diverged")


class Unexplainable(LogisticRegression):
    def predict_proba(self, X):
        if len(X) > 1500:  # No fold is that large.
            raise MemoryError("too many rows")
        return super().predict_proba(X)


class Endless(LogisticRegression):
    def fit(self, X, y):
        Path("fitting").touch()
        time.sleep(3600)


class Fatal(LogisticRegression):
    """The first to find the file that FATAL_FUSE names takes it, and kills its own process."""

    def fit(self, X, y):
        with suppress(KeyError, FileNotFoundError):
            Path(os.environ["FATAL_FUSE"]).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X, y)
