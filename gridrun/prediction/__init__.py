"""Predictions for new samples, from a run folder alone."""

from gridrun.prediction.api import predict

__all__ = ["predict"]
