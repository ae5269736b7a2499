"""The small namespaces that scripts ask questions of, and the profilers."""

import json

import pytest

import rushlight as rl


def test_jit_markers_leave_python_as_it_is():
    jit, function = rl.jit, lambda: rl.jit.annotate(rl.jit.Final[int], 3)
    markers = jit.export, jit.unused, jit.ignore, jit.ignore(drop=True)
    assert all(marker(function) is function for marker in markers) and function() == 3
    assert not (jit.is_scripting() or jit.is_tracing() or rl._C._get_tracing_state())
    assert rl._C._log_api_usage_once("event") is None


def test_dynamo_markers_leave_python_as_it_is():
    dynamo = rl._dynamo
    assert dynamo.allow_in_graph(len) is dynamo.assume_constant_result(len) is len
    assert dynamo.disable is rl.compiler.disable and dynamo.reset is rl.compiler.reset
    assert not dynamo.is_compiling() and not hasattr(dynamo, "export")


def test_absent_hardware_says_so():
    asked = rl.backends.mps, rl.backends.mkl, rl.backends.cudnn, rl.mps, rl.xpu, rl.accelerator
    assert not any(each.is_available() for each in asked)
    assert not (rl.has_cuda or rl.backends.cuda.is_built() or rl.distributed.is_initialized())
    assert rl.mps.device_count() == 0 and not rl.cuda.is_current_stream_capturing()
    assert rl.version.cuda is rl.accelerator.current_accelerator() is None
    assert isinstance(1.5, rl.types.Number) and isinstance("cpu", rl.types.Device)


def test_hints_are_remembered():
    cudnn = rl.backends.cudnn
    with cudnn.flags(benchmark=True, deterministic=True, allow_tf32=False):
        assert (cudnn.enabled, cudnn.benchmark, cudnn.deterministic) == (False, True, True)
    assert cudnn.enabled and cudnn.allow_tf32 and not rl.backends.cuda.matmul.allow_tf32
    assert (rl.backends.opt_einsum.enabled, rl.backends.opt_einsum.strategy) == (True, "auto")
    for mode, precision in [(True, "high"), (False, "highest")]:
        rl.use_deterministic_algorithms(mode, warn_only=mode)
        rl.set_float32_matmul_precision(precision)
        assert rl.are_deterministic_algorithms_enabled() is mode
        assert rl.is_deterministic_algorithms_warn_only_enabled() is mode
        assert rl.get_float32_matmul_precision() == precision


def test_streams_events_and_the_accelerator(gpus):
    cuda, accelerator = rl.cuda, rl.accelerator
    cuda.init()
    side, (start, end) = rl.Stream(1), (cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    with cuda.stream(side):
        assert cuda.current_stream() is side and rl.ones(1).cuda().get_device() == 1
    end.record()
    assert cuda.current_stream(1) is cuda.default_stream(1) and start.elapsed_time(end) > 0
    with accelerator.device_index(1):
        assert cuda.current_device() == accelerator.device_count() - 1
        accelerator.set_device_index(0)
    assert cuda.is_bf16_supported() and cuda.get_device_capability() == (8, 0)


def test_a_disabled_function_runs_on_every_call():
    calls = []
    inner = rl.compiler.disable(lambda x: x + 1)
    fast = rl.compile(lambda x: inner(x) * 2)
    with pytest.warns(rl.compiler.CompileWarning, match="compiler.disable"):
        calls += [fast(rl.ones(())).item() for _ in range(5)]
    assert calls == [4] * 5 and not (rl.compiler.is_compiling() or rl.compiler.is_exporting())


def test_the_profiler_times_primitives_within_labels(tmp_path):
    x, activities = rl.ones(8, 8), [rl.profiler.ProfilerActivity.CPU]
    with rl.profiler.profile(activities=activities, record_shapes=True) as profile:  # noqa: SIM117
        with rl.profiler.record_function("twice"):
            x @ x @ x
    label, product = profile.key_averages(group_by_input_shape=True)
    assert (product.key, product.count, product.input_shapes) == ("aten::mm", 2, [[8, 8]] * 2)
    assert label.cpu_time_total == pytest.approx(label.self_cpu_time_total + product.cpu_time_total)
    assert "twice" in profile.key_averages().table(sort_by="cpu_time_total", row_limit=1)
    assert product.device_type is rl.autograd.DeviceType.CPU
    profile.export_chrome_trace(path := tmp_path / "trace.json")
    assert len(json.loads(path.read_text())["traceEvents"]) == 3
    with pytest.raises(NotImplementedError, match="profile_memory"):
        rl.autograd.profiler.profile(profile_memory=True)


def test_the_older_base_of_in_place_functions():
    assert issubclass(rl.autograd.function.InplaceFunction, rl.autograd.Function)
