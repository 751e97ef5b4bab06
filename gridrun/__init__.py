"""Resumable sweeps over feature reducers and learners for drug-response prediction."""
