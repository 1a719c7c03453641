"""Ordinary programs on the emulated device. test_emulator.py runs this file in a child process."""

import copy
import inspect
import io
import math
import pickle
import subprocess
import sys
import threading
from importlib.util import find_spec

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

import gdl_kit

# The functions of the 1.19 bridge's torch.hpu in eager mode, three of 1.24's, and their parameters.
BRIDGE = {
    "": """init is_initialized is_available device_count current_device synchronize seed seed_all
        initial_seed is_bf16_supported get_rng_state_all get_arch_list get_gencode_flags
        get_sync_debug_mode getDeterministic is_autocast_hpu_enabled get_autocast_hpu_dtype
        enable_dynamic_shape disable_dynamic_shape get_dynamic_shape_status enable_optim_output_sif
        disable_optim_output_sif enable_inference_mode disable_inference_mode enable_quantization
        disable_quantization disable_const_section_serialization enable_matmul3d_2d_reshape
        disable_matmul3d_2d_reshape recompute_sdp_enabled is_inference_mode_enabled
        is_matmul3d_2d_reshape_enabled""",
    "device": """get_device_name get_device_capability get_device_properties set_device device
        memory_usage utilization max_memory_allocated memory_allocated reset_peak_memory_stats
        reset_accumulated_memory_stats memory_stats memory_summary memory_reserved memory_cached
        max_memory_reserved max_memory_cached mem_get_info get_rng_state current_stream
        default_stream formatted_memory_stats""",
    "seed": "manual_seed manual_seed_all",
    "stream": "stream set_stream StreamContext get_stream_info",
    "enabled": "set_autocast_hpu_enabled enable_recompute_sdp",
    "name": "metric_global metric_localcontext",
    "dtype": "set_autocast_hpu_dtype",
    "val": "setDeterministic",
    "obj": "device_of",
    "debug_mode": "set_sync_debug_mode",
    "enable_recompute": "sdp_kernel",
    "enable_timing": "Event",
    "new_states": "set_rng_state_all",
    "new_state device": "set_rng_state",
    "self stream": "record_stream",
    "file_name format": "metrics_dump",
    "device peer_device": "can_device_access_peer",
    "device priority kwargs": "Stream",
    "path clear_path use_compression": "enable_const_section_serialization",
}


def test_torch_hpu_has_the_bridges_names_and_no_others():
    ours = {
        name: " ".join(inspect.signature(member).parameters)
        for name, member in vars(torch.hpu).items()
        if callable(member) and not name.startswith("_") and not name.endswith(("Tensor", "Found"))
    }
    assert ours == {
        name: parameters for parameters, names in BRIDGE.items() for name in names.split()
    }
    for name in ("empty_cache", "wrap_in_hpu_graph", "HPUGraph", "amp"):
        with pytest.raises(AttributeError, match=f"no attribute '{name}'"):
            getattr(torch.hpu, name)


def test_it_says_what_it_is(capsys):
    import habana_frameworks.torch.core as htcore

    gdl_kit.gaudi.emulate()  # a second call is harmless
    assert htcore.mark_step() is None
    assert gdl_kit.setup().type == "hpu"
    assert "emulated" in capsys.readouterr().out
    assert gdl_kit.device.is_emulated() and not gdl_kit.device.is_emulated("cpu")
    assert repr(torch.hpu.FloatTensor([1.5])) == "tensor([1.5000], device='hpu:0')"


def test_what_accelerate_and_transformers_ask():
    import habana_frameworks.torch.distributed.hccl  # noqa: F401
    import habana_frameworks.torch.utils.experimental as htexp

    assert find_spec("habana_frameworks") and find_spec("habana_frameworks.torch")
    assert torch.get_device_module("hpu").is_available()
    assert htexp._get_device_type() != htexp.synDeviceType.synDeviceGaudi
    assert htexp._is_fp16_supported()
    state = torch.hpu.random.get_rng_state_all()  # a Trainer's checkpoint holds this
    first = torch.rand(2, device="hpu")
    torch.hpu.random.set_rng_state_all(state)
    assert torch.rand(2, device="hpu").equal(first)


def test_is_hpu():
    def sign(x):
        return x if x.is_hpu else -x

    x = torch.ones(1, device="hpu")
    assert x.is_hpu and nn.Parameter(x).is_hpu and not x.cpu().is_hpu
    compiled = torch.compile(sign, backend="hpu_backend", fullgraph=True)
    assert (compiled(x).item(), compiled(x.cpu()).item()) == (1, -1)


@pytest.mark.parametrize("name", ["inference_mode", "matmul3d_2d_reshape"])
def test_a_switch_reads_back(name):
    is_enabled = getattr(torch.hpu, f"is_{name}_enabled")
    getattr(torch.hpu, f"enable_{name}")()
    assert is_enabled()
    getattr(torch.hpu, f"disable_{name}")()
    assert not is_enabled()


