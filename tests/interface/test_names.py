"""Every import path, parameter, member and option that the user documentation shows exists."""

import annotationlib
import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import pytest

NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))


def get_parameters(function):
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).parameters


def test_objects_can_be_imported():
    assert [path for path in NAMES["objects"] if pkgutil.resolve_name(path) is None] == []


@pytest.mark.parametrize("path", NAMES["functions"])
def test_function_has_its_parameters_in_order(path):
    positional, _, keywords = (part.split() for part in NAMES["functions"][path].partition("*"))
    actual = list(get_parameters(pkgutil.resolve_name(path)))
    assert actual[: len(positional)] == positional
    assert set(keywords) <= set(actual)


@pytest.mark.parametrize("path", NAMES["classes"])
def test_class_has_its_members(path):
    cls = pkgutil.resolve_name(path)
    actual = set(dir(cls))
    for base in cls.__mro__:
        actual.update(getattr(base, "__static_attributes__", ()))
        actual.update(annotationlib.get_annotations(base, format=annotationlib.Format.STRING))
    assert set(NAMES["classes"][path].split()) <= actual


@pytest.mark.parametrize("name", NAMES["commands"])
def test_command_has_its_options_and_keywords(name):
    expected = set(NAMES["commands"][name].split())
    keywords = set()
    for parameter in get_parameters(pkgutil.resolve_name(f"workflows.{name}:{name}")).values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (typed_dict,) = typing.get_args(parameter.annotation)
            keywords |= typed_dict.__optional_keys__
        keywords.add(parameter.name)
    assert expected <= keywords

    text = subprocess.check_output([sys.executable, "-m", f"workflows.{name}", "--help"], text=True)
    options = {option.replace("-", "_") for option in re.findall(r"--([\w-]+)", text)}
    assert expected | {"json", "plugin"} <= options
