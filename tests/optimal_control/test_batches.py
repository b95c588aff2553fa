"""Batches of plans: their directories, worker processes, the command and its figures."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wakes
from navigation import Task
from optimal_control import Plan, batch, load_plans, plan_many, replay
from optimal_control.plan_batch import PlanBatch
from optimal_control.storage.provenance import restore_version_1_task
from solver.errors import InputError
from workflows.plan import plan
from workflows.runners.plan_report import build_plan_result, format_plan_summary

CASES = [[-8, 0, 0.3 * n, 0, -10, 0.2 * n] for n in range(7)] + [[-8, 0, 0, 0, -8, 4.3]]
FIXTURES = Path(__file__).parents[1] / "fixtures"
KILL_AFTER_FOUR_CASES = """
import sys, psutil
from optimal_control import batch
from workflows.plan import plan
def solve_until_killed(*arguments, solve_problems=batch.solve_problems):
    for index, result in enumerate(solve_problems(*arguments)):
        if index == 4:
            psutil.Process().kill()
        yield result
batch.solve_problems = solve_until_killed
plan(flow="uniform", cases=sys.argv[1], out=sys.argv[2])
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def assert_same_summary(actual, expected):
    tables = (PlanBatch(plans).to_dataframe() for plans in (actual, expected))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "plans"
    plan_many("uniform", CASES[-2:], out=path)
    return path


@pytest.fixture
def directory(original_directory, tmp_path):
    """A fresh copy of a directory with one solved case and one unreachable case."""
    return shutil.copytree(original_directory, tmp_path / "plans")


def test_the_tables_hold_the_plans(directory, original_directory):
    plans = plan_many("uniform", CASES[-2:])
    solved = plans[0]
    rows = list(csv.DictReader((directory / "summary.csv").read_text().splitlines()))
    assert list(rows[0])[:4] == ["case", "status", "time", "miss"]
    assert [(row["status"], row["time"]) for row in rows] == [
        ("solved", repr(solved.time)),
        ("unreachable", ""),
    ]
    table = np.genfromtxt(directory / "case_0000.csv", delimiter=",", names=True)
    assert table.dtype.names == ("t", "x", "y", "theta", "turn_rate")
    assert table["turn_rate"][:-1] == pytest.approx(np.diff(table["theta"]) / np.diff(table["t"]))
    loaded = load_plans(directory)
    assert np.array_equal(loaded[0].route.states, solved.route.states)
    assert_same_summary(loaded, plans)
    assert not Path(f"{original_directory}.checkpoint").exists()


@pytest.mark.parametrize(
    ("settings", "columns", "expected_text"),
    [
        ({"swimmer": "throttled"}, ["speed"], "No route takes less"),
        ({"swimmer": "inertial"}, ["velocity_x", "velocity_y"], "no lower bound"),
        ({"swimmer": "direct", "goal": "direction", "max_steps": 20}, [], "Score 1.0000"),
        ({"goal": "station", "max_steps": 5}, [], "Mean distance"),
    ],
)
def test_plans_of_other_swimmers_and_goals_survive_a_round_trip(
    tmp_path, settings, columns, expected_text
):
    (tmp_path / "task.toml").write_text("\n".join(f"{k} = {v!r}" for k, v in settings.items()))
    endpoints = {"start": (-8, 0, 2), "target": (-10, 1)}
    result = plan(flow="uniform", config=tmp_path / "task.toml", out=tmp_path / "out", **endpoints)
    assert expected_text in format_plan_summary(result)
    (planned,), (loaded,) = (
        plan_many("uniform", [[-8, 0, 2, 0, -10, 1]], Task(**settings)),
        load_plans(tmp_path / "out"),
    )
    assert_same_summary([loaded], [planned])
    assert list(loaded.route.columns) == ["t", "x", "y", "theta", "turn_rate", *columns]
    np.testing.assert_equal(loaded.route.columns, planned.route.columns)
    assert replay(loaded).succeeded
    assert replay(loaded).route.states[-1] == pytest.approx(planned.route.states[-1], abs=1e-4)


def test_settings_that_the_planner_ignores_do_not_prevent_reuse(directory):
    modified_time = (directory / "summary.csv").stat().st_mtime_ns
    equivalent_task = Task(
        sensors="ego-velocity", noise=0.1, time_step=0.05, max_steps=1190, arrival="step-end"
    )
    plan_many("uniform", CASES[-2:], equivalent_task, out=directory)
    assert (directory / "summary.csv").stat().st_mtime_ns == modified_time
    for other in {"swimmer": "throttled"}, {"goal": "upstream"}, {"max_steps": 100}:
        with pytest.raises(InputError, match="other settings"):
            plan_many("uniform", CASES[-2:], Task(**other), out=directory)


def test_plans_of_an_earlier_release_are_recomputed_and_kept(tmp_path):
    directory = shutil.copytree(FIXTURES / "plans-v2", tmp_path / "plans")
    (directory / "notes.txt").write_text("mine")
    stored = load_plans(directory)
    plans = plan_many("uniform", [plan.problem.case for plan in stored], out=directory, workers=1)
    assert plans[0].time == pytest.approx(stored[0].time, rel=1e-3)
    assert json.loads((directory / "plan.json").read_text())["format_version"] > 2
    assert read_files(directory / "plans-previous-1") == read_files(FIXTURES / "plans-v2")
    assert (directory / "notes.txt").read_text() == "mine"


