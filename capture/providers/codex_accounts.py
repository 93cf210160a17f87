"""How Codex's configuration, profiles and command line choose an endpoint and a credential."""

import hashlib
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from capture.agents import OPTION, PINNED, PROGRAM, WITHHELD, Surroundings
from capture.providers.base import Unreproducible
from capture.providers.interface import NETWORK, Clues, Needs, chosen, variables_used_by
from capture.transcripts.reader import mapping, text
from memories import files

Config = dict[str, Any]

MAX_CONFIG_BYTES = 16 << 20
PIN_CHARS = 8
KEY = "CODEX_API_KEY"
OPENAI = "openai"
BUILT_IN = (OPENAI, "ollama", "lmstudio", "amazon-bedrock")
PROFILE_SUFFIX = ".config.toml"
PROFILES = (f"{OPTION}--profile", f"{OPTION}-p")
DAEMON = f"{OPTION}app-server"  # it runs sessions that were started with options of their own
OVERRIDES = (f"{OPTION}-c ", f"{OPTION}--config ")
PROVIDER = f"{OPTION}-c model_provider"
MODEL = f"{OPTION}-c model"
ADDRESSES = ("openai_base_url", "chatgpt_base_url")
DEFINITIONS = [f"{flag}model_providers*" for flag in OVERRIDES]
NOTED = Needs(
    endpoint=[
        *("OPENAI_BASE_URL", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT", *PROFILES, *DEFINITIONS),
        *(flag + key for flag in OVERRIDES for key in (*ADDRESSES, "model_provider")),
    ],
    companions=[*NETWORK, "CODEX_CA_CERTIFICATE", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "DO_NOT_TRACK", DAEMON],
    credentials=[KEY, *DEFINITIONS],
    optional=[KEY],
)


def needs(home: Path, noted: Surroundings) -> Needs:
    definition = provider_definition(config(home, noted))
    key = [text(definition["env_key"])] if definition.get("env_key") else []
    headers = [text(name) for name in mapping(definition.get("env_http_headers")).values()]
    cloud = ["AWS_*"] if provider_name(config(home, noted)) == "amazon-bedrock" else []
    helper = mapping(definition.get("auth"))
    helpers_own = variables_used_by(" ".join(map(str, [helper.get("command", ""), *helper.get("args", [])])))
    credentials = [*NOTED.credentials, *key, *headers, *cloud, *helpers_own]
    return replace(NOTED, companions=[*NOTED.companions, MODEL], credentials=credentials, required=key)


def configured(home: Path, folder: Path | None) -> dict[str, str]:
    return {}  # its configuration sets no variables


def project_with_account(home: Path, noted: Surroundings, folder: Path | None) -> Path | None:
    return None  # a project's configuration may not choose an endpoint


def project_variables(home: Path, environment: Surroundings) -> list[str]:
    return []


def pin(home: Path) -> dict[str, str]:
    """For each profile and provider, since only the rollout says which the session used."""
    pins = {}
    for profile in _profiles(home):
        settings = config(home, {PROFILES[0]: profile})
        for provider in {OPENAI, *mapping(settings.get("model_providers"))}:
            definition = mapping(mapping(settings.get("model_providers")).get(provider))
            address = [settings.get(key) for key in ADDRESSES] if provider == OPENAI else definition.get("base_url")
            pins[f"{PINNED}{profile}/{provider}"] = hashlib.sha256(repr(address).encode()).hexdigest()[:PIN_CHARS]
    return pins


def _profiles(home: Path) -> list[str]:
    """The base configuration has no name."""
    return ["", *sorted(path.name.removesuffix(PROFILE_SUFFIX) for path in home.glob(f"*{PROFILE_SUFFIX}"))]


def is_home_of(folder: Path, transcript: Path) -> bool:
    has_files = any((folder / name).exists() for name in ("config.toml", "auth.json"))
    return has_files and transcript.relative_to(folder).parts[0] in ("sessions", "archived_sessions")


def refine(home: Path, noted: Surroundings, clues: Clues) -> Surroundings:
    """A rollout names its provider and model, but not its profile."""
    is_command_line_known = PROGRAM in noted and DAEMON not in noted
    if not is_command_line_known and not chosen(noted, PROFILES) and (profile := _likely_profile(home, clues)):
        noted = {**noted, PROFILES[0]: profile}
    settings = config(home, noted)
    provider = clues.provider or provider_name(settings)
    is_defined = provider in BUILT_IN or provider in mapping(settings.get("model_providers"))
    if not (is_defined or chosen(noted, DEFINITIONS)):
        raise Unreproducible(f"It ran on the provider {provider}, which {home}/config.toml does not define.")
    key = f"{PINNED}{next(iter(chosen(noted, PROFILES).values()), '')}/{provider}"
    if key in noted and noted[key] != pin(home).get(key):
        raise Unreproducible(f"Its endpoint has since been changed in {home}. It goes on if that is put back.")
    if provider != provider_name(settings):
        noted = {**noted, PROVIDER: provider}
    if clues.model and provider != OPENAI and (PROVIDER in noted or not settings.get("model")):
        noted = {**noted, MODEL: clues.model}
    return noted


def _likely_profile(home: Path, clues: Clues) -> str:
    """Nothing, if the base configuration fits. Raises Unreproducible if several fit that go to different places."""
    if not clues.provider:
        return ""
    every = {name: config(home, {PROFILES[0]: name}) for name in _profiles(home)}
    fitting = {name: one for name, one in every.items() if provider_name(one) == clues.provider}
    with_its_model = {name: one for name, one in fitting.items() if one.get("model") in (clues.model, None)}
    fitting = with_its_model or fitting
    if len({repr((provider_definition(one), chosen(one, ADDRESSES))) for one in fitting.values()}) > 1:
        choices = ", ".join(name or "none" for name in fitting)
        raise Unreproducible(f"Its profile is not known ({choices}). Give each a model_provider of its own.")
    return next(iter(fitting), "")


def config(home: Path, surroundings: Surroundings) -> Config:
    """The base configuration, under the profile's, under what the command line sets."""
    merged = read_config(home / "config.toml")
    profiles = mapping(merged.get("profiles"))
    profile = next(iter(chosen(surroundings, PROFILES).values()), "") or text(merged.get("profile"))
    if profile:
        path = home / f"{profile}{PROFILE_SUFFIX}"
        if not (path.exists() or profile in profiles):
            raise Unreproducible(f"It ran under the profile {profile}, and {path} is gone.")
        merged = _layered(_layered(merged, mapping(profiles.get(profile))), read_config(path))
    for name, value in surroundings.items():
        if name.startswith(OVERRIDES) and not value.startswith(WITHHELD):
            merged = _layered(merged, _override(name.rpartition(" ")[2], value))
    return merged


def provider_name(settings: Config) -> str:
    return text(settings.get("model_provider")) or OPENAI


def provider_definition(settings: Config) -> Config:
    return mapping(mapping(settings.get("model_providers")).get(provider_name(settings)))


def read_config(path: Path) -> Config:
    try:
        return tomllib.loads(files.read_limited(path.resolve(), MAX_CONFIG_BYTES).decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise Unreproducible(f"{path} cannot be read, so its endpoint is not known.") from error


def _override(key: str, value: str) -> Config:
    """As Codex reads `-c`: a value that is not TOML is a string."""
    try:
        nested: Any = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        nested = value
    for part in reversed(key.split(".")):
        nested = {part: nested}
    return dict(nested)


def _layered(below: Config, above: Config) -> Config:
    merged = dict(below)
    for key, value in above.items():
        both_are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _layered(merged[key], value) if both_are_tables else value
    return merged
