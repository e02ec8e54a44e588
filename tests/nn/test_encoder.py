import contextlib
import copy

import pytest
import torch
import transformers
from encoder_inputs import batch_of, load
from tiny_models import make_texts, save_tiny_encoder

from hypclf._nn import layers, packing
from hypclf._nn.devices import to_device
from hypclf._nn.encoder import PACKED_MODELS, Encoder
from hypclf._nn.packing import split_into_blocks

FLASH = ["bert", "roberta", "xlm-roberta", "distilbert", "electra", "modernbert"]
PACKED = [*FLASH, "mpnet"]
PLAIN = ["albert", "deberta-v2"]
# The long ones pass ModernBERT's window, and need blocks of their own.
TEXTS = [
    "so very glad today " * 30,
    "i feel sad " * 9,
    ("i am proud", "really so very proud now"),
    *make_texts(7)[0],
    "",
]


def one_text_at_a_time(folder, texts, pooling):
    """The oracle: transformers' own tokenizer and model, with no padding at all."""
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    vectors = []
    for text in texts:
        segments = [text] if isinstance(text, str) else text
        states = model(**tokenizer(*segments, return_tensors="pt")).last_hidden_state[0]
        vectors.append(states[0] if pooling == "cls" else states.mean(dim=0))
    return model, torch.stack(vectors)


def gradients(model, vectors):
    direction = torch.randn(vectors.shape, generator=torch.Generator().manual_seed(0))
    (vectors.cpu() * direction).sum().backward()
    named = model.named_parameters()
    return {name: p.grad.cpu() for name, p in named if p.grad is not None}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("pooling", ["mean", "cls"])
@pytest.mark.parametrize("model_type", PACKED + PLAIN)
def test_outputs_and_gradients_match_transformers(tmp_path, model_type, pooling):
    folder = save_tiny_encoder(tmp_path, model_type)
    encoder = load(folder, pooling)
    batch, texts = batch_of(encoder, TEXTS)
    reference, expected = one_text_at_a_time(folder, texts, pooling)

    assert encoder.packed == (model_type in PACKED)
    vectors = encoder(batch)
    torch.testing.assert_close(vectors, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        gradients(encoder.model, vectors),
        gradients(reference, expected),
        atol=1e-4,
        rtol=1e-3,
    )
    with torch.no_grad():  # Prediction takes another attention kernel.
        torch.testing.assert_close(encoder(batch), expected, atol=1e-5, rtol=1e-4)


def test_every_packed_model_is_compared_with_transformers():
    configs = map(transformers.AutoConfig.for_model, PACKED)
    names = {transformers.MODEL_MAPPING[type(config)].__name__ for config in configs}
    assert names == PACKED_MODELS


def test_mpnet_skips_the_position_of_a_written_pad(tmp_path):
    folder = save_tiny_encoder(tmp_path, "mpnet")
    encoder = load(folder)
    batch, texts = batch_of(encoder, ["so [PAD] glad [PAD] now", "i am [PAD] sad", "a"])
    _, expected = one_text_at_a_time(folder, texts, "mean")
    assert (batch.ids == encoder.pad_id).sum() == 3
    torch.testing.assert_close(encoder(batch), expected, atol=1e-5, rtol=1e-4)


def test_a_causal_bert_takes_the_plain_path(tmp_path):
    folder = save_tiny_encoder(tmp_path, "bert", is_decoder=True)
    encoder = load(folder)
    batch, texts = batch_of(encoder, TEXTS)
    _, expected = one_text_at_a_time(folder, texts, "mean")
    torch.testing.assert_close(encoder(batch), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "mpnet", "albert"])
