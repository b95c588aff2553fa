"""The figure of a turbulent flow: its vorticity, energy spectrum and energy budget."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wakes import Flow
from wakes.plotting import draw_flow
from workflows.figures.output import create_figure


def create_turbulence_figure(flow: Flow) -> Figure:
    """Return the figure of a flow that has the tables "spectrum" and "budget"."""
    figure = create_figure(12, 3.7)
    flow_axes, spectrum_axes, budget_axes = figure.subplots(1, 3, width_ratios=(1.2, 1, 1))
    draw_flow(flow_axes, flow, flow.tile)
    _draw_spectrum(spectrum_axes, flow)
    _draw_energy_budget(budget_axes, flow)
    for axes in spectrum_axes, budget_axes:
        axes.legend(frameon=False, fontsize=9)
    return figure


def _draw_spectrum(axes: Axes, flow: Flow) -> None:
    energy, forcing = flow.tables["spectrum"][1:], flow.settings["turbulence"]["forcing"]
    k = np.arange(1, len(energy) + 1)
    axes.loglog(k, energy, "k.-", label="time average")
    cascade = k[k >= 1.5 * forcing]
    power_law = 3 * energy[cascade[0] - 1] * (cascade / cascade[0]) ** -3.0
    axes.loglog(cascade, power_law, "--", label="$k^{-3}$")
    axes.axvspan(forcing - 1, forcing + 1, color="0.9", label="forced band")
    axes.set(xlabel="wavenumber $k$", ylabel="energy")


def _draw_energy_budget(axes: Axes, flow: Flow) -> None:
    t, energy, _, injected, drag_loss, viscous_loss = flow.tables["budget"].T
    terms = {
        "kinetic energy": energy - energy[0],
        "drag loss": drag_loss,
        "viscous loss": viscous_loss,
    }
    for label, values in terms.items():
        axes.plot(t, values, label=label)
    axes.plot(t, sum(terms.values()), color="0.7", linewidth=4, label="sum")
    axes.plot(t, injected, "k--", linewidth=1, label="injected")
    axes.set(xlabel="t", ylabel="energy since t = 0")
