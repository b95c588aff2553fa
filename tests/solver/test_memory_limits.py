"""The memory that is available to the solver, under cgroups and MPI."""

import psutil
import pytest

from solver.capacity import check_capacity
from solver.case import Case
from solver.common.machine import get_memory_limits
from solver.errors import InputError
from solver.mesh.backend import Backend


@pytest.mark.parametrize(
    ("membership", "directory", "name", "unlimited"),
    [
        ("0::/job/step\n", "", "memory.max", "max"),
        ("5:cpu:/\n4:memory:/job/step\n", "memory", "memory.limit_in_bytes", str(2**63 - 4096)),
    ],
    ids=["cgroup-v2", "cgroup-v1"],
)
def test_limit_of_parent_cgroup_applies(tmp_path, membership, directory, name, unlimited):
    assert list(get_memory_limits(tmp_path).values()) == [psutil.virtual_memory().total]
    job = tmp_path / "sys/fs/cgroup" / directory / "job"
    for path, text in [
        (tmp_path / "proc/self/cgroup", membership),
        (job / name, "123456\n"),
        (job / "step" / name, unlimited),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert min(get_memory_limits(tmp_path).values()) == 123456


def test_ranks_on_one_node_share_its_memory():
    def create_backend(*nodes):
        backend = Backend(1)
        backend.ranks, backend.all_gather = len(nodes), lambda _: [{node: 2e9} for node in nodes]
        return backend

    case = Case(resolution=1600)  # about 2.6 GB
    check_capacity(case, create_backend("a", "b"))
    with pytest.raises(InputError, match="more nodes"):
        check_capacity(case, create_backend("a", "a"))
