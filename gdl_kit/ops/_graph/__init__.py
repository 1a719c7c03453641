"""A graph that is prepared once, and aggregation over it."""

import torch

from gdl_kit.ops._graph.graph import Graph

__all__ = ["Graph"]

# Loading one only calls its constructor, which checks what it is given.
torch.serialization.add_safe_globals([Graph])
