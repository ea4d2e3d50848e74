"""The runtime as a guest in a server: its threads, signals, forks and memory."""

import os
import sys
from pathlib import Path

import pytest
import torch

import torchlin
from support.programs import run_program
from torchlin.system import host

FORMAT_1 = Path(__file__).parents[1] / "api" / "data" / "format_1"

needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def test_a_short_call_ends_while_another_model_has_the_workers():
    run_program("""
        import torchlin
        slow = torchlin.compile(POWER, threads=2)
        square = graph("g (float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }")
        quick = torchlin.compile(square, threads=2)
        threading.Thread(target=slow, args=(FOR_EVER, EYE), daemon=True).start()
        time.sleep(0.1)
        assert (quick(2 * EYE) == 4 * EYE).all() and (slow(3, 2 * EYE) == 16 * EYE).all()
    """)


@needs_two_cores
def test_models_share_workers_that_outlive_the_first_and_are_no_more_than_the_cores():
    run_program("""
        import gc, torchlin
        cores = sorted(os.sched_getaffinity(0))[:2]
        for allowed, threads, count in (1, None, 0), (1, 64, 0), (2, 1, 0), (2, 64, 1), (2, 2, 1):
            os.sched_setaffinity(0, cores[:allowed])
            assert (torchlin.compile(POWER, threads=threads)(50, EYE) == EYE).all()
            gc.collect()
            assert len(workers()) == count
        (worker,) = workers()
        assert os.sched_getaffinity(worker) == set(cores)
        while ") S " not in open(f"/proc/self/task/{worker}/stat").read():  # It goes to sleep.
            time.sleep(0.01)
    """)


@needs_two_cores
def test_workers_get_the_cores_of_the_process_when_openmp_has_bound_its_thread():
    source = """
        cores = os.sched_getaffinity(0)
        import torch, torchlin
        assert os.sched_getaffinity(0) < cores
        for schedule in True, False:
            torchlin.compile(POWER, threads=2, schedule=schedule)(20, EYE)
        assert [os.sched_getaffinity(worker) for worker in workers()] == [cores] * 3
    """
    run_program(source, OMP_PROC_BIND="true")


def test_signals_sockets_scheduling_and_imports_are_left_alone():
    run_program("""
        import asyncio, socket
        socket.setdefaulttimeout(0.01)
        finders = list(sys.meta_path)
        for name in "set_wakeup_fd", "signal":
            setattr(signal, f"kept_{name}", getattr(signal, name))
            setattr(signal, name, None)
        os.sched_setscheduler = None
        import torchlin
        model = torchlin.compile(POWER, threads=2)
        model(200, EYE)
        assert threading.active_count() == 1 and sys.meta_path == finders
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())
        signal.set_wakeup_fd, signal.signal = signal.kept_set_wakeup_fd, signal.kept_signal

        async def serve():
            heard = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            model(1000, EYE)
            await heard.wait()
        asyncio.run(serve())
    """)


def test_the_finder_for_a_later_import_of_onnx_goes_once_it_has_served(tmp_path):
    run_program(f"""
        import subprocess
        onnx.save(POWER, {str(tmp_path / "m.onnx")!r})
        code = (
            "import sys; finders = list(sys.meta_path); import torchlin; "
            "torchlin.lower(sys.argv[1]); import onnx; assert sys.meta_path == finders; "
            "onnx.checker.check_model(onnx.load(sys.argv[1])); onnx.defs.get_schema('Add')"
        )
        subprocess.run([sys.executable, "-c", code, {str(tmp_path / "m.onnx")!r}], check=True)
    """)


def test_a_handler_runs_during_a_call_and_may_call_a_model_or_stop_the_call():
    run_program("""
        import torchlin
        model, answers = torchlin.compile(POWER, threads=2), []
        def check_health(*_):
            answers.append(model(2, 2 * EYE)[0, 0])
            if len(answers) == 3:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise TimeoutError
        signal.signal(signal.SIGALRM, check_health)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            model(FOR_EVER, EYE)
        except TimeoutError:
            assert answers == [8] * 3 and (model(1, 3 * EYE) == 9 * EYE).all()
        assert threading.active_count() == 1

        session = torchlin.compile(POWER, state={"x": "y"}).session({"x": EYE})
        signal.signal(signal.SIGALRM, lambda *_: session(1))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            session(FOR_EVER)
        except torchlin.TorchlinError as error:
            assert "handler" in str(error) and session(1) == ()
            assert (session.state["x"] == EYE).all()
    """)


@pytest.mark.skipif(bool(host.missing_features(["avx2", "fma"])), reason="the file is for AVX2")
def test_a_call_of_format_1_can_be_stopped_and_holds_up_no_other():
    """The file is ``POWER`` at a size of 128."""
    run_program(f"""
        import torchlin
        power, x = torchlin.load({str(FORMAT_1 / "power.vmfb")!r}, 2), EYE[:128, :128]
        def call_and_interrupt():
            assert (power(2, 2 * x) == 8 * x).all()
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, call_and_interrupt).start()
        try:
            power(FOR_EVER, x)
        except KeyboardInterrupt:
            assert (power(1, 3 * x) == 9 * x).all()
    """)


