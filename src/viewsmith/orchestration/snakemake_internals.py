"""Guards the attributes of Snakemake that the rules use and that are not part of its public API.

Snakemake has no public hook that chooses the jobs to run or lists them. pyproject.toml therefore pins its
minor version, and the rules check each attribute first: assigning to a removed one would silently do nothing.
"""

from importlib.metadata import version
from operator import attrgetter

from viewsmith.core.errors import UserError

SUPPORTED_SNAKEMAKE_VERSION = "9.27"


def require_internals(owner: object, *attribute_paths: str) -> None:
    """Checks that a Snakemake object has the private attributes that a rule file is about to use.

    Args:
        owner: An object of Snakemake, such as the workflow.
        *attribute_paths: Attribute names, which may be dotted, such as `dag.forcefiles`.

    Raises:
        UserError: If an attribute is missing.
    """
    for attribute_path in attribute_paths:
        try:
            attrgetter(attribute_path)(owner)
        except AttributeError:
            raise UserError(
                f"viewsmith needs {type(owner).__name__}.{attribute_path}, which Snakemake "
                f"{version('snakemake')} does not have. Install a supported version: "
                f"pip install 'snakemake=={SUPPORTED_SNAKEMAKE_VERSION}.*'"
            ) from None
