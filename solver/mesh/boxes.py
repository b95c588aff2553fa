"""Rectangles and ranges of node indices, and the clustering of refinement requests into patches."""

from collections.abc import Iterable
from typing import NamedTuple

MERGE_GAP = 16  # cells: two boxes closer than this cost less as one patch


class IndexBox(NamedTuple):
    """The nodes west ≤ i ≤ east and south ≤ j ≤ north of one mesh level.

    The index i runs along x and j along y. The outermost nodes hold boundary values.
    """

    west: int
    east: int
    south: int
    north: int

    @property
    def rows(self) -> range:
        """The indices i. A row is the set of nodes at one x."""
        return range(self.west, self.east + 1)

    @property
    def columns(self) -> range:
        """The indices j."""
        return range(self.south, self.north + 1)

    @property
    def cell_count(self) -> int:
        return (self.east - self.west) * (self.north - self.south)

    def expand_by(self, cells: int) -> IndexBox:
        """Return the box with each side moved outward by `cells`, which may be negative."""
        return IndexBox(
            self.west - cells, self.east + cells, self.south - cells, self.north + cells
        )

    def to_finer_level(self) -> IndexBox:
        """Return the same region in the indices of the next finer level."""
        return IndexBox(2 * self.west, 2 * self.east, 2 * self.south, 2 * self.north)

    def to_coarser_level(self) -> IndexBox:
        """Return the smallest box of the next coarser level that covers this one."""
        return IndexBox(self.west // 2, -(-self.east // 2), self.south // 2, -(-self.north // 2))

    def clip_to(self, other: IndexBox) -> IndexBox:
        """Return the intersection of the two boxes."""
        return IndexBox(
            max(self[0], other[0]),
            min(self[1], other[1]),
            max(self[2], other[2]),
            min(self[3], other[3]),
        )

    def merge_with(self, other: IndexBox) -> IndexBox:
        """Return the bounding box of the two boxes."""
        return IndexBox(
            min(self[0], other[0]),
            max(self[1], other[1]),
            min(self[2], other[2]),
            max(self[3], other[3]),
        )

    def contains_box(self, other: IndexBox) -> bool:
        return (
            self[0] <= other[0]
            and self[1] >= other[1]
            and self[2] <= other[2]
            and self[3] >= other[3]
        )

    def is_near(self, other: IndexBox, gap: int) -> bool:
        """Return whether the boxes are less than `gap` cells apart along both axes."""
        return (
            max(self[0] - other[1], other[0] - self[1], self[2] - other[3], other[2] - self[3])
            < gap
        )


def merge_boxes(boxes: Iterable[IndexBox], gap: int = MERGE_GAP) -> list[IndexBox]:
    """Merge boxes until all are at least `gap` cells apart. The input order has no effect."""
    merged: list[IndexBox] = []
    for box in boxes:
        if any(other.contains_box(box) for other in merged):
            continue
        while neighbour := next((other for other in merged if other.is_near(box, gap)), None):
            merged.remove(neighbour)
            box = box.merge_with(neighbour)
        merged.append(box)
    return sorted(merged)


def cover_boxes(boxes: Iterable[IndexBox], domain: IndexBox) -> list[IndexBox]:
    """Return disjoint, aligned boxes inside `domain` that cover `boxes`."""
    cover = merge_boxes(boxes)
    while (aligned := merge_boxes(_align_box(box).clip_to(domain) for box in cover)) != cover:
        cover = aligned
    return cover


def _align_box(box: IndexBox) -> IndexBox:
    # Aligned widths have fast sine transforms, and aligned lengths make regridding rare.
    column_alignment = max(8, 2 ** ((box.north - box.south).bit_length() - 5))
    row_alignment = 16
    return IndexBox(
        box.west // row_alignment * row_alignment,
        -(-box.east // row_alignment) * row_alignment,
        box.south // column_alignment * column_alignment,
        -(-box.north // column_alignment) * column_alignment,
    )


def intersect_ranges(nodes: range, bounds: range) -> range:
    """Return the elements of `nodes`, which may have a step, that lie within `bounds`."""
    first, last = (
        max(0, -((nodes.start - end) // nodes.step)) for end in (bounds.start, bounds.stop)
    )
    return nodes[first:last]


def partition_range(nodes: range, part: int, part_count: int) -> range:
    """Return piece number `part` of `part_count` consecutive, nearly equal pieces of `nodes`."""
    return nodes[len(nodes) * part // part_count : len(nodes) * (part + 1) // part_count]


def range_to_slice(nodes: range, origin: int, step: int = 1) -> slice:
    """Return the slice that selects `nodes` from an array of the nodes origin, origin + step, …"""
    start, stride = (nodes.start - origin) // step, nodes.step // step
    return slice(start, start + len(nodes) * stride, stride) if nodes else slice(0, 0)
