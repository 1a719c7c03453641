"""What `gdl_kit.ops` offers to the kit's other packages, beyond its public names."""

from gdl_kit.ops._announcing import listeners
from gdl_kit.ops._checks import as_dim, check_floating, check_tensor
from gdl_kit.ops._graph.attention import attend
from gdl_kit.ops._graph.edges import full_precision
from gdl_kit.ops._graph.graph import graph_for_one_call
from gdl_kit.ops._host.arrays import draw_seed, to_array, untraced
from gdl_kit.ops._host.sorted_rows import Rows as EdgesByGroup
from gdl_kit.ops._host.sorted_rows import load_row_kernels, take_rows_on_host
from gdl_kit.ops._host.threads import allow_openmp_after_fork
from gdl_kit.ops._points.inputs import batch_to_ptr, ptr_to_batch
from gdl_kit.ops._points.spline import spline_conv
from gdl_kit.ops._sampling.inputs import Csr
from gdl_kit.ops._sampling.layers import sample_layers
from gdl_kit.ops._sampling.subgraphs import ego_sample, hgt_sample, subgraph
from gdl_kit.ops._sampling.walks import walk_csr
from gdl_kit.ops._scatter.reductions import widen
from gdl_kit.ops._scatter.safe_gather import gather as safe_gather
from gdl_kit.ops._scatter.safe_gather import gather_by_digits
from gdl_kit.ops._scatter.unsorted import scatter_like_pyg
from gdl_kit.ops._sparse.arguments import get_layout
from gdl_kit.ops._sparse.functional import ind2ptr, ptr2ind, spadd
from gdl_kit.ops._sparse.product import spmm_extreme
from gdl_kit.ops._sparse.rearrange import cat as sparse_cat
from gdl_kit.ops._sparse.reductions import reduction as sparse_reduction

__all__ = [  # noqa: RUF022 (grouped by who uses them)
    # For nn: the ops' argument checks, their rules of precision, and forms that suit a layer.
    "as_dim",
    "attend",
    "check_floating",
    "check_tensor",
    "full_precision",
    "graph_for_one_call",
    "scatter_like_pyg",
    "widen",
    # For scale, perf and gaudi: work on the host, and the gather that is safe on a card.
    "Csr",
    "EdgesByGroup",
    "allow_openmp_after_fork",
    "draw_seed",
    "gather_by_digits",
    "listeners",
    "load_row_kernels",
    "safe_gather",
    "sample_layers",
    "take_rows_on_host",
    "to_array",
    # For compat: functions of the compiled extensions that `gdl_kit.ops` does not make public.
    "ego_sample",
    "get_layout",
    "hgt_sample",
    "ind2ptr",
    "ptr2ind",
    "spadd",
    "sparse_cat",
    "sparse_reduction",
    "spline_conv",
    "spmm_extreme",
    "subgraph",
    "walk_csr",
    # For compat: what it needs to adapt the arguments of the others.
    "batch_to_ptr",
    "ptr_to_batch",
    "untraced",
]
