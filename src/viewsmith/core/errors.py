"""The exception for errors that a user can fix, and helpers that format its messages."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """An error that is shown without a traceback. Its message names the input, the cause and the remedy."""


def format_suggestion(invalid_name: object, valid_names: Iterable[str]) -> str:
    """Formats a hint in parentheses: the most similar valid name or, if none is similar, all of them.

    Args:
        invalid_name: The name that the user gave.
        valid_names: The accepted names. They are compared case-insensitively.
    """
    names_by_casefold = {name.casefold(): name for name in valid_names}
    matches = difflib.get_close_matches(str(invalid_name).casefold(), names_by_casefold, n=1)
    if matches:
        return f'(did you mean "{names_by_casefold[matches[0]]}"?)'
    return f"(valid: {join_truncated(names_by_casefold.values(), ', ')})"


def join_truncated(items: Iterable[str], separator: str, max_count: int = 20) -> str:
    """Joins the first items of a list, and appends the number of omitted ones.

    Args:
        items: The strings to join.
        separator: The text between two items.
        max_count: The maximum number of items to show.
    """
    all_items = list(items)
    suffix = [f"and {len(all_items) - max_count} more"] if len(all_items) > max_count else []
    return separator.join(all_items[:max_count] + suffix)


def quote_name(name: str) -> str:
    """Puts a name in double quotes.

    Args:
        name: A name that appears in a message.
    """
    return f'"{name}"'
