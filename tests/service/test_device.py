"""Each way in which a GPU can fail, with small programs standing in for the runtimes' trials."""

import ctypes.util
import re

import pytest

from spred_reid.common.errors import NoCudaError
from spred_reid.service import device
from spred_reid.service.operations import doctor
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection
from support import ask, reopen

WORKS = "pass"
OLD_DRIVER = "raise RuntimeError('The NVIDIA driver on your system is too old')"
NO_KERNELS = "raise RuntimeError('no kernel image is available for execution on the device')"
ABORTS = "import os, sys; print('CUDA error 803', file=sys.stderr, flush=True); os.abort()"


@pytest.fixture
def machine(monkeypatch):
    def set_up(driver=None, **trials):
        monkeypatch.setattr(device, "DRIVER", driver or ctypes.util.find_library("c"))
        for runtime in device.JOBS:
            monkeypatch.setitem(device.PROBES, runtime, ["-c", trials.get(runtime, WORKS)])
        device.cuda_fault.cache_clear()

    yield set_up
    device.cuda_fault.cache_clear()


def devices(installation):
    return {choice.runtime: choice.device for choice in device.survey(installation.settings)}


def test_a_driver_that_suits_only_faiss_leaves_embedding_and_training_on_the_cpu(machine, trained):
    machine(onnxruntime=OLD_DRIVER, torch=OLD_DRIVER)
    installation = reopen(trained, device="auto", afresh=True)
    assert devices(installation) == {"onnxruntime": "cpu", "faiss": "cuda", "torch": "cpu"}
    inputs = selection.gather(installation, installation.settings)
    assert trainer_process.describe(installation, inputs).device == "cpu"


def test_a_runtime_that_aborts_is_survived_and_explained(machine, trained, connect, person):
    machine(onnxruntime=NO_KERNELS, faiss=ABORTS)
    installation = reopen(trained, device="auto")
    client = connect(installation)
    assert client.post("/query", files={"image": person}).json()["matches"]
    status = client.get("/status").json()
    reasons = {choice["runtime"]: choice["reason"] for choice in status["runtimes"]}
    assert (status["device"], status["serving"]["precision"]) == ("cpu", "int8")
    assert "no kernel image" in reasons["onnxruntime"]
    assert "died (Aborted): CUDA error 803" in reasons["faiss"]
    assert any("for search" in warning and "803" in warning for warning in status["warnings"])
    assert {c.runtime: c.reason for c in doctor.examine(installation).runtimes} == reasons


def test_a_trial_that_hangs_is_given_up(machine, monkeypatch):
    machine(torch="import time; time.sleep(600)")
    monkeypatch.setattr(device, "TIMEOUT", 0.5)
    assert "did not end" in device.cuda_fault("torch")


def test_each_runtime_is_tried_once_and_never_when_the_cpu_is_asked_for(machine, empty, tmp_path):
    log = tmp_path / "trials"
    machine(torch=f"open({str(log)!r}, 'a').write('x')")
    assert set(devices(empty).values()) == {"cpu"}
    assert not log.exists()
    for _ in range(2):
        assert devices(reopen(empty, device="auto"))["torch"] == "cuda"
    assert log.read_text() == "x"


def test_a_missing_driver_is_a_warning_only_where_a_gpu_is_demanded(machine, empty):
    machine(driver="libabsent.so")
    assert device.warnings(reopen(empty, device="auto").settings) == []
    (warning,) = device.warnings(empty.settings.model_copy(update={"device": "cuda"}))
    assert "embedding, search, training" in warning
    assert "--gpus all" in warning


def test_demanding_cuda_that_does_not_work_fails_with_the_reason(machine, trained, person):
    machine(onnxruntime=NO_KERNELS, torch=OLD_DRIVER)
    installation = reopen(trained, device="cuda")
    with pytest.raises(NoCudaError, match=r"CUDA was asked for.*no kernel image"):
        ask(installation, person)
    with pytest.raises(NoCudaError, match=r"CUDA was asked for.*too old"):
        selection.gather(installation, installation.settings)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", device.JOBS)
def test_the_real_trials_end_as_this_machine_allows(runtime, monkeypatch):
    has_driver = ctypes.util.find_library("cuda") is not None
    monkeypatch.setattr(device, "DRIVER", ctypes.util.find_library("c"))
    fault = device.cuda_fault.__wrapped__(runtime)
    missing = set(re.findall(r"(lib\S+): cannot open shared object", fault or ""))
    assert missing <= {"libcuda.so.1"}, "the install lacks one of CUDA's libraries"
    assert fault is None if has_driver else re.search("(?i)cuda|nvidia", fault)
