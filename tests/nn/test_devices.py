import multiprocessing

import joblib
import pytest
import torch

from hypclf._nn import devices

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
    assert devices.resolve_precision("auto", CPU) == expected


def test_an_absent_device_predicts_on_the_cpu(classifier, texts, labels):
    expected = classifier.set_params(max_epochs=1).fit(texts, labels).predict(texts)
    classifier.set_params(device="cuda:99", inference_precision="float16")
    assert classifier.predict(texts).tolist() == expected.tolist()


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["gfx942"])
    chosen = []
    for number in (4, 5, 6):
        monkeypatch.setattr(multiprocessing.current_process(), "_identity", (number,))
        chosen.append(devices.resolve_device("auto").index)
    assert sorted(chosen) == [0, 1, 2]


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        ([(6, 0), (7, 0)], None),
        ([(7, 0), (8, 9)], 1),
        ([(11, 0)], None),
        ([(13, 0)], 0),
    ],
)
def test_auto_skips_a_gpu_that_torch_does_not_support(
    monkeypatch, capabilities, expected
):
    builds = ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    if expected is None:
        with pytest.warns(UserWarning, match="does not support the GPU"):
            assert devices.resolve_device("auto") == CPU
    else:
        assert devices.resolve_device("auto") == torch.device("cuda", expected)


@pytest.mark.slow
@pytest.mark.usefixtures("all_threads")
def test_workers_are_numbered_and_share_the_cores():
    def describe():
        import torch

        return devices.worker_number(), torch.get_num_threads()

    for number, n_threads in joblib.Parallel(2)(
        joblib.delayed(describe)() for _ in "12"
    ):
        assert number > devices.worker_number()
        assert n_threads <= max(1, joblib.cpu_count() // 2)
