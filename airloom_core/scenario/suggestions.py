"""What to say about a key that does not exist. A key is suggested only if it means the same."""

import re
from difflib import SequenceMatcher, get_close_matches

from airloom_core.scenario.declarations import Synonyms
from airloom_core.scenario.keys import KEYS, TABLES

_UNIT = re.compile(r"_(km_per_h|m_per_s|dbm_per_hz|[kmg]?hz|dbm?|m?[swj]|k?m|deg)$")
_AMBIGUOUS = {
    "alpha",
    "bits",
    "count",
    "epsilon",
    "kind",
    "method",
    "name",
    "path",
    "policy",
    "rule",
    "share",
}
"""Names that mean something else in another table."""
_SHORTEST_TYPO = 5


def suggest_key(given: str) -> str:
    """The second half of the error: the keys that mean the same, or else all that the table has."""
    table, _, name = given.lower().replace("-", "_").rpartition(".")
    table = next(iter(get_close_matches(table, TABLES, n=1, cutoff=0.7)), table)
    beside = [key for key in KEYS if key.startswith(f"{table}.")]
    elsewhere = [] if beside and (name in _AMBIGUOUS or len(name) == 1) else list(KEYS)
    for keys in (beside, elsewhere):
        for matches in (_is_called, _is_misspelt):
            if same := [key for key in keys if matches(key, name)]:
                return f"did you mean {' or '.join(same)}?"
    if beside:
        return f"[{table}] has {', '.join(map(_name, beside))}"
    return f"the tables are {', '.join(TABLES)}; docs/scenario.md lists their keys"


def _name(key: str) -> str:
    return key.rpartition(".")[2]


def _is_called(key: str, name: str) -> bool:
    """Whether `name` is the key's own, with any unit or none, or one of its synonyms."""
    names = [_name(key), *(name for synonyms in KEYS[key].declared(Synonyms) for name in synonyms.names)]
    return _UNIT.sub("", name) in {_UNIT.sub("", known) for known in names}


def _is_misspelt(key: str, name: str) -> bool:
    """Whether one letter is wrong, missing, extra or out of place. Another digit makes another key."""
    known = _name(key)
    if min(len(known), len(name)) < _SHORTEST_TYPO or re.findall(r"\d", known) != re.findall(r"\d", name):
        return False
    shared = sum(block.size for block in SequenceMatcher(None, known, name).get_matching_blocks())
    return max(len(known), len(name)) - shared <= 1
