"""Simulations of fixed bodies and free vortices, against exact solutions and each other."""

import numpy as np
import pytest

import solver.simulation
from solver import time_step
from solver.bodies import Circle
from solver.case import Case
from solver.errors import ComputationError
from solver.mesh.backend import Backend
from solver.mesh.boxes import IndexBox
from solver.mesh.hierarchy import Mesh
from solver.mesh.patch import VORTICITY
from solver.simulation import Simulation


def advance_past(simulation, t):
    while simulation.time < t:
        simulation.advance()
    return simulation


def start_simulation(case, threads=1, **options):
    simulation = Simulation(case, Backend(threads), **options)
    simulation.start()
    return simulation


def evaluate_taylor_vortex(x, y, t, re):
    """Return ω and ψ of a shielded vortex in the stream: an exact Navier–Stokes solution."""
    variance = 0.2 + 4 * t / re
    r2 = ((x - 1 + t) ** 2 + (y - 0.3) ** 2) / variance
    psi = 0.04 / variance * np.exp(-r2)
    return np.array([4 / variance * (1 - r2) * psi, psi])


@pytest.mark.parametrize("re", [200, 60], ids=["explicit", "implicit"])
def test_second_order_convergence_across_refinement_boundaries(re):
    errors = []
    for cells in 48, 96, 192:
        case = Case(re=re, bodies=(), domain=(-4, 4, -4, 4), resolution=24)
        simulation = Simulation(case, Backend(1))
        grids = case.grids._replace(root_spacing=8 / cells, root=IndexBox(0, cells, 0, cells))
        simulation.mesh, simulation.tolerance = Mesh(grids, simulation.backend), np.inf
        # The vortex starts outside both fixed boxes, and crosses them along their edges.
        simulation.fixed_boxes = [
            [],
            [grids.get_covering_box(1, (-4 / 3, -4 / 3, 4 / 3, 4 / 3))],
            [grids.get_covering_box(2, (0, -2 / 3, 2 / 3, 1 / 3))],
        ]
        simulation.start(lambda x, y: evaluate_taylor_vortex(x, y, 0, re)[0])
        t = advance_past(simulation, 1.5).time
        assert all(level.patches for level in simulation.mesh.levels)
        nodes, x = range(cells + 1), np.linspace(-4, 4, cells + 1)
        computed = simulation.mesh.sample_finest(0, nodes, nodes, t)
        error = computed - evaluate_taylor_vortex(x[:, None], x, t, re)
        errors.append(np.abs(error).max(axis=(1, 2)))
    orders = np.log2(np.divide(errors[:-1], errors[1:]))
    assert orders.min() > 1.8, orders
    assert errors[-1][0] < 0.01


def test_refinement_follows_vortex_pair(monkeypatch):
    monkeypatch.setattr(solver.simulation, "REVIEW_INTERVAL", 1.0)
    circulation, gap, radius = 2.0, 1.0, 0.12

    def evaluate_pair(x, y):  # it moves toward +y while the stream carries it toward −x
        left, right = (
            np.exp(-((x - centre) ** 2 + (y + 2) ** 2) / radius**2)
            for centre in (4 - gap / 2, 4 + gap / 2)
        )
        return circulation / (np.pi * radius**2) * (left - right)

    case = Case(re=2000, bodies=(), domain=(-12, 12, -12, 12), resolution=32)
    simulation = Simulation(case, Backend(1))
    simulation.tolerance = 0.05
    simulation.start(evaluate_pair)
    for end_time in 0, 4, 8:
        t = advance_past(simulation, end_time).time
        x, y = 4 - t, -2 + circulation / (2 * np.pi * gap) * t
        (patch,) = simulation.mesh.levels[-1].patches
        left, right, bottom, top = case.grids.get_extent(simulation.finest, patch.box)
        assert left < x - gap / 2 and x + gap / 2 < right < x + 4 and y - 2 < bottom < y < top
        enstrophy = patch.nodes[patch.level.newest_slot, VORTICITY] ** 2
        mean_x = np.average(np.linspace(left, right, len(enstrophy)), weights=enstrophy.sum(1))
        mean_y = np.average(np.linspace(bottom, top, len(enstrophy.T)), weights=enstrophy.sum(0))
        assert mean_x == pytest.approx(x, abs=0.05) and mean_y == pytest.approx(y, abs=0.08)


def test_distant_bodies_get_separate_patches_and_forces():
    bodies = [Circle(centre=(0, 4)), Circle(centre=(0, -4), spin=1)]
    simulation = advance_past(start_simulation(Case(re=100, bodies=bodies), kick=False), 5)
    assert len(simulation.mesh.levels[-1].patches) == 2
    _, drag, lift, _, spinning_lift = simulation.force_history[-1]
    assert 1 < drag < 1.6 and abs(lift) < 0.15 and spinning_lift > 1.5


def test_time_step_is_not_limited_by_diffusion():
    simulation = advance_past(start_simulation(Case(re=20, resolution=128)), 0.3)
    explicit_limit = 20 / 128**2 / 4
    assert simulation.step_controller.step > 5 * explicit_limit
    assert 2 < simulation.force_history[-1][1] < 6


def test_thread_count_does_not_change_result():
    serial, threaded = (
        advance_past(start_simulation(Case(resolution=192), threads), 0.1) for threads in (1, 2)
    )
    assert len(threaded.mesh.levels[-1].patches[0].slabs) > 1
    np.testing.assert_array_equal(serial.force_history, threaded.force_history)


def test_restored_simulation_continues_identically(restore_copy):
    original = advance_past(start_simulation(Case(re=100)), 4)
    restored = restore_copy(original)
    np.testing.assert_array_equal(
        advance_past(original, 11).force_history, advance_past(restored, 11).force_history
    )


def test_advance_starts_simulation_implicitly():
    case = Case(re=100, resolution=8)
    implicit, explicit = Simulation(case, Backend(1)), start_simulation(case)
    np.testing.assert_array_equal(
        advance_past(implicit, 1).force_history, advance_past(explicit, 1).force_history
    )


@pytest.mark.slow
def test_short_waves_do_not_grow_in_accelerated_flow_beside_wake():
    case = Case(re=100, domain=(-12, 4, -4, 4), bodies=[Circle(centre=(0, 3.35))])
    simulation = advance_past(start_simulation(case), 70)
    while simulation.time < 110:
        # The half of the channel away from the body is irrotational.
        (root,) = simulation.mesh.levels[0].patches
        assert np.abs(root.nodes[root.level.newest_slot, VORTICITY, :, :32]).max() < 2e-3
        simulation.advance()


def test_divergence_raises_error_with_remedy(monkeypatch):
    monkeypatch.setattr(time_step, "COURANT_NUMBER", 3.0)
    with pytest.raises(ComputationError, match="raise the resolution"):
        advance_past(start_simulation(Case(resolution=32)), 20)
