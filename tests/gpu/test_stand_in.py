"""The stand-in GPU behaves as its docstring says. Each inner function runs in a process on it."""

import json

import pytest

from costtui.engine.traces.summary import summarise_file
from tests.gpu import preloaded

MIB = 1 << 20


def test_models_train_on_it_as_on_the_cpu_and_it_passes_for_cuda(gpu):
    def train():
        import copy

        import pytest
        import torch
        from torch import nn

        assert torch.cuda.is_available() and not torch.cuda.is_initialized()
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Embedding(9, 8),
            nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True),
            nn.Conv1d(4, 4, 3, padding=1),
            nn.BatchNorm1d(4),
            nn.Linear(8, 9),
        )
        model[4].weight = model[0].weight
        losses = {}
        for device in ("cpu", "cuda"):
            moved = copy.deepcopy(copy.deepcopy(model).to(device))
            assert moved[4].weight is moved[0].weight
            optimiser = torch.optim.SGD(moved.parameters(), lr=0.05, momentum=0.5)
            tokens = torch.tensor([[1, 2, 3, 4], [8, 7, 6, 5]], device=device)
            for _ in range(3):
                optimiser.zero_grad()
                loss = nn.functional.cross_entropy(moved(tokens).flatten(0, 1), tokens.flatten())
                loss.backward()
                optimiser.step()
                losses.setdefault(device, []).append(loss.item())

        with torch.device("cuda"):
            made = [torch.ones(2), torch.tensor([1.0]), nn.Linear(2, 2).weight]
            assert all(each.is_cuda for each in made)
        assert loss.device == torch.device("cuda", 0) and loss.to("cuda") is loss
        assert (
            torch.cuda.is_initialized() and torch.accelerator.current_accelerator().type == "cuda"
        )
        with pytest.raises(RuntimeError, match="same device"):
            torch.ones(2) + made[0]
        return losses

    losses = gpu.call(train)
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=1e-3)
    assert losses["cuda"][2] < losses["cuda"][0]


def test_work_is_queued_in_order_and_only_a_read_or_a_blocking_upload_waits(gpu):
    def queue_up():
        import time

        import stand_in
        import torch
        from stand_in.timeline import queue

        values, pageable = torch.ones(64, 64, device="cuda"), torch.ones(8)
        pinned = torch.ones(8, pin_memory=True)
        actions = {
            "compute": lambda: (values @ values).relu().sum(),
            "pinned": lambda: pinned.to("cuda", non_blocking=True),
            "blocking": lambda: pinned.to("cuda"),
            "pageable": lambda: pageable.to("cuda", non_blocking=True),
            "item": lambda: values[0, 0].item(),
            "cpu": values.cpu,
            "mask": lambda: values[values > 0],
            "synchronize": torch.cuda.synchronize,
        }
        waited = []
        for name, action in actions.items():
            # Only the actions that should not wait get a long kernel, which is then dropped.
            stand_in.launch(60 if name in ("compute", "pinned") else 0.02)
            (behind := torch.cuda.Event()).record()
            action()
            waited += [name] * behind.query()
            queue.free_at = 0.0

        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        stand_in.launch(600)  # the rest is queued behind this, however slow the host is
        start.record()
        for _ in range(100):
            stand_in.launch(8e-6)
        with stand_in.kernels_take(1e-3):
            values + values
        values @ values
        end.record()
        start.query = end.query = lambda: True
        queue.free_at = 0.0

        called = time.perf_counter()
        stand_in.launch(1e-3)
        torch.cuda.synchronize()
        return waited, start.elapsed_time(end) / 1e3, time.perf_counter() - called

    gpu.configure(flops=2 * 64**3 / 2e-3, launch_latency=3e-3, wait=4e-3)
    waited, queued, alone = gpu.call(queue_up)
    assert waited == ["blocking", "pageable", "item", "cpu", "mask", "synchronize"]
    assert queued == pytest.approx(100 * 8e-6 + 1e-3 + 2e-3, rel=1e-4)
    assert alone >= 3e-3 + 1e-3 + 4e-3


