"""Batches of a few fixed shapes."""

from gdl_kit.nn._padding.buckets import Bucket
from gdl_kit.nn._padding.loader import PaddedLoader

__all__ = ["Bucket", "PaddedLoader"]
