"""Real Dask workers on this machine: lost, interrupted, and sent their data once."""

import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import PLUGINS, result_files, start, tiny, wait_for
from traps import SHORT_MAP, expected, gone, resumed_without_starting_over, stalled_process, trap

import uqbench
from uqbench.methods.map import MAP
from uqbench.runner.packing import LARGE, Packer, unpack

distributed = pytest.importorskip("distributed")
__all__ = ["expected", "trap"]

AS_LARGE_AS_CIFAR = """
import torch, uqbench
class Large(uqbench.Dataset):
    name = "large"
    def load(self, folder, split):
        x, y = torch.ones(50_000, 3, 32, 32, dtype=torch.uint8), torch.arange(50_000) % 2
        test = uqbench.Rows(x[:9].clone(), y[:9].clone())
        return uqbench.Task(train=uqbench.Rows(x, y), test=test, classes=2)
"""


@pytest.mark.stopping
def test_dask_gives_the_same_files_whatever_is_stopped(cli, expected, trap, tmp_path):
    elsewhere = tmp_path / "workers"
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        env={"UQBENCH_CACHE": str(elsewhere)},
    ) as cluster:
        option, scheduler = f"--scheduler={cluster.scheduler_address}", cluster.scheduler
        arguments = tiny("jitter,map", SHORT_MAP, option)
        run = start(arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        job = stalled_process(trap)
        trap.write_text("")
        job.parent().kill()  # as when a worker is pre-empted
        wait_for(lambda: gone(job))
        job = stalled_process(trap)
        run.send_signal(signal.SIGINT)
        _, err = run.communicate(timeout=60)
        assert ("Traceback" in err, run.returncode) == (False, 130), err
        wait_for(lambda: gone(job) and not scheduler.tasks)
        (kept,) = (v for name, v in scheduler.task_metadata.items() if name.startswith("uqbench"))
        assert not any(kept.values())
        assert all(queue.empty() for queue in scheduler.extensions["queues"].queues.values())

        trap.unlink()
        assert "resuming from a checkpoint" in cli(*arguments).err
        assert result_files("out") == expected
        assert resumed_without_starting_over(trap, stops=2)

        def tuned(out, *where):
            plugins = [f"--plugin={PLUGINS / name}" for name in ("blobs.py", "_tunable.py")]
            choices = ["--methods=map", "--benchmarks=hits", "--set=hits.datasets=coin", SHORT_MAP]
            choices += [f"--network={PLUGINS / '_networks.py'}:dense", "--trials=2"]
            assert cli("tune", *plugins, *choices, f"--out={out}", *where).status == 0
            return Path(out).read_text()

        assert tuned("far.toml", option) == tuned("near.toml", "--jobs=1", "--cache-dir=new")

        stream = np.random.default_rng(0)

        class Local(MAP):
            name, stochastic = "local", True

            def sample_weights(self, draws):
                return super().sample_weights(draws) + stream.random()

        options = {"plugins": [PLUGINS / "blobs.py"], "settings": {"local.steps": 2}}
        far, near = (
            uqbench.compare([Local], ["hits"], seeds=[0, 1], **options, **where).metrics
            for where in ({"scheduler": cluster.scheduler_address}, {"jobs": 1})
        )
        assert len(far)
        assert far.equals(near)

        Path("large.py").write_text(AS_LARGE_AS_CIFAR)
        large = ["run", "--methods=map", "--benchmarks=calibration", SHORT_MAP, "--seeds=0,1"]
        large += ["--plugin=large.py", "--set=calibration.datasets=large"]
        seen = len(scheduler.transition_log)
        assert cli(*large, option, "--out=large").status == 0
        moves = list(scheduler.transition_log)[seen:]
        sent = [move.key for move in moves if "tensor" in move.key and move.finish == "memory"]
        assert len(sent) == len(set(sent)) == 1
    assert not elsewhere.exists()


def test_large_tensors_are_left_out_of_a_job():
    data, packer = torch.rand(LARGE), Packer()
    job = {"all": data, "again": data.clone(), "part": data[:10], "small": torch.ones(3)}
    pickled, tensors = packer.pack(job)
    assert (len(pickled) < 2000, sorted(map(len, tensors.values()))) == (True, [10, LARGE])
    back = unpack(pickled, {digest: pickle.dumps(one) for digest, one in tensors.items()})
    assert all(torch.equal(back[name], job[name]) for name in job)


def test_a_bad_or_lost_scheduler_is_one_line(cli, monkeypatch):
    assert cli(*tiny("jitter", "--scheduler=nonsense://127.0.0.1:1")).refused("Dask scheduler")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        option = f"--scheduler={cluster.scheduler_address}"
        monkeypatch.setattr("uqbench.runner.progress.Bars.__init__", lambda *_: cluster.close())
        monkeypatch.setattr("uqbench.runner.progress.Bars.close", lambda _: None)
        result = cli(*tiny("jitter", option))
    assert result.status == 1
    assert result.err.splitlines()[-1].startswith("error: lost the Dask scheduler")


def test_ctrl_c_waits_for_a_call_to_dask_to_return():
    from uqbench.runner.cluster import _uninterrupted

    def call():
        with _uninterrupted():
            signal.raise_signal(signal.SIGINT)
            returned.append(True)

    returned, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        call()
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert returned


@pytest.mark.stopping
@pytest.mark.parametrize("how", ["the scheduler closes", "SIGTERM"])
def test_a_worker_that_has_run_a_job_exits(cli, how):
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        options = ["--nthreads=1", "--no-dashboard", "--host=127.0.0.1", "--no-nanny"]
        worker = psutil.Popen(
            [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        )
        try:
            assert cli(*tiny("constant", f"--scheduler={address}")).status == 0
            family = [worker, *worker.children(recursive=True)]
            if how == "SIGTERM":
                worker.terminate()
            else:
                cluster.close()
            wait_for(lambda: all(map(gone, family)))
        finally:
            worker.kill()
