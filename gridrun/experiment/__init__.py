"""The experiment file: its schema, and its expansion into trials."""

from gridrun.experiment.reading import parse_experiment, read_experiment
from gridrun.experiment.schema import Experiment

__all__ = ["Experiment", "parse_experiment", "read_experiment"]
