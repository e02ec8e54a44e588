"""The stand-in refuses what CUDA refuses. With a GPU, these check that CUDA does."""

import copy
import pickle

import pytest
import torch
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

pytestmark = pytest.mark.usefixtures("gpu")


def ones(*shape, **options):
    return torch.ones(shape, device="cuda", **options)


def test_a_tensor_and_all_that_comes_of_it_are_on_the_gpu():
    layer = torch.nn.Linear(2, 2).cuda()
    x = torch.tensor([[1.0, 2.0]], device="cuda")
    layer(x).sum().backward()
    made = [x[0], x + 1, x.new_zeros(2), copy.deepcopy(x), x.half(), layer.weight.grad]
    assert {tensor.device for tensor in made} == {torch.device("cuda", 0)}
    assert x.cpu().is_cpu
    assert torch.zeros_like(x, device="cpu").is_cpu
    assert layer.weight.grad.cpu().numpy().tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    "mix",
    [
        lambda gpu, host: gpu + host,
        lambda gpu, host: torch.cat([host, gpu]),
        lambda gpu, host: host[gpu.long()],
        lambda gpu, host: gpu.index_select(0, host.long()),
        lambda gpu, host: host.sum().add_(gpu.sum()),
    ],
)
def test_devices_do_not_mix(mix):
    with pytest.raises(RuntimeError, match="device"):
        mix(ones(2), torch.ones(2))


def test_a_number_or_an_index_may_be_the_hosts():
    assert (ones(2) * torch.tensor(3.0))[torch.tensor([0])].tolist() == [3]


def test_a_saved_tensor_goes_back_to_its_gpu(tmp_path):
    torch.save(ones(2), tmp_path / "x")
    assert torch.load(tmp_path / "x").is_cuda
    assert torch.load(tmp_path / "x", map_location="cpu").is_cpu
    assert pickle.loads(pickle.dumps(ones(2))).is_cuda


def test_numpy_cannot_read_a_gpus_tensor():
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        ones(2).numpy()


@pytest.fixture
def no_waiting(gpu):
    torch.cuda.set_sync_debug_mode("error")
    yield
    torch.cuda.set_sync_debug_mode("default")


@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "wait",
    [
        *(float, bool, torch.Tensor.tolist, torch.Tensor.cpu, torch.nonzero),
        lambda x: x[x > 0],
        lambda x: torch.ones(1).to(x.device),
        lambda x: torch.tensor([1.0], device=x.device),
    ],
)
def test_the_host_waits_for_a_value_or_a_plain_copy(wait, mode):
    x = torch.ones(1).pin_memory().to("cuda", non_blocking=True) + 1
    with pytest.raises(RuntimeError, match="synchronizing CUDA"), mode():
        wait(x)


def test_a_graph_runs_only_when_replayed_and_on_the_memory_that_it_recorded():
    x, total, factor = ones(2), ones(2), 2
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = factor * x
        total += product
    assert total.tolist() == [1, 1]

    x.fill_(5)
    factor = 100
    graph.replay()
    graph.replay()
    assert product.tolist() == [10, 10]
    assert total.tolist() == [21, 21]


def test_the_gpu_has_a_generator_of_its_own_which_each_replay_draws_from():
    hosts_state, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first = torch.rand(4, device="cuda").tolist()
    torch.cuda.set_rng_state(state)
    assert torch.rand(4, device="cuda").tolist() == first

    graph, draws = torch.cuda.CUDAGraph(), set()
    with torch.cuda.graph(graph):
        noise = torch.rand(4, device="cuda")
    for _ in range(3):
        graph.replay()
        draws.add(tuple(noise.tolist()))
    assert len(draws) == 3
    assert torch.equal(torch.get_rng_state(), hosts_state)


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_autocast_acts_on_its_own_device_alone(kind):
    with torch.autocast(kind, torch.bfloat16):
        for x in torch.ones(2, 2), ones(2, 2):
            assert ((x @ x).dtype == torch.bfloat16) == (x.device.type == kind)


def test_flash_attention_and_its_gradients_are_those_of_each_text_alone():
    inputs = torch.randn(3, 12, 2, 8, generator=torch.Generator().manual_seed(0))
    exact, short = inputs.requires_grad_(), inputs.detach().half().cuda()
    offsets = torch.tensor([0, 7, 12], dtype=torch.int32, device="cuda")
    found = varlen_attn(*short.requires_grad_(), offsets, offsets, 7, 7)
    texts = exact.transpose(1, 2).split([7, 5], dim=2)
    expected = torch.cat([scaled_dot_product_attention(*x) for x in texts], dim=1)
    for output in found, expected:
        output.square().sum().backward()
    tolerance = {"atol": 2e-2, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(found.cpu(), expected.transpose(0, 1), **tolerance)
    torch.testing.assert_close(short.grad.cpu(), exact.grad, **tolerance)
    with pytest.raises(RuntimeError, match="FlashAttention"):
        varlen_attn(*short.float(), offsets, offsets, 7, 7)
