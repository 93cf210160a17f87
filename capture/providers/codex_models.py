"""Choosing Codex's model from its catalogue."""

import json
import re

from capture.providers import codex_accounts as accounts
from capture.providers.base import Failure, Runner, State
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


def choose(runner: Runner, config: Config) -> Config:
    """The catalogue's entry for the model to run."""
    if accounts.is_custom(config) and config.get("model"):  # only the user knows which models their provider has
        return _entry_of(runner, text(config["model"]))
    return _cheap_model(runner)


def _entry_of(runner: Runner, model: str) -> Config:
    for entry in _catalogue(runner, BUNDLED):
        if entry.get("slug") == model:
            return entry
    return UNKNOWN_MODEL | {"slug": model, "display_name": model}


def _cheap_model(runner: Runner) -> Config:
    # The service's list is fetched from the base configuration's endpoint, which an option may have replaced.
    may_ask_service = runner.options.keys() <= {accounts.DAEMON}
    entry = None
    if may_ask_service:
        entry = _first_cheap(_catalogue(runner))
    if not entry:
        entry = _first_cheap(_catalogue(runner, BUNDLED))
    if not entry:
        raise Failure(State.UNAVAILABLE, "`codex debug models` lists no low-cost model.")
    return entry


def _first_cheap(entries: list[Config]) -> Config | None:
    for entry in entries:
        is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
        about = f"{entry.get('slug')} {entry.get('description')}"
        if is_current and CHEAP.search(about):
            return entry
    return None


def _catalogue(runner: Runner, *flags: str) -> list[Config]:
    try:
        output = runner.run("debug", "models", *flags)
        catalogue = mapping(json.loads(output.stdout))
    except ValueError:
        return []
    return mappings(catalogue.get("models"))
