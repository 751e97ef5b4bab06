"""Sweeps as Ray jobs: `remote` is the submitter's side, and `head` what its jobs run."""
