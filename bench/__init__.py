"""Foveal beside its peers. Run with bench/run."""
