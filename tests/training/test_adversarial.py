import numpy as np
import pytest
import torch
import transformers
from encoder_inputs import batch_of, load
from skorch.callbacks import Callback
from tiny_models import make_texts, save_tiny_encoder
from torch.nn import functional as F

from hypclf import HypEmoClassifier
from hypclf._training import adversarial

# Of such different lengths that an encoder that pads runs several blocks.
TEXTS = ["so very glad today " * 30, "i feel sad " * 9, *make_texts(4)[0]]
EPSILON = 0.2


def loss_of(vectors):
    return F.cross_entropy(vectors, torch.arange(len(vectors)))


def run_passes(encoder, scale=1.0, dtype=torch.float32, fill=False):
    """Return the two passes' losses, and the texts in the order that they ran in."""
    batch, texts = batch_of(encoder, TEXTS, fill=fill)
    losses = []

    def run_pass():
        vectors = encoder(batch, dtype)
        loss = loss_of(vectors)
        (loss * scale).backward()
        losses.append(loss.item())
        return loss.detach(), vectors.detach()

    total, _ = adversarial.adversarial_passes(run_pass, encoder, EPSILON)
    assert total.item() == pytest.approx(sum(losses))
    return losses, texts


def plain_passes(folder, texts):
    """The oracle: transformers' own model, on one text at a time."""
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    layer, embeddings = model.embeddings, []

    def loss_with(hook):
        with layer.register_forward_hook(hook):
            outputs = [model(**tokenizer(x, return_tensors="pt")) for x in texts]
        return loss_of(torch.cat([x.last_hidden_state.mean(dim=1) for x in outputs]))

    clean = loss_with(lambda layer, inputs, x: embeddings.append(x))
    slopes = list(torch.autograd.grad(clean, embeddings, retain_graph=True))
    length = torch.cat(embeddings, dim=1).norm(dim=2).mean().item()
    moved = loss_with(
        lambda layer, inputs, x: (
            x + EPSILON * length * F.normalize(slopes.pop(0), dim=2)
        )
    )
    (clean + moved).backward()
    return model, [clean.item(), moved.item()]


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "mpnet", "albert"])
def test_losses_and_gradients_match_plain_passes(tmp_path, model_type):
    folder = save_tiny_encoder(tmp_path, model_type)
    encoder = load(folder)
    losses, texts = run_passes(encoder)
    reference, expected = plain_passes(folder, texts)

    assert losses == pytest.approx(expected, rel=1e-4)
    assert losses[1] > losses[0]
    torch.testing.assert_close(
        gradients(encoder.model), gradients(reference), atol=1e-4, rtol=1e-3
    )


def test_a_decoder_has_the_rows_of_its_token_table_moved(tmp_path):
    encoder = load(save_tiny_encoder(tmp_path, "llama"))
    (clean, moved), _ = run_passes(encoder)
    assert moved > clean


def test_frozen_embeddings_are_moved_as_trained_ones_are(tiny_encoder):
    encoder = load(tiny_encoder)
    expected, _ = run_passes(encoder)
    encoder.train_only_top(1)
    assert run_passes(encoder)[0] == pytest.approx(expected)


def test_filler_changes_no_move(tiny_encoder):
    encoder = load(tiny_encoder)
    filled, _ = run_passes(encoder, fill=True)
    assert filled == pytest.approx(run_passes(encoder)[0])


@pytest.mark.parametrize("scale", [1e-12, 2.0**16])
def test_the_scale_of_the_loss_changes_no_move(tiny_encoder, scale):
    encoder = load(tiny_encoder)
    assert run_passes(encoder, scale)[0] == pytest.approx(run_passes(encoder)[0])


def test_an_overflow_moves_nothing(tiny_encoder):
    """float16's loss scaler overflows now and then, and just skips that step."""
    (clean, moved), _ = run_passes(load(tiny_encoder), scale=float("inf"))
    assert moved == clean


def test_an_encoder_that_pads_is_moved_in_bfloat16(tmp_path):
    encoder = load(save_tiny_encoder(tmp_path, "albert"))
    rough, _ = run_passes(encoder, dtype=torch.bfloat16)
    assert rough == pytest.approx(run_passes(encoder)[0], rel=0.02)


def test_embeddings_that_the_encoder_never_calls_are_refused(tiny_encoder, monkeypatch):
    monkeypatch.setattr(adversarial, "_embedding_layer", lambda _: torch.nn.Identity())
    with pytest.raises(ValueError, match=r"adversarial_epsilon.*BertModel"):
        run_passes(load(tiny_encoder))


def test_both_classifiers_learn_with_it(classifier, texts, labels):
    plain = classifier.fit(texts, labels).predict_proba(texts)
    classifier.set_params(adversarial_epsilon=0.05, micro_batch_size=10)
    assert classifier.fit(texts, labels).score(texts, labels) > 0.9
    assert not np.allclose(classifier.predict_proba(texts), plain)


def test_a_step_follows_the_mean_of_the_two_losses(tmp_path, texts, labels):
    class NoteGradient(Callback):
        def on_grad_computed(self, net, **kwargs):
            found.append(net.module_.head.linear.weight.grad.clone())

    found, losses = [], []
    folder = save_tiny_encoder(tmp_path, "bert", hidden_dropout_prob=0.0)
    clf = HypEmoClassifier(encoder=folder, head_init="random", dropout=0.0)
    clf.set_params(batch_size=len(texts), max_epochs=1, random_state=0)
    clf.set_params(skorch_callbacks=[NoteGradient()], precision="float32")
    for epsilon in (0, 1e-7, EPSILON):
        clf.set_params(adversarial_epsilon=epsilon).fit(texts, labels)
        losses.append(clf.history_[0]["train_loss"])

    torch.testing.assert_close(found[1], found[0])
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert losses[2] > 1.01 * losses[0]


def test_a_frozen_encoder_ignores_it(classifier, texts, labels):
    classifier.set_params(n_trainable_layers=0)
    plain = classifier.fit(texts, labels).predict_proba(texts)
    classifier.set_params(adversarial_epsilon=0.05).fit(texts, labels)
    np.testing.assert_array_equal(classifier.predict_proba(texts), plain)
