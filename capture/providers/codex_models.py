"""Choosing Codex's model from its catalogue."""

import json
import re
from collections.abc import Iterator

from capture.providers import codex_accounts as accounts
from capture.providers.base import Runner
from capture.providers.codex_accounts import Config
from capture.transcripts.reader import mapping, mappings, text

CHEAP = re.compile(r"\b(?:luna|mini|nano|affordable)\b", re.IGNORECASE)
BUNDLED = "--bundled"  # the catalogue that came with the program, and not the service's
# The least that a catalogue's entry must have, for a model that Codex does not know.
UNKNOWN_MODEL: Config = {
    "supported_reasoning_levels": [],
    "shell_type": "disabled",
    "visibility": "list",
    "supported_in_api": True,
    "priority": 0,
    "base_instructions": "",
    "support_verbosity": False,
    "supports_parallel_tool_calls": False,
    "truncation_policy": {"mode": "bytes", "limit": 10_000},
}


def candidates(runner: Runner, config: Config) -> Iterator[Config]:
    """The catalogue's entries for the models to try, the cheapest first and the session's own last."""
    if accounts.is_custom(config) and config.get("model"):  # only the user knows which models their provider has
        entries = [_entry_of(runner, text(config["model"]))]
    else:
        entries = _cheap_models(runner)
    yield from entries
    if runner.session_model not in ("", *(entry["slug"] for entry in entries)):
        yield _entry_of(runner, runner.session_model)


def _entry_of(runner: Runner, model: str) -> Config:
    for entry in _catalogue(runner, BUNDLED):
        if entry.get("slug") == model:
            return entry
    return UNKNOWN_MODEL | {"slug": model, "display_name": model}


def _cheap_models(runner: Runner) -> list[Config]:
    # The service's list is fetched from the base configuration's endpoint, which an option may have replaced.
    may_ask_service = runner.options.keys() <= {accounts.DAEMON}
    entries = []
    if may_ask_service:
        entries = list(filter(_is_cheap, _catalogue(runner)))
    return entries or list(filter(_is_cheap, _catalogue(runner, BUNDLED)))


def _is_cheap(entry: Config) -> bool:
    is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
    return is_current and bool(CHEAP.search(f"{entry.get('slug')} {entry.get('description')}"))


def _catalogue(runner: Runner, *flags: str) -> list[Config]:
    try:
        output = runner.run("debug", "models", *flags)
        catalogue = mapping(json.loads(output.stdout))
    except ValueError:
        return []
    return mappings(catalogue.get("models"))
