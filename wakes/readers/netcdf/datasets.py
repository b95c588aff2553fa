"""Open NetCDF files, and diagnose those that are damaged, truncated or locked."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import netCDF4
import xarray

from solver.errors import FileError


@contextmanager
def open_datasets(paths: Sequence[Path]) -> Iterator[list[xarray.Dataset]]:
    """Open the files lazily and undecoded, and close them after the block.

    Decoding is deferred because xarray rejects a file if any variable, used or not, is invalid.
    """
    with ExitStack() as stack:
        # Each chunk is read once, so a chunk cache would only use memory.
        stack.callback(netCDF4.set_chunk_cache, *netCDF4.get_chunk_cache())
        netCDF4.set_chunk_cache(0)
        datasets = []
        for path in paths:
            try:
                dataset = xarray.open_dataset(
                    path,
                    engine="netcdf4",
                    decode_cf=False,
                    cache=False,
                    create_default_indexes=False,
                )
                datasets.append(stack.enter_context(dataset))
                _check_file_size(path, dataset.nbytes)
            except OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError:
                raise _diagnose_open_failure(path) from None
        yield datasets


def _check_file_size(path: Path, data_size: int) -> None:
    """Detect a truncated classic file, past whose end the NetCDF library reads zeros."""
    with path.open("rb") as file:
        signature = file.read(4)
        if signature.startswith(b"CDF") and not 0 < data_size < path.stat().st_size:
            raise ValueError("the file is smaller than its variables")
        if signature in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            file.seek(0)
            with warnings.catch_warnings(action="ignore"):
                netcdf_file(file, mmap=True).close()


def _diagnose_open_failure(path: Path) -> FileError:
    """Return the error for a file that cannot be opened, distinguishing a lock from damage.

    The NetCDF library reports a writer's lock only as "HDF error"; h5py reports the cause.
    """
    import h5py

    try:
        h5py.File(path).close()
    except OSError as error:
        if isinstance(error, BlockingIOError) or "already open" in str(error):
            return FileError(
                f"{path} is in use: another program has it open for writing",
                "wait until that program closes it",
            )
    return FileError(
        f"{path} is damaged, truncated or not a NetCDF file",
        "copy or download it again or, if a program is writing it, wait until that finishes",
    )


def get_source(dataset: xarray.Dataset) -> str:
    """Return the dataset's path, for messages."""
    return str(dataset.encoding.get("source", "the dataset"))