def test_no_time_is_reported():
    start, end = torch.hpu.Event(enable_timing=True), torch.hpu.Event(enable_timing=True)
    with torch.hpu.stream(stream := torch.hpu.Stream()):
        start.record()
        end.record(stream)
    stream.wait_stream(torch.hpu.current_stream())
    end.synchronize()
    with pytest.warns(UserWarning, match="no clock"):
        assert math.isnan(start.elapsed_time(end))
    with pytest.warns(UserWarning, match="not emulated"):
        assert math.isnan(dict(torch.hpu.metric_global("graph_compilation").stats())["TotalTime"])


def trained(build, inputs, device, optimizer=torch.optim.Adam, compile=False):
    torch.manual_seed(0)
    model, inputs = build().to(device), [part.to(device) for part in inputs()]
    optimizer = optimizer(model.parameters(), lr=0.01)
    forward = gdl_kit.device.compile(model, device, fullgraph=True) if compile else model
    for _ in range(4):
        optimizer.zero_grad()
        result = forward(*inputs)
        F.dropout(result[0] if isinstance(result, tuple) else result).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert all(value.device.type == device for value in model.state_dict().values())
    return {name: value.cpu() for name, value in model.state_dict().items()}


def graph():
    return torch.randn(20, 4), torch.randint(20, (2, 60))


def sequences():
    return [torch.randn(5, 3, 4)]


@pytest.mark.parametrize("layer", [GCNConv, GATConv, SAGEConv])
def test_pyg_trains_to_the_cpus_very_weights(layer):
    on_card, on_cpu = (trained(lambda: layer(4, 3), graph, device) for device in ("hpu", "cpu"))
    assert_close(on_card, on_cpu, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (lambda: nn.LSTM(4, 3, 2, bidirectional=True), sequences),
        (lambda: nn.GRU(4, 3), sequences),
        (lambda: nn.RNN(4, 3), sequences),
        (lambda: nn.Sequential(nn.Conv1d(3, 2, 2), nn.BatchNorm1d(2), nn.MaxPool1d(2)), sequences),
        (lambda: nn.Sequential(nn.LayerNorm(4), nn.GroupNorm(1, 3), nn.PReLU()), sequences),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8), sequences),
        (lambda: nn.Embedding(9, 3), lambda: [torch.randint(9, (4, 2))]),
        (lambda: nn.EmbeddingBag(9, 3), lambda: [torch.randint(9, (4, 2))]),
    ],
)
def test_modules(build, inputs):
    assert_close(*(trained(build, inputs, device, torch.optim.SGD) for device in ("hpu", "cpu")))


@pytest.mark.parametrize("name", ["AdamW", "RMSprop", "Adagrad", "NAdam", "Adadelta"])
def test_optimizers(name):
    optimizer = getattr(torch.optim, name)
    assert_close(
        *(trained(lambda: nn.Linear(4, 2), sequences, d, optimizer) for d in ("hpu", "cpu"))
    )


def test_compiled_training_equals_eager():
    def build():
        return GCNConv(4, 3, add_self_loops=False)

    assert_close(trained(build, graph, "hpu", compile=True), trained(build, graph, "cpu"))


def test_packed_sequences():
    packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4, device="hpu"), [3, 1])
    padded, lengths = nn.utils.rnn.pad_packed_sequence(nn.GRU(4, 5).to("hpu")(packed)[0])
    assert (padded.shape, padded.device.type, lengths.tolist()) == ((3, 2, 5), "hpu", [3, 1])


@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load_keep_device_and_sharing(zipped):
    whole = torch.arange(6.0, device="hpu")
    torch.save([whole, whole[2:]], file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    loaded, view = torch.load(io.BytesIO(file.getvalue()))
    view += 10
    assert (loaded.device.type, loaded.tolist()) == ("hpu", [0, 1, 12, 13, 14, 15])
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")[0].is_cpu


def test_copies():
    model = nn.Linear(2, 2).to("hpu")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin.weight, model.weight)
        assert twin.weight.data_ptr() != model.weight.data_ptr()


def test_views_out_and_resize():
    x = torch.zeros(2, 3, device="hpu")
    x.t()[1].add_(1)
    assert x.tolist() == [[0, 1, 0]] * 2
    out = torch.empty(0, device="hpu")
    assert torch.cat([x, x], out=out) is out
    assert out.resize_(100)[:3].tolist() == [0, 1, 0]
    assert x[torch.tensor([1])].shape == (1, 3)  # CPU indices are allowed


def test_a_gradient_that_torch_never_allocates():
    x = torch.ones(2, device="hpu", requires_grad=True)
    x.sgn().sum().backward()
    assert x.grad.tolist() == [0, 0]


def test_inference_mode():
    layer, inputs = GCNConv(4, 3).to("hpu"), [part.to("hpu") for part in graph()]
    with torch.inference_mode():
        result = layer(*inputs)
    assert result[0].is_inference()
    assert_close(result, layer(*inputs))


