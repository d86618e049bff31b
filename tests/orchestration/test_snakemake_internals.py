import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from viewsmith.core.errors import UserError
from viewsmith.orchestration.snakemake_internals import SUPPORTED_SNAKEMAKE_VERSION, require_internals


def test_missing_attribute_is_named_with_the_supported_version():
    workflow = SimpleNamespace(dag=SimpleNamespace(forcefiles=set()))
    require_internals(workflow, "dag.forcefiles")
    with pytest.raises(UserError, match=rf"dag\.ignore_incomplete.*=={SUPPORTED_SNAKEMAKE_VERSION}"):
        require_internals(workflow, "dag.forcefiles", "dag.ignore_incomplete")


def test_dependency_is_pinned_to_the_supported_minor_version(request):
    project = tomllib.loads((request.config.rootpath / "pyproject.toml").read_text())["project"]
    specifiers = {item.name: item.specifier for item in map(Requirement, project["dependencies"])}
    major, minor = map(int, SUPPORTED_SNAKEMAKE_VERSION.split("."))
    versions = [f"{major}.{minor + offset}.1" for offset in (-1, 0, 1)]
    assert list(specifiers["snakemake"].filter(versions)) == [versions[1]]
