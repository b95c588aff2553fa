"""The `study` command. Most tests use `bearing`, which needs only the analytic vortex street."""

import base64
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import navigation
import wakes
from solver.errors import ComputationError, InputError
from workflows.studies import BUILT_IN_STUDIES
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import SCALES
from workflows.study import study
from workflows.train import train

ROOT = Path(__file__).parents[2]
BIN_DIRECTORY = Path(sys.executable).parent
STUDY_COMMAND = [sys.executable, "-m", "workflows.study"]
BEARING_OPTIONS = ["bearing", "--scale", "quick", "--seeds", "2", "--json"]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(ROOT),
    "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
    # Open MPI: allow any user and more ranks than cores. Both MPIs: use shared memory only.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
}
KILL_AFTER_FIRST_JOB = """
import psutil
from workflows.studies.engine import runner
from workflows.study import study
def run_jobs_and_die(jobs, workers, executor, on_finished, run_jobs=runner.run_jobs):
    run_jobs(jobs, workers, executor, lambda job: psutil.Process().kill())
runner.run_jobs = run_jobs_and_die
print(study("bearing", scale="quick", seeds=2))
"""
requires_mpi = pytest.mark.skipif(
    not (BIN_DIRECTORY / "mpiexec").exists(), reason="no mpiexec beside Python"
)


def run_process(directory, *command):
    return subprocess.run(
        command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True, timeout=1500
    )


