"""Commands keep the keys of their JSON results, and write exactly the keys of each file format."""

import json
import shlex
import tomllib
from pathlib import Path

import h5py
import pytest

from examples.make_forecast import forecast

KEYS_PATH = Path(__file__).with_name("output_keys.toml")


def list_json_keys(value, prefix=""):
    """Return the dotted paths of all keys in nested dictionaries and lists."""
    if isinstance(value, list):
        return {key for item in value for key in list_json_keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = {prefix + key: item for key, item in value.items()}
    return set(paths).union(*(list_json_keys(item, f"{path}.") for path, item in paths.items()))


def list_hdf5_keys(group, prefix=""):
    """Return the paths of datasets, attributes (`@name`), record fields and JSON keys."""
    keys = set()
    for name, value in group.attrs.items():
        keys.add(path := f"{prefix}@{name}")
        # These two are keyed by file contents and package names, not by the format.
        if isinstance(value, str) and value.startswith("{") and name not in ("code", "checksums"):
            keys |= list_json_keys(json.loads(value), f"{path}.")
    for name, entry in group.items():
        keys.add(path := prefix + name)
        if isinstance(entry, h5py.Group):
            keys |= list_hdf5_keys(entry, f"{path}/")
        else:
            keys |= {f"{path}.{field}" for field in entry.dtype.names or ()}
    return keys


def list_file_keys(path):
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return list_hdf5_keys(file)
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".csv":
        return set(text.splitlines()[0].split(","))
    return {key for key in list_json_keys(json.loads(text)) if "code." not in key}


@pytest.mark.slow
def test_results_and_files_have_their_keys(workflow):
    expected = tomllib.loads(KEYS_PATH.read_text(encoding="utf-8"))
    forecast(cell=0.25, days=12).to_netcdf("forecast.nc")
    Path("case.toml").write_text("re = 20\ndomain = [-8, 4, -4, 4]\nresolution = 16\n")
    missing_keys = {
        command: set(keys) - list_json_keys(workflow(*shlex.split(command)))
        for command, keys in expected["results"].items()
    }
    assert {command: keys for command, keys in missing_keys.items() if keys} == {}
    for name, keys in expected["files"].items():
        assert list_file_keys(Path(name)) == set(keys), name