def test_bfloat16_is_near_float32(tmp_path, model_type):
    encoder = load(save_tiny_encoder(tmp_path, model_type))
    batch, _ = batch_of(encoder, TEXTS)
    rough, exact = encoder(batch, torch.bfloat16), encoder(batch)
    assert 0 < (rough - exact).abs().max() < 0.1


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model_type", [*PACKED, "albert"])
def test_gpu_matches_transformers_on_the_cpu(tmp_path, model_type, dtype):
    folder = save_tiny_encoder(tmp_path, model_type)
    encoder = load(folder).cuda()
    batch, texts = batch_of(encoder, TEXTS, fill=model_type in FLASH)
    reference, expected = one_text_at_a_time(folder, texts, "mean")

    vectors = encoder(to_device(batch, torch.device("cuda")), dtype)
    tolerance = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 5e-2}[dtype]
    torch.testing.assert_close(vectors.cpu(), expected, atol=tolerance, rtol=0)
    ours, theirs = (
        torch.cat([gradient.flatten() for gradient in found.values()])
        for found in (gradients(encoder.model, vectors), gradients(reference, expected))
    )
    assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize("model_type", FLASH)
def test_the_flash_path_reads_no_value_from_a_tensor(tmp_path, monkeypatch, model_type):
    """A CUDA graph needs that, and tensors on the meta device have no values."""
    monkeypatch.setattr(Encoder, "uses_flash_attention", lambda *_: True)
    encoder = load(save_tiny_encoder(tmp_path, model_type)).train()
    batch, _ = batch_of(encoder, TEXTS, fill=True)
    with encoder.training_on(batch.ids):
        on_meta = copy.deepcopy(encoder).to("meta")
    with monkeypatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
        vectors = on_meta(to_device(batch, torch.device("meta")))
    vectors.sum().backward()
    assert vectors.shape == (len(TEXTS), 16)
    assert on_meta.model.get_input_embeddings().weight.grad is not None


def test_filler_changes_no_text(tiny_encoder):
    encoder = load(tiny_encoder)
    filled, _ = batch_of(encoder, TEXTS, fill=True)
    assert len(filled.ids) % 128 == 0
    torch.testing.assert_close(encoder(filled), encoder(batch_of(encoder, TEXTS)[0]))


def test_linear_layers_see_no_padding(tiny_encoder):
    encoder = load(tiny_encoder)
    batch, _ = batch_of(encoder, TEXTS)
    seen = set()
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(
                lambda _, x: seen.add(x[0].shape[:-1].numel())
            )
    encoder(batch)
    assert seen == {sum(batch.lengths)}


def test_one_long_text_does_not_widen_the_short_ones(tiny_encoder):
    batch, _ = batch_of(load(tiny_encoder), ["so " * 120] + ["i am glad"] * 31)
    cells = sum(block.tokens.numel() for block in split_into_blocks(batch, 256))
    assert cells < 2 * len(batch.ids) < 32 * 122 / 4


@pytest.mark.parametrize(("model_type", "limit"), [("bert", 130), ("roberta", 128)])
def test_max_length_stays_within_the_positions(tmp_path, model_type, limit):
    encoder = load(save_tiny_encoder(tmp_path, model_type))
    batch, _ = batch_of(encoder, ["so " * 500])
    assert batch.lengths == [limit]
    assert encoder(batch).isfinite().all()


