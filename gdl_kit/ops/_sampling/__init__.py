"""Neighbour sampling, random walks and partitioning: work on graph structure, done on the host."""

from gdl_kit.ops._sampling.neighbors import hetero_neighbor_sample, neighbor_sample
from gdl_kit.ops._sampling.partition import metis
from gdl_kit.ops._sampling.walks import random_walk, walk_csr

__all__ = ["hetero_neighbor_sample", "metis", "neighbor_sample", "random_walk", "walk_csr"]
