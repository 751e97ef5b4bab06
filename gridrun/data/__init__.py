"""Input files as arrays with ids, and the simulated panel."""
