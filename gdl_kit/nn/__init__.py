"""Layers and fixed-shape batches that suit Gaudi, with PyG's arguments and `state_dict` keys."""

from gdl_kit.nn._attention import GATConv, GATv2Conv, TransformerConv
from gdl_kit.nn._batch_norm import BatchNorm, masked
from gdl_kit.nn._convert import ConversionReport, convert
from gdl_kit.nn._convolutions import GCNConv, GINConv, SAGEConv
from gdl_kit.nn._embedding import Embedding
from gdl_kit.nn._padding.buckets import Bucket
from gdl_kit.nn._padding.loader import PaddedLoader
from gdl_kit.nn._pooling import global_add_pool, global_max_pool, global_mean_pool

__all__ = [
    "BatchNorm",
    "Bucket",
    "ConversionReport",
    "Embedding",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "PaddedLoader",
    "SAGEConv",
    "TransformerConv",
    "convert",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
    "masked",
]
