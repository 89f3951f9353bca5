"""The error for mistakes that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


def suggest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence offering the nearest of the known words, or else listing them."""
    spelling = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), spelling, n=1, cutoff=cutoff)
    if nearest:
        return f"Did you mean '{spelling[nearest[0]]}'?"
    return f"Choose from {list_some(spelling.values(), limit=24)}."


def list_some(words: Iterable[str], limit: int = 5) -> str:
    listed = list(words)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
