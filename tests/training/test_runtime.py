import multiprocessing

import joblib
import pytest
import torch

from hypclf._training import runtime
from hypclf._training.optimizer import rate_factor

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"avx2": True, "avx512_f": True}, torch.float32),
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"amx_bf16": True}, torch.bfloat16),
    ],
)
def test_auto_precision_follows_the_processor(monkeypatch, flags, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert runtime.resolve_precision("auto", CPU) == expected


def test_an_absent_device_predicts_on_the_cpu(classifier, texts, labels):
    expected = classifier.set_params(max_epochs=1).fit(texts, labels).predict(texts)
    classifier.set_params(device="cuda:99", inference_precision="float16")
    assert classifier.predict(texts).tolist() == expected.tolist()


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    chosen = []
    for number in (4, 5, 6):
        monkeypatch.setattr(multiprocessing.current_process(), "_identity", (number,))
        chosen.append(runtime.resolve_device("auto").index)
    assert sorted(chosen) == [0, 1, 2]


@pytest.mark.slow
def test_workers_are_numbered_and_share_the_cores():
    def describe():
        import torch

        return runtime.worker_number(), torch.get_num_threads()

    for number, n_threads in joblib.Parallel(2)(
        joblib.delayed(describe)() for _ in "12"
    ):
        assert number > runtime.worker_number()
        assert n_threads <= max(1, joblib.cpu_count() // 2)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("linear", [0.5, 1, 1, 2 / 3, 1 / 3]),
        ("cosine", [0.5, 1, 1, 0.75, 0.25]),
        ("constant", [0.5, 1, 1, 1, 1]),
    ],
)
def test_the_rate_rises_and_falls(shape, expected):
    assert [rate_factor(step, 5, 0.4, shape) for step in range(5)] == pytest.approx(
        expected
    )
