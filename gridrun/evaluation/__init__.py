"""Splits, metrics, the search and one trial: plain functions of arrays."""