def test_a_child_goes_on_whatever_other_threads_were_calling_at_the_fork():
    run_program("""
        import torch, torchlin
        class Total(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.zeros(256))
            def forward(self, x):
                self.total += (x @ x.T @ x).sum(0) + torch.rand(256).floor()
                return x + self.total.clamp(max=0)
        x = torch.ones(1000, 256)
        model = torchlin.compile(Total(), (x,), threads=2)
        session = model.session()
        fast = torch.compile(lambda x: x.exp2() - 1, backend="torchlin")
        calls = [lambda: model(x), lambda: session(x), lambda: fast(x)]
        def keep_calling(call):
            while True:
                call()
        for call in calls:
            call()
        for call in calls[:2]:
            threading.Thread(target=keep_calling, args=[call], daemon=True).start()
        for _ in range(3):
            time.sleep(0.05)
            if not (child := os.fork()):
                signal.alarm(60)
                os._exit(int(any((call().numpy() != 1).any() for call in calls)))
            assert os.waitpid(child, 0)[1] == 0
        os._exit(0)
    """)


@pytest.mark.full
def test_a_child_compiles_a_function_after_its_parent_has_started_openmp():
    run_program("""
        import torch
        torch.ones(4000, 4000).exp()
        if not (child := os.fork()):
            signal.alarm(100)
            fast = torch.compile(lambda x: x.exp2() + 1, backend="torchlin")
            os._exit(int((fast(torch.ones(64, 256)).numpy() != 3).any()))
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_memory_is_kept_for_no_size_of_input_and_an_arena_takes_what_fits():
    run_program("""
        import torchlin
        total = graph("g (float[n] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
        x = np.ones(5_200_000, np.float32)
        for schedule in True, False:
            model = torchlin.compile(total, threads=1, schedule=schedule)
            model(x)
            before = megabytes("VmRSS")
            for n in range(20):
                assert model(x[1 : 5_000_001 + 1000 * n]) == 5_000_000 + 1000 * n
            assert megabytes("VmRSS") - before < 100

        model = torchlin.compile(graph('''g (float[n] x) => (float[n] y)
            <int64[1] zero = {0}, int64[1] one = {1}> {
          a = Unsqueeze(x, one)  s = Sub(a, x)  t = Tanh(s)  u = Transpose(t)  v = Mul(t, u)
          c = ReduceSum(t, zero)  w = Mul(v, c)
          y = ReduceMax<keepdims = 0>(w, one) }'''), threads=1)
        resource.setrlimit(resource.RLIMIT_AS, ((megabytes("VmSize") + 130) << 20,) * 2)
        for n in 8, 5000, 8:  # The second needs 100 MB.
            assert not model(x[:n]).any()
        try:
            model(x[:10_000])
        except torchlin.TorchlinError as error:
            assert "out of memory" in str(error) and not model(x[:5000]).any()
        else:
            assert False
    """)


@pytest.mark.parametrize("steps", [2000, pytest.param(17_000, marks=pytest.mark.full)])
def test_the_stack_of_a_program_does_not_grow_with_its_length(steps, tmp_path):
    run_program(f"""
        import subprocess, torchlin
        from torchlin.system.installation import iree_program
        steps = " ".join(f"t{{n + 1}} = MatMul(t{{n}}, w)" for n in range({steps}))
        text = f"g (float[2,8] t0, float[8,8] w) => (float[2,8] t{steps}) {{{{ {{steps}} }}}}"
        model, x = torchlin.compile(graph(text), threads=2), np.ones((2, 8), np.float32)
        threading.stack_size(64 << 10)
        caller = threading.Thread(target=lambda: np.testing.assert_equal(model(x, EYE[:8, :8]), x))
        caller.start()
        caller.join()
        model.save(path := {str(tmp_path / "long.vmfb")!r})
        flags = ["--input=2x8xf32=1", "--input=8x8xf32=0.125", "--expected_output=2x8xf32=1"]
        command = [iree_program("iree-run-module"), "--device=local-task", "--function=main"]
        subprocess.run([*command, f"--module={{path}}", *flags], check=True)
    """)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inputs_and_weights_stay_resizable(dtype):
    module = torch.nn.Linear(32, 32, dtype=dtype).requires_grad_(False)
    example, x, y = (torch.randn(32, dtype=dtype) for _ in range(3))
    torchlin.compile(module, (example,))(x)
    with torch.no_grad():
        torch.compile(module, backend="torchlin")(y)
    for tensor in example, x, y, module.weight, module.bias:
        assert tensor.resize_(5000).shape == (5000,)


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_another_system_is_refused_at_once(monkeypatch, system):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(torchlin.TorchlinError, match=f"only on Linux, and this system is {system}"):
        torchlin.load("model.vmfb")
