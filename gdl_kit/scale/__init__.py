"""For graphs that outgrow one card: the ideas of Quiver (Tan et al., 2023), on any device.

topology = CSRTopo(edge_index, num_nodes=len(x))
sampler = GraphSageSampler(topology, [25, 10])
feature = Feature(device_cache_size="200M", csr_topo=topology).from_cpu_tensor(x)
n_id, batch_size, adjs = sampler.sample(targets)
out = model(feature[n_id], [adj.to(device) for adj in adjs])[:batch_size]
"""

from gdl_kit.scale._distributed import DistFeature, PartitionInfo
from gdl_kit.scale._feature import Feature
from gdl_kit.scale._load import Load, poisson_load
from gdl_kit.scale._metrics import access_probability, sampled_graph_size
from gdl_kit.scale._mixed import MixedGraphSageSampler, SampleJob
from gdl_kit.scale._partition import load_quiver_feature_partition, quiver_partition_feature
from gdl_kit.scale._plain.graph_format import InvalidGraph
from gdl_kit.scale._plain.graph_server import GraphServer
from gdl_kit.scale._plain.model import ServingWarning
from gdl_kit.scale._plain.node_server import NodeServer
from gdl_kit.scale._ranks import Rank, process_group, rank_batches
from gdl_kit.scale._requests import Overloaded, ServerClosed
from gdl_kit.scale._routing import LatencyCurve, Router
from gdl_kit.scale._sample import Adj, Sample
from gdl_kit.scale._sampler import GraphSageSampler
from gdl_kit.scale._server import InferenceServer
from gdl_kit.scale._topology import CSRTopo

__all__ = [
    "Adj",
    "CSRTopo",
    "DistFeature",
    "Feature",
    "GraphSageSampler",
    "GraphServer",
    "InferenceServer",
    "InvalidGraph",
    "LatencyCurve",
    "Load",
    "MixedGraphSageSampler",
    "NodeServer",
    "Overloaded",
    "PartitionInfo",
    "Rank",
    "Router",
    "Sample",
    "SampleJob",
    "ServerClosed",
    "ServingWarning",
    "access_probability",
    "load_quiver_feature_partition",
    "poisson_load",
    "process_group",
    "quiver_partition_feature",
    "rank_batches",
    "sampled_graph_size",
]
