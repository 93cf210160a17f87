"""Choosing Codex's model from its catalogue."""

import json
import re
from collections.abc import Iterator

from capture.providers import codex_accounts
from capture.providers.codex_accounts import Config
from capture.providers.interface import CliRunner
from capture.transcripts.reader import as_dict, as_dicts, as_text

CHEAP_MODEL = re.compile(r"\b(?:luna|mini|nano|affordable)\b", re.IGNORECASE)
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


def candidate_models(runner: CliRunner, config: Config) -> Iterator[Config]:
    """The catalogue's entries for the models to try, the cheapest first and the session's own last."""
    if codex_accounts.has_custom_provider(config) and config.get(
        "model"
    ):  # only the user knows which models their provider has
        entries = [_entry_of(runner, as_text(config["model"]))]
    else:
        entries = _cheap_models(runner)
    yield from entries
    if runner.session_model not in ("", *(entry["slug"] for entry in entries)):
        yield _entry_of(runner, runner.session_model)


def _entry_of(runner: CliRunner, model: str) -> Config:
    for entry in _catalogue(runner, BUNDLED):
        if entry.get("slug") == model:
            return entry
    return UNKNOWN_MODEL | {"slug": model, "display_name": model}


def _cheap_models(runner: CliRunner) -> list[Config]:
    # The service's list is fetched from the base configuration's endpoint, which an option may have replaced.
    may_ask_service = runner.options.keys() <= {codex_accounts.DAEMON}
    entries = []
    if may_ask_service:
        entries = list(filter(_is_cheap, _catalogue(runner)))
    return entries or list(filter(_is_cheap, _catalogue(runner, BUNDLED)))


def _is_cheap(entry: Config) -> bool:
    is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
    return is_current and bool(CHEAP_MODEL.search(f"{entry.get('slug')} {entry.get('description')}"))


def _catalogue(runner: CliRunner, *flags: str) -> list[Config]:
    try:
        output = runner.run("debug", "models", *flags)
        catalogue = as_dict(json.loads(output.stdout))
    except ValueError:
        return []
    return as_dicts(catalogue.get("models"))
