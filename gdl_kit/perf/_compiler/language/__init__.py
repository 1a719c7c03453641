"""Traces a model in the unified language into a small graph of operations. It needs no torch."""