def test_generators_and_seeding():
    def draw(**options):
        return torch.rand(3, device="hpu", **options).tolist()

    torch.hpu.manual_seed(1)
    state, first = torch.hpu.get_rng_state(), draw()
    assert draw() != first
    torch.hpu.set_rng_state(state)
    with torch.random.fork_rng(device_type="hpu"):
        assert draw() == first
    assert draw() == first
    generator = torch.Generator("hpu").manual_seed(1)
    assert generator.device.type == "hpu"
    assert draw(generator=generator) == first != draw(generator=generator)
    assert draw(generator=torch.Generator().manual_seed(1)) == first  # a card takes the CPU's too
    assert draw(generator=torch.hpu.random.default_generators[0].manual_seed(1)) == first


def test_autocast_follows_the_bridges_lists():
    x, layer = torch.ones(2, 2, device="hpu"), nn.Linear(2, 2).to("hpu")
    with torch.autocast("hpu", dtype=torch.bfloat16):
        lowered = [layer(x), x * x, x.mean(), x.softmax(0), F.layer_norm(x, [2], layer.bias)]
        kept = [x + x, lowered[0].exp(), F.mse_loss(lowered[0], x)]
    assert {value.dtype for value in lowered} == {torch.bfloat16}
    assert {value.dtype for value in kept} == {torch.float32}
    kept[-1].backward()
    assert layer.weight.grad.dtype == torch.float32


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_with_workers_and_pinned_memory(start):
    data = TensorDataset(torch.arange(8.0))
    loader = DataLoader(data, 4, num_workers=1, pin_memory=True, multiprocessing_context=start)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    assert sum(batch.to("hpu", non_blocking=True).sum() for batch in batches).item() == 28


def test_memory_counters():
    torch.hpu.reset_peak_memory_stats()
    before = torch.hpu.memory_allocated()
    x = torch.empty(1000, device="hpu")
    view = x[:10]
    del x
    assert torch.hpu.memory_allocated() == before + 4000
    del view
    assert torch.hpu.memory_stats()["InUse"] == before
    assert torch.hpu.max_memory_allocated() == before + 4000
    assert "emulated" in torch.hpu.memory_summary()


def test_backward_in_another_thread_and_checkpointing():
    x = torch.ones(2, device="hpu", requires_grad=True)
    loss = torch.utils.checkpoint.checkpoint(torch.square, x, use_reentrant=False).sum()
    thread = threading.Thread(target=loss.backward)
    thread.start()
    thread.join()
    assert x.grad.tolist() == [2, 2]


def test_profiler_records_the_host():
    with torch.profiler.profile(activities=gdl_kit.device.profiler_activities()) as profile:
        torch.ones(2, 2, device="hpu").mm(torch.ones(2, 2, device="hpu"))
    assert [event.name for event in profile.events()].count("aten::mm") == 1


def test_ddp_over_hccl(tmp_path):
    torch.distributed.init_process_group("hccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1).to("hpu"))
        model(torch.ones(3, 2, device="hpu")).sum().backward()
        assert model.module.weight.grad.tolist() == [[3, 3]]
    finally:
        torch.distributed.destroy_process_group()


def sparse_backward():
    nn.Embedding(3, 2, sparse=True).to("hpu")(torch.tensor([1], device="hpu")).sum().backward()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: torch.eye(2).to_sparse().to("hpu"), "SparseHPU"),
        (lambda x: x.to_sparse(), "SparseHPU"),
        (lambda x: torch.eye(2).to_sparse() @ x, "SparseHPU"),
        (lambda x: sparse_backward(), "_sparse_coo_tensor_with_dims_and_tensors.*SparseHPU"),
        (lambda x: x.to(torch.complex64), "Complex datatype is not supported on HPU"),
        (lambda x: torch.fft.fft(x), "Complex datatype is not supported on HPU"),
        (lambda x: x + torch.ones(2), "Expected all tensors to be on the HPU device"),
        (lambda x: torch.cat([x, torch.ones(2, 2)]), "Expected all tensors to be on the HPU"),
        (lambda x: nn.Linear(2, 2)(x), "Expected all tensors to be on the HPU device"),
        (lambda x: torch.ones(2)[x[0].long()], "Expected all tensors to be on the HPU device"),
        (lambda x: x.to("hpu:1"), "habana active device: 1 != 0"),
        (lambda x: torch.zeros(1, device="hpu:1"), "habana active device: 1 != 0"),
        (lambda x: x.numpy(), "can't convert hpu:0 device type tensor to numpy"),
    ],
)
def test_what_fails_on_a_card_fails_here(mistake, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(2, 2, device="hpu"))


def test_it_can_start_after_torch_has_been_used():
    program = (
        "import torch, gdl_kit; torch.ones(1, requires_grad=True).sum().backward(); "
        "gdl_kit.gaudi.emulate(); x = torch.ones(1, device='hpu', requires_grad=True); "
        "(x * 3).sum().backward(); print(x.grad, torch.Generator('hpu').device.type)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "tensor([3.], device='hpu:0') hpu\n"
