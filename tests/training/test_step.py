"""The step, against transformers' own padded model under a plain AdamW."""

import copy

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from tiny_models import make_texts, save_tiny_encoder
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModel

from hypclf import HypEmoClassifier
from hypclf._training import plan
from hypclf._training.step import Step

X, y = make_texts(96)
RATE, HEAD_RATE, DECAY, N_STEPS = 1e-3, 1e-2, 0.5, 6


@pytest.fixture
def clf(tmp_path, tree):
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return HypEmoClassifier(
        tree,
        encoder=save_tiny_encoder(tmp_path, "bert", **no_dropout),
        dropout=0.0,
        max_epochs=2,
        learning_rate=RATE,
        head_learning_rate=HEAD_RATE,
        weight_decay=DECAY,
        warmup_fraction=0,
        device="cpu",
        precision="float32",
        random_state=0,
    ).set_params(embedder__max_iter=2)


def train_plainly(folder, head, criterion, batches):
    model = AutoModel.from_pretrained(folder, add_pooling_layer=False)
    groups = [
        {"params": [p], "lr": rate, "weight_decay": DECAY * (p.ndim > 1) * decays}
        for module, rate in [(model, RATE), (head, HEAD_RATE)]
        for name, p in module.named_parameters()
        for decays in ["embeddings" not in name]
    ]
    optimizer = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / N_STEPS)
    parameters, norms = [*model.parameters(), *head.parameters()], []
    for number, (examples, codes) in enumerate(batches):
        tokens = examples.inputs.pack()
        ids = pad_sequence(tokens.ids.split(tokens.lengths), batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor(tokens.lengths)[:, None]
        states = model(ids, attention_mask=mask).last_hidden_state
        logits = head((states * mask[..., None]).sum(1) / mask.sum(1, True))["logits"]
        strength = np.interp(8 * number, plan._MARGINS_FADE, [1, 0])
        optimizer.zero_grad()
        for part, share in (model, max(strength, 0.5)), (head, strength):
            loss = F.cross_entropy(logits + share * criterion.margins(codes), codes)
            loss.backward(inputs=list(part.parameters()), retain_graph=True)
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, 1.0))
        optimizer.step()
        schedule.step()
    assert max(norms) > 1, "The clipping should have had work to do."
    return model, head


@pytest.mark.parametrize("fade", [(50, 150), (8, 24)], ids=["lasting", "fading"])
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({}, 1e-3), ({"micro_batch_size": 5}, 1e-3), ({"precision": "bfloat16"}, 0.15)],
    ids=["whole", "in parts", "bfloat16"],
)
def test_it_trains_as_plain_torch_does(clf, monkeypatch, fade, settings, tolerance):
    monkeypatch.setattr(plan, "_MARGINS_FADE", fade)
    seen, batches = {}, []

    class Watch(Callback):
        def on_train_begin(self, net, **kwargs):
            seen["head"] = copy.deepcopy(net.module_.head)
            seen["criterion"] = net.criterion_
            seen["start"] = copy.deepcopy(net.module_.state_dict())

        def on_batch_begin(self, net, batch, **kwargs):
            batches.append(batch)

    clf.set_params(skorch_callbacks=[Watch()], **settings).fit(X, y)
    model, head = train_plainly(clf.encoder, seen["head"], seen["criterion"], batches)

    for prefix, plain in ("encoder.model.", model), ("head.", head):
        # A key's bias changes no output, so Adam moves it by rounding errors alone.
        names = [name for name, _ in plain.named_parameters() if "key.bias" not in name]
        start, found = (
            torch.cat([state[prefix + name].flatten() for name in names])
            for state in (seen["start"], clf.module_.state_dict())
        )
        expected = torch.cat([plain.state_dict()[name].flatten() for name in names])
        assert (found - expected).norm() < tolerance * (expected - start).norm()


def test_it_reads_no_tensors_value_and_its_rates_are_tensors(clf, monkeypatch):
    reads, call = [], Step.__call__

    class NoteReads(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten._local_scalar_dense.default:
                reads.append(function)
            return function(*args, **kwargs or {})

    def watched(step, *arguments):
        with NoteReads():
            result = call(step, *arguments)
        assert all(torch.is_tensor(x["lr"]) for x in step.optimizer.param_groups)
        return result

    monkeypatch.setattr(Step, "__call__", watched)
    clf.set_params(max_epochs=8).fit(X, y)
    assert not reads
    with NoteReads():
        torch.ones(()).item()
    assert reads