@pytest.mark.parametrize("n_threads", [1, 2])
def test_truncated_texts_are_marked(tiny_encoder, monkeypatch, n_threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    tokenizer = Encoder.from_pretrained(
        tiny_encoder, pooling="cls", max_length=6
    ).tokenizer
    table = tokenizer(
        ["so " * 4, "so " * 5, "x" * 10**7, ("so", "so " * 3), ("so", "a")]
    )
    assert table.truncated.tolist() == [False, True, True, True, False]
    assert table.lengths.tolist() == [6, 6, 3, 6, 5]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("model_type", ["bert", "mpnet", *PLAIN])
def test_training_the_active_rows_equals_training_the_table(tmp_path, model_type):
    def train(encoder):
        trained = [p for p in encoder.parameters() if p.requires_grad]
        optimizer = torch.optim.Adam(trained, lr=0.01, eps=1e-4)
        for _ in range(3):
            optimizer.zero_grad()
            encoder(batch)[:, 0].sum().backward()
            optimizer.step()

    folder = save_tiny_encoder(tmp_path, model_type)
    whole, active = load(folder), load(folder)
    batch, _ = batch_of(whole, ["i am glad", "so sad"])
    unseen, _ = batch_of(whole, ["unused glad"])
    train(whole)
    with active.training_on(batch.ids):
        assert len(active.model.get_input_embeddings().weight) == 7
        train(active)
        torch.testing.assert_close(active(unseen), whole(unseen))
        torch.testing.assert_close(active.state_dict(), whole.state_dict())
    torch.testing.assert_close(active.state_dict(), whole.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("model_type", ["bert", "modernbert", "mpnet"])
def test_kept_gradients_and_a_filler_change_no_gradient(tmp_path, model_type, dtype):
    def two_micro_batches(multiple):
        encoder.zero_grad()
        for texts in TEXTS[:3], TEXTS[3:]:
            batch, _ = batch_of(encoder, texts, multiple=multiple)
            assert len(batch.ids) % multiple == 0
            found = gradients(encoder.model, encoder(batch, dtype))
        return torch.cat([gradient.flatten() for gradient in found.values()])

    encoder = load(save_tiny_encoder(tmp_path, model_type))
    with encoder.training_on(batch_of(encoder, TEXTS)[0].ids):
        expected = two_micro_batches(1)
        with layers.kept_buffers(encoder, dtype):
            two_micro_batches(16)  # The next step must not see this one's gradients.
            found = two_micro_batches(16)
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    assert (found - expected).norm() < tolerance * expected.norm()


def test_dropout_draws_new_masks_of_any_size():
    first, second = (layers.Dropout(0.5)(torch.ones(2**21 + 999)) for _ in range(2))
    assert (first == second).float().mean().item() == pytest.approx(0.5, abs=0.005)


def test_onednn_predicts_as_the_default_library_does(tiny_encoder, monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    encoder = load(tiny_encoder)
    batch, _ = batch_of(encoder, TEXTS)
    expected = encoder(batch).detach()
    monkeypatch.setattr(layers, "prefers_onednn", lambda: True)
    with torch.inference_mode():
        torch.testing.assert_close(encoder(batch), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    x = torch.ones(333, 1001, requires_grad=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        y = layers.Dropout(p)(x)
    y.sum().backward()
    assert (y == 0).float().mean().item() == pytest.approx(p, abs=0.005)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    torch.testing.assert_close(x.grad, y.detach())
    assert layers.Dropout(p).eval()(x) is x


@pytest.mark.parametrize(
    ("built_in", "capability", "rocm", "kernel_runs", "expected"),
    [
        (True, 8, None, True, True),
        (True, 7, None, True, False),  # a T4
        (False, 8, None, False, False),  # Windows
        (True, 9, "7.0", True, True),
        (True, 10, "7.0", False, False),  # a Radeon that the kernels do not cover
    ],
)
def test_flash_attention_is_used_only_where_torch_has_it(
    monkeypatch, built_in, capability, rocm, kernel_runs, expected
):
    monkeypatch.setattr(
        torch.backends.cuda, "is_flash_attention_available", lambda: built_in
    )
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    monkeypatch.setattr(torch.version, "hip", rocm)
    monkeypatch.setattr(packing, "_flash_attention_runs", lambda *_: kernel_runs)
    gpu = torch.device("cuda")
    assert packing.has_flash_attention(gpu, torch.bfloat16, 64) == expected
    assert not packing.has_flash_attention(gpu, torch.float32, 64)


def test_the_probe_fails_where_there_is_no_kernel():
    assert not packing._flash_attention_runs(torch.device("cpu"), torch.bfloat16, 64)


def test_filled_batches_have_few_shapes_and_a_short_bound(tiny_encoder):
    table = load(tiny_encoder).tokenizer(make_texts(500)[0])
    batches = [table[:n].pack(fill=True) for n in range(250, 500)]
    assert len({(len(batch.ids), len(batch.lengths)) for batch in batches}) <= 12
    assert min(min(batch.lengths) for batch in batches) >= 1
    assert packing.length_bound(table[:32].pack(fill=True)) == 128