def run_study_process(directory, *options):
    process = run_process(directory, *STUDY_COMMAND, *options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def run_study_in_thread(*names, **options):
    with ThreadPoolExecutor(1) as executor:
        return study(*names, scale="quick", executor=executor, workers=1, **options)


@pytest.fixture(scope="module")
def single_worker_table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("single-worker")
    result = run_study_process(directory, *BEARING_OPTIONS, "--workers", "1")
    return (directory / result["tables"][0]).read_text()


@pytest.mark.slow
def test_all_studies_run_at_the_smallest_scale(tmp_path):
    process = run_process(tmp_path, *STUDY_COMMAND, "all", "--scale=quick", "--json", "--out=all")
    assert process.returncode == 0, process.stderr
    assert process.stderr.startswith("Scale quick") and "Warning" not in process.stderr
    result, directory = json.loads(process.stdout), tmp_path / "all"
    page = (tmp_path / result["report"]).read_text(encoding="utf-8")
    assert {claim["study"] for claim in result["claims"]} == set(BUILT_IN_STUDIES)
    for name in BUILT_IN_STUDIES:
        assert f'id="{name}"' in page and len(pd.read_csv(directory / f"{name}.csv"))
        assert list(directory.glob(f"{name}-*.png")) and list(directory.glob(f"{name}-*.svg"))
    links = re.findall(r'(?:src|href)="([^#"][^"]*)"', page)
    images = {base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in links}
    assert images == {path.read_bytes() for path in directory.glob("*.png")}

    def get_verdicts(name):
        return {claim["verdict"] for claim in result["claims"] if claim["study"] == name}

    rotation = pd.read_csv(directory / "rotation.csv")
    egocentric = rotation.query("sensors == 'ego-gradient' and turned == 'compass'")
    assert (egocentric.groupby("learner").success_rate.nunique() == 1).all()
    assert get_verdicts("decay") == {"agrees"}
    forecast = pd.read_csv(directory / "forecast.csv")
    assert forecast.measured_error.tolist() == pytest.approx(forecast.error.tolist(), rel=0.15)
    exact_ratios = forecast.query("error == 0").set_index("steering").time_ratio
    assert exact_ratios[["open loop", "replanning"]].tolist() == pytest.approx([1, 1], abs=1e-3)
    assert get_verdicts("forecast") == {"unsettled"}
    estimate = run_study_process(tmp_path, "all", "--scale", "quick", "--estimate", "--json")
    assert estimate["reused"] == estimate["jobs"] - len(BUILT_IN_STUDIES)


@pytest.mark.slow
def test_killed_study_resumes_with_the_same_table_on_two_workers(tmp_path, single_worker_table):
    # This returns only when the workers have exited too, and closed their pipes.
    killed = run_process(tmp_path, sys.executable, "-c", KILL_AFTER_FIRST_JOB)
    policy_paths = list(tmp_path.glob("runs/studies/policy-*.h5"))
    assert policy_paths and not killed.stdout, killed.stderr
    mtime = policy_paths[0].stat().st_mtime_ns
    result = run_study_process(tmp_path, *BEARING_OPTIONS, "--workers", "2")
    assert 0 < result["reused"] < result["jobs"] - 1
    assert policy_paths[0].stat().st_mtime_ns == mtime
    assert (tmp_path / result["tables"][0]).read_text() == single_worker_table


@requires_mpi
@pytest.mark.slow
def test_mpi_ranks_give_the_same_table(tmp_path, single_worker_table):
    process = run_process(tmp_path, "sh", ROOT / "examples" / "study_under_mpi.sh")
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("report.html") == 1 and "on 2 worker" in process.stderr
    assert (tmp_path / "runs/study-under-mpi/bearing.csv").read_text() == single_worker_table


@requires_mpi
@pytest.mark.slow
def test_seeds_give_the_same_intervals_on_mpi_ranks(in_scratch):
    command = "mpiexec", "-n", "2", sys.executable, "-m", "workflows.train"
    options = "--flow=street", "--steps=1e5", "--seeds=3", "--out=ranks.h5", "--json"
    process = run_process(in_scratch, *command, *options)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    with ThreadPoolExecutor(1) as executor:
        local_result = train(flow=["street"], steps=1e5, seeds=3, executor=executor)
    returns = [seed_result["mean_reward"] for seed_result in local_result["seeds"]]
    assert result["mean_reward"] == pytest.approx(np.mean(returns))
    expected_interval = scipy.stats.ttest_1samp(returns, 0).confidence_interval()
    assert result["intervals"]["mean_reward"] == pytest.approx(tuple(expected_interval))
    assert [path.name for path in in_scratch.glob("*.png")] == ["ranks-seeds.png"]
    assert result["figures"] == ["ranks-seeds.png"]


@requires_mpi
@pytest.mark.slow
def test_input_error_on_rank_0_ends_all_ranks(tmp_path):
    (tmp_path / "report.html").write_text("another program's")
    process = run_process(
        tmp_path, "mpiexec", "-n", "2", *STUDY_COMMAND, *BEARING_OPTIONS, "--out=."
    )
    assert process.returncode == 2 and process.stderr.count("error:") == 1


@pytest.mark.slow
def test_study_reuses_policy_of_train_and_matches_evaluate(in_scratch):
    scale = SCALES["quick"]
    Path("paper.toml").write_text('arrival = "step-end"')
    options = {"sensors": "ego-bearing", "steps": scale.ppo_steps, "config": "paper.toml"}
    policy_path = train(flow=["street"], **options)["policy"]
    result = run_study_in_thread("bearing")
    row = pd.read_csv(result["tables"][0]).set_index("sensors").loc["ego-bearing"]
    assert row.policy == policy_path and result["reused"] == 1
    expected = navigation.evaluate(policy_path, "street", scale.grid.build_cases(), max_steps=1500)
    assert row.success_rate == pytest.approx(expected.success_rate, abs=1e-6)


@pytest.mark.slow
def test_failed_job_is_reported_and_only_missing_jobs_are_rerun(in_scratch, monkeypatch):
    def fail_for_bearing(job, compute_arrays=EvaluateJob.compute_arrays):
        if job.task.sensors == "ego-bearing":
            raise RuntimeError("<b>broken</b>")
        return compute_arrays(job)

    with monkeypatch.context() as patch, pytest.raises(ComputationError, match="1 of 5 jobs"):
        patch.setattr(EvaluateJob, "compute_arrays", fail_for_bearing)
        run_study_in_thread("bearing")
    report_path = in_scratch / "runs/study-quick/report.html"
    assert "did not finish" in report_path.read_text(encoding="utf-8")
    assert "<b>broken" not in report_path.read_text(encoding="utf-8")
    assert run_study_in_thread("bearing")["reused"] == 3
    assert "did not finish" not in report_path.read_text(encoding="utf-8")

    table_path = report_path.with_name("bearing.csv")
    table = table_path.read_text()
    for path in in_scratch.glob("runs/studies/*ego-bearing*.h5"):
        path.write_bytes(path.read_bytes()[:500])
    assert run_study_in_thread("bearing")["reused"] == 2
    assert table_path.read_text() == table

    with pytest.raises(InputError, match="other settings"):
        run_study_in_thread("bearing", seeds=2, out=report_path.parent)
    assert table_path.read_text() == table


def test_another_programs_file_is_not_replaced(in_scratch):
    Path("sensors.csv").write_text("another program's")
    with pytest.raises(InputError, match=r"sensors\.csv was"):
        run_study_in_thread("sensors", out=in_scratch)
    assert [path.name for path in in_scratch.iterdir()] == ["sensors.csv"]


def test_suggested_remedy_for_a_short_record_is_accepted(workflow):
    x, t = np.linspace(0, 10, 6), np.linspace(0, 12, 7)
    u = 0.1 * np.sin(t)[:, None, None] * np.ones((6, 6))
    wakes.from_arrays(x, x, u, 0 * u, t).save("short.h5")
    options = ["bearing", "--flow=short.h5", "--scale=quick", "--estimate", "--time-limit=10"]
    options += ["--start", "3", "5", "--target", "7", "5"]
    assert "--held-out 0" in workflow("study", *options, status=2)
    assert workflow("study", *options, "--held-out=0")["jobs"] == 5


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ((), {}, "no study is named"),
        (("rotaton",), {}, "did you mean 'rotation'"),
        (("all",), {"scale": "huge"}, "unknown scale"),
        (("all",), {"seeds": 0}, "seeds"),
        (("all",), {"learner": "sac"}, "choose from ppo, vracer"),
        (("all",), {"workers": 0}, "at least 1"),
        (("all",), {"sped": "0.5"}, "did you mean 'speed'"),
        (("decay",), {"speed": "0.5"}, "only to the paper's own wakes"),
        (("upstream",), {"flow": "street"}, "set `goal='upstream'`"),
        (("noise",), {"flow": "street", "start": ["50", "0"]}, r"\(50, 0\).* outside"),
    ],
)
def test_invalid_options_are_rejected_before_any_output(in_scratch, names, options, message):
    with pytest.raises(InputError, match=message):
        study(*names, **options)
    assert not list(in_scratch.iterdir())
