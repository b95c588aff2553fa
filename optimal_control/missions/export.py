"""Write waypoints as CSV and, on the globe, as GPX 1.1 and GeoJSON."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import shapely

from optimal_control.missions.waypoints import Waypoints, waypoints
from optimal_control.problem import Plan
from optimal_control.storage.plan_files import Plans, resolve_plans
from solver.common.files import check_output_directory, get_base_name
from solver.common.outputs import check_replaceable, format_csv, get_source_key, write_text
from solver.errors import ComputationError, InputError
from wakes.flow import Flow

DEGREE_DECIMALS = 7  # about a centimetre
GPX_NAMESPACE = "http://www.topografix.com/GPX/1/1"


class _NamedRoute(NamedTuple):
    name: str
    waypoints: Waypoints
    rows: list[dict[str, Any]]  # the exported fields of each waypoint


class _FileFormat(NamedTuple):
    format_routes: Callable[[list[_NamedRoute]], str]
    requires_globe: bool


def export_waypoints(
    plans: Plans,
    out: str | Path | None = None,
    flow: str | Path | Flow | None = None,
    name: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Write the waypoints of solved plans as GPX, GeoJSON and CSV; on a plane, as CSV only.

    Parameters
    ----------
    plans : Plan, sequence of Plan, str or Path
        Plans, or a directory of them. Unsolved ones are skipped.
    out : str or Path, optional
        A directory, or one file whose suffix selects the format. By default, the plans' directory.
    flow : Flow, str or Path, optional
        The forecast of stored plans, if its file has moved.
    name : str, optional
        The name of the route; by default the flow's. In a batch, the case's number is appended.
    force : bool
        Replace files that were edited, or made from other plans.

    Returns
    -------
    list of Path
        The files that were written.
    """
    directory = plans if isinstance(plans, str | Path) else None
    batch = resolve_plans(plans, flow)
    if not (out := out or directory):
        raise InputError("these plans are not in a directory; set `out` to a directory or a file")
    forecast = batch[0].problem.flow
    paths = _resolve_paths(Path(out), forecast)
    source_key = get_source_key(directory, paths[0].parent) if directory else None
    for path in paths:
        check_replaceable(path, source_key, force)

    name = name or get_base_name(forecast.name) or "route"
    name = "".join(char if char.isprintable() else " " for char in name)  # as XML requires
    routes = []
    for index, plan in enumerate(batch):
        try:
            if plan.route:
                routes.append(_build_route(f"{name} {index}" if len(batch) > 1 else name, plan))
        except ComputationError as error:
            raise ComputationError(f"case {index}: {error}") from None
    if not routes:
        raise InputError(
            f"no case is solved in {directory or 'these plans'}; there is no route to export"
        )
    return [
        write_text(path, _FORMATS[path.suffix.lower()].format_routes(routes), source_key, force)
        for path in paths
    ]


def _resolve_paths(out: Path, flow: Flow) -> list[Path]:
    """Return the file `out`, or a file in the directory `out` for each applicable format."""
    suffixes = [key for key, value in _FORMATS.items() if flow.on_globe or not value.requires_globe]
    if out.is_dir() or out.suffix.lower() not in _FORMATS:
        check_output_directory(out, f", or a file that ends in {' or '.join(suffixes)}")
        return [out / f"waypoints{suffix}" for suffix in suffixes]
    if out.suffix.lower() not in suffixes:
        raise InputError(
            f"{out.name} needs longitude and latitude, but this flow is on a plane; "
            "set `out` to a .csv file"
        )
    return [out]


