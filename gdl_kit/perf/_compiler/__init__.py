"""Traces a model in the model language, and writes it out for each back end."""