def test_plans_of_version_1_are_replaced_only_with_force(tmp_path):
    directory = shutil.copytree(FIXTURES / "plans-v1", tmp_path / "plans")
    stored = load_plans(directory)
    cases = [plan.problem.case for plan in stored]
    with pytest.raises(InputError, match=r"version 1.*force=True"):
        plan_many("uniform", cases, out=directory)
    assert read_files(directory) == read_files(FIXTURES / "plans-v1")
    plan_many("uniform", cases, out=directory, force=True)
    assert load_plans(directory)[0].time == pytest.approx(stored[0].time, rel=1e-3)


def test_annotated_plans_load(directory):
    expected = load_plans(directory)
    description = json.loads((directory / "plan.json").read_text())
    (directory / "plan.json").write_text(json.dumps(description | {"note": "for figure 3"}))
    for path in directory / "summary.csv", directory / "case_0000.csv":
        path.write_text(path.read_text().replace("\n", ',"a note, quoted"\r\n') + ",,\r\n")
    assert_same_summary(load_plans(directory), expected)
    path.write_text(path.read_text().replace("0.0,", "0.1,", 1))
    with pytest.raises(InputError, match="damaged"):
        load_plans(directory)


def test_completing_a_batch_keeps_the_annotations_of_its_description(directory):
    path = directory / "plan.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "for figure 3"}))
    (directory / "summary.csv").unlink()
    plan_many("uniform", CASES[-2:], out=directory)
    assert json.loads(path.read_text())["note"] == "for figure 3"
    assert len(load_plans(directory)) == 2


def test_the_remedy_for_a_replaced_flow_works(tmp_path):
    x, path = np.linspace(0, 4, 5), tmp_path / "today.h5"
    old, new = (wakes.from_arrays(x, x, *np.full((2, 5, 5), u)) for u in (0.1, 0.2))
    plan_many(old.save(path), [[1, 1, 0, 0, 2, 1]], Task(speed=1), out=tmp_path / "plans")
    new.save(path, force=True)
    for flow in None, path:
        with pytest.raises(InputError, match="copy of the original flow"):
            load_plans(tmp_path / "plans", flow)
    assert load_plans(tmp_path / "plans", old.save(tmp_path / "copy.h5"))[0].status == "solved"


def test_version_1_keeps_the_papers_region():
    description = json.loads((FIXTURES / "plans-v1/plan.json").read_text())
    basin = wakes.from_arrays([-30, 30], [-15, 15], *np.zeros((2, 2, 2)))
    assert restore_version_1_task(description["settings"]["task"], basin).get_limits(basin) == (
        -23.5,
        -0.5,
        -6,
        6,
    )


def test_other_settings_require_force_which_keeps_unrelated_files(directory):
    (directory / "notes.txt").write_text("mine")
    before = read_files(directory)
    plan_many("uniform", CASES[-2:], out=directory)
    with pytest.raises(InputError, match="force=True"):
        plan_many("uniform", CASES[-1:], out=directory)
    assert read_files(directory) == before
    plan_many("uniform", CASES[-1:], out=directory, force=True)
    assert read_files(directory).keys() == {"notes.txt", "plan.json", "summary.csv"}


@pytest.mark.parametrize("name", ["plans", "plans.checkpoint", "plans/summary.csv"])
def test_another_programs_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="`out`"):
        plan_many("uniform", CASES[:1], out=tmp_path / "plans")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["plan.json", "summary.csv", "case_0000.csv"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.9])
def test_a_truncated_file_is_reported_as_damaged(directory, name, fraction):
    contents = (directory / name).read_bytes()
    (directory / name).write_bytes(contents[: int(fraction * len(contents))])
    with pytest.raises(InputError, match="damaged"):
        load_plans(directory)