def _build_route(name: str, plan: Plan) -> _NamedRoute:
    flow, points = plan.problem.flow, waypoints(plan)
    columns = np.column_stack([*points, points.compass, points.controls["speed"]])
    rows = []
    for index, (t, x, y, theta, heading, speed) in enumerate(columns.tolist()):
        if flow.coordinate_unit == "degrees":
            # Rounded first too, so that 179.99999999 becomes -180 and not 180.
            x = round(flow.geometry.normalize_x(round(x, DEGREE_DECIMALS)), DEGREE_DECIMALS)
            y = round(y, DEGREE_DECIMALS)
        command = {"heading": heading, "theta": theta, "speed": speed}
        is_arrival = index == len(columns) - 1
        rows.append(
            {"route": name, "waypoint": index, "time": flow.date_of(plan.t0 + t), "t": t}
            | dict(zip(flow.geometry.coordinate_names, (x, y), strict=True))
            | (dict.fromkeys(command) if is_arrival else command)
        )
    return _NamedRoute(name, points, rows)


def _format_csv(routes: list[_NamedRoute]) -> str:
    rows = []
    for route in routes:
        is_formula = route.name.lstrip().startswith(tuple("=+-@"))  # a spreadsheet would run it
        name = "'" + route.name if is_formula else route.name
        rows += [row | {"route": name} for row in route.rows]
    return format_csv(rows[0], (row.values() for row in rows))


def _format_gpx(routes: list[_NamedRoute]) -> str:
    def add_children(parent: ElementTree.Element, **text_by_tag: Any) -> None:
        for tag, text in text_by_tag.items():
            if text is not None:
                ElementTree.SubElement(parent, tag).text = text

    root = ElementTree.Element("gpx", version="1.1", creator="wakenav", xmlns=GPX_NAMESPACE)
    for route in routes:
        element = ElementTree.SubElement(root, "rte")
        add_children(element, name=route.name)
        for row in route.rows:
            position = {"lat": f"{row['latitude']:.7f}", "lon": f"{row['longitude']:.7f}"}
            point = ElementTree.SubElement(element, "rtept", position)
            name = f"WP{row['waypoint']:02d}"
            add_children(point, time=row["time"], name=name, desc=_format_instruction(row))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _format_instruction(row: dict[str, Any]) -> str:
    if row["heading"] is None:
        action = "Arrive"
    elif row["speed"]:
        action = f"Steer {row['heading']:.3f}° true at {row['speed']:g} m/s"
    else:
        action = "Drift"
    return f"{action}, {row['t']:.0f} s after the start"


def _format_geojson(routes: list[_NamedRoute]) -> str:
    features = []

    def add_feature(shape: shapely.Geometry, properties: dict[str, Any]) -> None:
        geometry = shape.__geo_interface__
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})

    for name, points, rows in routes:
        if len(rows) > 1:
            times = {"depart": rows[0]["time"], "arrive": rows[-1]["time"]}
            add_feature(_build_line(points), {"name": name, **times, "duration": rows[-1]["t"]})
        for properties in map(dict, rows):
            point = shapely.Point(properties.pop("longitude"), properties.pop("latitude"))
            add_feature(point, properties)
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, ensure_ascii=False) + "\n"


def _build_line(points: Waypoints) -> shapely.Geometry:
    """Return the line through the waypoints, split at the antimeridian as RFC 7946 recommends."""
    parts: list[list[tuple[float, float]]] = [[]]
    turns = np.floor((points.x + 180) / 360).tolist()  # whole circles from [-180, 180)
    for n, (x, y) in enumerate(zip(points.x.tolist(), points.y.tolist(), strict=True)):
        if n and (direction := turns[n] - turns[n - 1]):
            fraction = (360 * max(turns[n - 1 : n + 1]) - 180 - x) / (points.x[n - 1] - x)
            latitude = round(y + fraction * (points.y[n - 1] - y), DEGREE_DECIMALS)
            parts[-1].append((math.copysign(180, direction), latitude))
            parts.append([(math.copysign(180, -direction), latitude)])
        parts[-1].append((round(x - 360 * turns[n], DEGREE_DECIMALS), round(y, DEGREE_DECIMALS)))
    return shapely.MultiLineString(parts) if len(parts) > 1 else shapely.LineString(parts[0])


_FORMATS = {
    ".gpx": _FileFormat(_format_gpx, requires_globe=True),
    ".geojson": _FileFormat(_format_geojson, requires_globe=True),
    ".csv": _FileFormat(_format_csv, requires_globe=False),
}
