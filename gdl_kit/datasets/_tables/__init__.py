"""Reads users' tables, and builds graphs from them."""