def test_memory_is_finite_cached_and_shared_between_processes(gpu):
    def fill(python):
        import os
        import subprocess

        import pynvml
        import pytest
        import torch

        def other_process():
            code = "import torch; torch.empty(70 << 20, dtype=torch.int8, device='cuda')"
            return subprocess.run([*python, "-c", code], capture_output=True, text=True)

        def statistics():
            cuda = torch.cuda
            held = cuda.memory_allocated(), cuda.memory_reserved(), cuda.max_memory_allocated()
            return [size >> 20 for size in (*held, cuda.mem_get_info()[0])]

        model = torch.zeros(70 << 20, dtype=torch.int8, device="cuda")
        view = model[: 4 << 20]
        view + view
        with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
            model.clone()
        assert "OutOfMemoryError" in other_process().stderr
        del model
        seen = [statistics()]

        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByIndex(1)
        (user,) = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
        assert (user.pid, user.usedGpuMemory) == (os.getpid(), 80 << 20)
        assert pynvml.nvmlDeviceGetMemoryInfo(handle).free == 20 << 20

        del view
        seen.append(statistics())
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        assert other_process().returncode == 0
        return [*seen, statistics()]

    gpu.configure(memory=100 * MIB, context=6 * MIB, bandwidth=1e12)
    assert gpu.call(fill, preloaded.python()) == [[70, 74, 74, 20], [0, 74, 74, 20], [0, 0, 0, 94]]


def trace_thrice(folder):
    import stand_in
    import torch

    values = torch.ones(8, device="cuda")
    for number, leading in enumerate((3, 0, 3)):
        with torch.profiler.profile() as profiler:
            for _ in range(leading):
                stand_in.launch(0.0)
            for _ in range(10):
                stand_in.launch(8e-6)
            with stand_in.kernels_take(1e-3):
                (values + torch.ones(8).cuda()).cpu()
        profiler.export_chrome_trace(f"{folder}/{number}.json")


def test_a_first_trace_is_empty_and_later_ones_lose_their_first_kernels(gpu, tmp_path):
    gpu.configure(untraceable_processes=1, lost_per_trace=0)
    gpu.call(trace_thrice, str(tmp_path))
    assert "no GPU activity" in summarise_file(tmp_path / "2.json", 1).problem

    gpu.call(trace_thrice, str(tmp_path))
    empty, cut, padded = (summarise_file(tmp_path / f"{number}.json", 1) for number in range(3))
    assert "no GPU activity" in empty.problem
    assert "3 of its 11 launches" in cut.problem
    (device,) = padded.devices
    assert device.kernel_busy == pytest.approx(10 * 8e-6 + 1e-3, rel=1e-3)
    assert (device.kernels, device.host_syncs) == (11, 2)
    copies = {(each.direction, each.bytes, each.pageable) for each in device.copy_totals}
    assert copies == {("to device", 32, True), ("to host", 32, True)}
    events = json.loads((tmp_path / "2.json").read_text())["traceEvents"]
    assert "aten::add" in {event["name"] for event in events}


def test_it_can_be_another_backend_with_no_values_and_no_statistics(gpu):
    def elsewhere():
        import pytest
        import torch
        from stand_in.timeline import queue

        assert not torch.cuda.is_available()
        device = torch.accelerator.current_accelerator()
        module = torch.get_device_module(device)
        square = torch.empty(1 << 16, 1 << 16, device=device)  # 16 GiB
        before = queue.free_at
        product = square @ square
        assert queue.free_at - before > 0.5
        torch.accelerator.synchronize()
        assert module.current_stream().query() and product[0, 0].item() == 1
        with pytest.raises(RuntimeError, match="does not yet support"):
            module.memory_stats()
        return str(product.device)

    rates = {"flops": 1e15, "bandwidth": 3e12}
    gpu.configure(backend="npu", values=False, memory=80 << 30, pluggable_allocator=True, **rates)
    assert gpu.call(elsewhere) == "npu:0"


def test_costtui_takes_it_for_a_gpu_and_budgets_a_module_on_it(gpu):
    body = """
        import stand_in, torch
        class Part(torch.nn.Linear):
            def forward(self, x):
                with stand_in.kernels_take(self.out_features * 1e-3):
                    return super().forward(x)
        model = torch.nn.Sequential(Part(2, 4), Part(4, 2)).to(ct.device())
        study = ct.module_budget(model, lambda n: torch.ones(n, 2, device=ct.device()), n=[4])
    """
    report = gpu.run(body, without=["Lines", "Footprints"]).report()
    usage = {series.case: series.points[0].usage for series in report.series}
    busy = {case: usage[case].busy for case in ("whole", "Part.0", "Part.1")}
    assert busy == pytest.approx({"whole": 6e-3, "Part.0": 4e-3, "Part.1": 2e-3}, rel=0.01)
