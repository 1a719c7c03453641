"""torch_cluster's point search, sampling and coarsening. All run on the host."""

from gdl_kit.ops._points.coarsen import graclus_cluster, grid_cluster
from gdl_kit.ops._points.fps import fps
from gdl_kit.ops._points.neighbors import knn, knn_graph, nearest, radius, radius_graph

__all__ = [
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "radius",
    "radius_graph",
]
