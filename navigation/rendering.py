"""The RGB frames of Gymnasium's `render`, drawn with Pillow because Matplotlib is too slow."""

import math

import numpy as np

from navigation.swimmers.state import COS, SIN, TARGET_X, TARGET_Y, TIME, X, Y
from navigation.task.task import Task
from wakes import Flow
from wakes.projection import project_limits
from wakes.statistics import compute_flow_statistics

IMAGE_SIZE = 640  # pixels along the longer side
OBSTACLE_GREY = 64  # each RGB channel, out of 255
MIN_TARGET_RADIUS = 3  # pixels
SWIMMER_TRIANGLE = 10, -6 + 5j, -6 - 5j  # vertices in pixels, in the body frame


def map_vorticity_to_rgb(vorticity: np.ndarray) -> np.ndarray:
    """Return uint8 colours (..., 3): red if positive and blue if negative, saturating near ±1."""
    level = np.tanh(vorticity, dtype=float)[..., None]
    absorption = np.where(level > 0, (50, 200, 200), (200, 150, 50))
    return (255 - np.abs(level) * absorption).astype(np.uint8)


def render_frame(flow: Flow, task: Task, state: np.ndarray) -> np.ndarray:
    """Draw the vorticity, the obstacles, the target and one swimmer.

    `state` is one column of a batch's state array. The result has shape (height, width, 3).
    """
    from PIL import Image, ImageDraw

    projection, limits = flow.projection, task.get_limits(flow)
    view = flow.geometry.centre_limits(limits, projection.unproject(*state[:2])[0])
    left, right, bottom, top = project_limits(projection, view)
    pixel_size = max(right - left, top - bottom) / IMAGE_SIZE
    # Video codecs need even dimensions.
    x = np.linspace(left, right, 2 * math.ceil((right - left) / pixel_size / 2))
    y = np.linspace(top, bottom, 2 * math.ceil((top - bottom) / pixel_size / 2))
    user_x, user_y = projection.unproject(x, y[:, None])
    points = flow.geometry.clip_x(user_x), np.clip(user_y, *flow.bounds[2:])
    t = min(state[TIME], flow.end)
    u, v = flow.velocity(*points, t)
    vorticity = np.gradient(v, x, axis=1) - np.gradient(u, y, axis=0)
    vorticity_scale = compute_flow_statistics(flow, limits).peak_gradient or 1
    colours = map_vorticity_to_rgb(vorticity / vorticity_scale)
    colours[flow.clearance(*points, t) < 0] = OBSTACLE_GREY
    image = Image.fromarray(colours)

    def to_pixel(x: float, y: float) -> complex:
        return complex(x - left, top - y) / pixel_size

    draw = ImageDraw.Draw(image)
    target = to_pixel(state[TARGET_X], state[TARGET_Y])
    if axis := task.get_goal_geometry(flow).axis:
        ends = [target + offset * 1j * axis.conjugate() for offset in (-IMAGE_SIZE, IMAGE_SIZE)]
        draw.line([(end.real, end.imag) for end in ends], "green", 2)
    else:
        radius = max(task.arrival_radius / pixel_size, MIN_TARGET_RADIUS)
        first, last = target - radius * (1 + 1j), target + radius * (1 + 1j)
        draw.ellipse((first.real, first.imag, last.real, last.imag), "green")
    heading = complex(state[COS], -state[SIN])  # image rows run downward
    vertices = [to_pixel(state[X], state[Y]) + heading * vertex for vertex in SWIMMER_TRIANGLE]
    draw.polygon([(vertex.real, vertex.imag) for vertex in vertices], "black")
    return np.array(image)
