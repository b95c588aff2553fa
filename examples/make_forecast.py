"""Write forecast.nc: synthetic currents, in the layout of a Copernicus product.

A meandering jet runs west past a cape and an island, between drifting eddies.
"""

import numpy as np
import xarray as xr


def forecast(cell: float = 1 / 8, days: int = 60) -> xr.Dataset:
    lon, lat = np.arange(-30, -18 + cell / 2, cell), np.arange(-40, -33 + cell / 2, cell)
    day, y, x = np.meshgrid(np.arange(days), lat + 36.5, 0.8 * (lon + 24), indexing="ij")
    coast = 2.8 - 2.6 * np.exp(-((x / 1.4) ** 2))
    offshore = np.minimum(coast - y, np.hypot(x + 2.6, y - 0.6) - 0.35)  # in degrees of latitude

    # A streamfunction, in m/s × degrees. It vanishes on the coasts, so no current crosses them.
    axis = -0.9 + 0.5 * np.sin(1.3 * x + 0.2 * day)
    psi = 0.45 * (np.tanh((y - axis) / 0.5) - 1)
    for east, north, strength in (
        (3, 1.2, 0.5),
        (2, -2.4, -0.6),
        (-1.5, -2.2, 0.5),
        (-3.5, 1.8, -0.3),
    ):
        psi += strength * np.exp(-((x - east + 0.04 * day) ** 2 + (y - north) ** 2) / 0.8**2)
    psi *= np.tanh(offshore.clip(0) / 0.3)
    u, v = -np.gradient(psi, cell, axis=1), np.gradient(psi, 0.8 * cell, axis=2)

    def build_component(values: np.ndarray, direction: str) -> tuple:
        attributes = {"standard_name": f"{direction}_sea_water_velocity", "units": "m s-1"}
        return ("time", "latitude", "longitude"), np.where(offshore > 0, values, np.nan), attributes

    return xr.Dataset(
        {"uo": build_component(u, "eastward"), "vo": build_component(v, "northward")},
        {
            "time": xr.date_range("2030-03-01", periods=days),
            "latitude": ("latitude", lat, {"units": "degrees_north"}),
            "longitude": ("longitude", lon, {"units": "degrees_east"}),
        },
    )


if __name__ == "__main__":
    forecast().to_netcdf("forecast.nc")