def test_a_newer_format_or_another_flow_is_rejected(directory):
    with pytest.raises(InputError, match="another flow"):
        load_plans(directory, "street")
    description = json.loads((directory / "plan.json").read_text())
    (directory / "plan.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(InputError, match="newer format"):
        load_plans(directory)


@pytest.mark.slow
def test_a_crash_or_an_error_loses_no_other_case():
    def solve_or_fail(problem):
        if problem.start[2] == 0.3:
            os._exit(1)
        return Plan(problem, "solved", time=1 / problem.start[2])

    problems = dict(enumerate(batch.create_problems("uniform", CASES[:6], None, "given")))
    plans = dict(batch.solve_problems(problems, 2, solve_or_fail))
    assert "ZeroDivisionError" in plans[0].reason
    assert "crashed" in plans[1].reason
    assert [plans[n].status for n in range(6)] == 2 * ["failed"] + 4 * ["solved"]
    assert plans[5].time == 1 / 1.5


def test_ctrl_c_inside_ipopt_is_not_recorded_as_a_failed_case(tmp_path, monkeypatch, ctrl_c):
    from optimal_control.collocation import taylor_flow

    sample = taylor_flow._sample_field
    monkeypatch.setattr(
        taylor_flow, "_sample_field", lambda *a: signal.raise_signal(signal.SIGINT) or sample(*a)
    )
    with pytest.raises(KeyboardInterrupt):
        plan_many("uniform", CASES[:1], out=tmp_path / "plans")
    with pytest.raises(InputError, match="unfinished"):
        load_plans(tmp_path / "plans")


def test_a_killed_batch_resumes_to_the_same_files(tmp_path):
    table, out = tmp_path / "cases.csv", tmp_path / "plans"
    np.savetxt(table, CASES, delimiter=",", header="x,y,theta,t0,target_x,target_y")
    plan(flow="uniform", cases=table, out=tmp_path / "uninterrupted", workers=1)
    # Its pipes close only when the workers have ended too.
    killed = subprocess.run(
        [sys.executable, "-c", KILL_AFTER_FOUR_CASES, table, out], capture_output=True, timeout=600
    )
    assert len(list(out.glob("case_*.csv"))) == 4, killed.stderr
    assert not (out / "summary.csv").exists()
    with Path(f"{out}.checkpoint").open("a") as file:
        file.write('\n{"case": 7, "stat')
    first = min(out.glob("case_*.csv"), key=lambda path: path.stat().st_mtime_ns)
    inode = first.stat().st_ino
    result = plan(flow="uniform", cases=table, out=out, workers=1)
    assert format_plan_summary(result).startswith("7 of 8 solved, 1 unreachable, 0 failed")
    assert first.stat().st_ino == inode
    assert read_files(out) == read_files(tmp_path / "uninterrupted")


def test_the_command_solves_one_case_and_rejects_invalid_ones(workflow):
    def run_plan(options, status=0):
        return workflow("plan", "--flow", "uniform", *options.split(), status=status)

    result = run_plan("--start -8 0 --target -12 3 --radius 0")
    assert result["status"] == "solved"
    assert result["time"] == pytest.approx(3.76180191, rel=1e-4)
    assert Path(result["folder"], "case_0000.csv").exists()
    for options in "--start -8 0 0", "--start -8 0 0 --target 5 0":
        assert run_plan(options, status=2).startswith("error: ")


def test_a_plan_directory_is_drawn_and_animated(directory):
    from workflows.figures.plans import create_routes_figure, draw_plans  # slow to import

    solved = load_plans(directory)[0]
    line = create_routes_figure({0: solved}).axes[0].lines[0]
    np.testing.assert_array_equal(line.get_data(), [solved.route.x, solved.route.y])

    figure_path, animation_path = draw_plans(directory, animate=True)
    with Image.open(figure_path) as image, Image.open(animation_path) as frames:
        assert np.asarray(image).std() > 5
        assert frames.n_frames >= 20
    with pytest.raises(InputError, match="case 1 is not solved"):
        draw_plans(directory, case=1)


@pytest.fixture(scope="module")
def si_flow():
    """A steady current of 0.2 m/s along x in a 200 km square."""
    u = np.full((3, 3), 0.2)
    return wakes.from_arrays([0, 1e5, 2e5], [0, 1e5, 2e5], u, 0 * u, units="m/s")


@pytest.mark.slow
def test_derived_settings_do_not_depend_on_the_batch(si_flow, tmp_path):
    flow, task = si_flow.save(tmp_path / "flow.h5"), Task(speed="0.4 m/s")
    distances = np.array([300, 150_000, 20_000])
    cases = [[2e4, 1e5, 0, 0, 2e4 + distance, 1e5] for distance in distances]
    plans = plan_many(flow, cases, task, heading="free", out=tmp_path / "plans", workers=1)
    assert [p.time for p in plans] == pytest.approx(0.999 * distances / 0.6, rel=1e-4)
    (single,) = plan_many(flow, cases[:1], task, heading="free")
    assert single.time == plans[0].time

    problems = {index: p.problem for index, p in enumerate(plans)}
    from_workers = dict(batch.solve_problems(problems, 2, get_radius_as_time))
    for index, loaded in enumerate(load_plans(tmp_path / "plans")):
        assert loaded.problem.task.arrival_radius == pytest.approx(distances[index] / 1000)
        assert loaded.problem.task.arrival_radius == from_workers[index].time
        assert loaded.problem.horizon == pytest.approx(plans[index].problem.horizon)
        assert replay(loaded).time == pytest.approx(plans[index].time, rel=1e-6)

    result = build_plan_result(plans, task, tmp_path / "plans")
    assert result["derived_range"]["arrival_radius"] == pytest.approx((0.3, 150))
    assert "Each case has its own time_limit, arrival_radius" in format_plan_summary(result)
    with pytest.raises(InputError, match=r"other settings \(arrival_radius"):
        plan_many(
            flow, cases, task.replace(arrival_radius=0.3), heading="free", out=tmp_path / "plans"
        )


def get_radius_as_time(problem):
    return Plan(problem, "solved", time=problem.task.arrival_radius)
