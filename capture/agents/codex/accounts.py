"""How Codex's configuration, profiles and command line choose an endpoint and a credential."""

import hashlib
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from capture.providers.failures import AccountUnavailable
from capture.providers.interface import (
    NETWORK_VARIABLES,
    AccountClues,
    AccountVariables,
    select_variables,
    variables_used_by,
)
from capture.registry import OPTION, PINNED, PROGRAM, WITHHELD, Environment
from capture.transcripts.reader import as_dict, as_text
from memories.lib import files

Config = dict[str, Any]

MAX_CONFIG_BYTES = 16 << 20
PIN_CHARS = 8
API_KEY = "CODEX_API_KEY"
OPENAI = "openai"
OPENAIS_MODEL = re.compile(r"(?!gpt-oss)(?:gpt-|chatgpt-|codex-|o\d)[\w.-]*")
BEDROCK = "amazon-bedrock"
BUILT_IN = (OPENAI, "ollama", "lmstudio", BEDROCK)
HOME_FILES = ("config.toml", "auth.json")
TRANSCRIPT_FOLDERS = ("sessions", "archived_sessions")
NO_PROFILE = ""  # the base configuration
PROFILE_SUFFIX = ".config.toml"
PROFILE = f"{OPTION}--profile"
PROFILES = (PROFILE, f"{OPTION}-p")
DAEMON = f"{OPTION}app-server"  # it runs sessions that were started with options of their own
OVERRIDES = (f"{OPTION}-c ", f"{OPTION}--config ")
PROVIDER = f"{OPTION}-c model_provider"
MODEL = f"{OPTION}-c model"
ADDRESSES = ("openai_base_url", "chatgpt_base_url")


def _overrides_of(*keys: str) -> list[str]:
    """The names under which a hook notes these keys, if the command line sets them."""
    names = []
    for flag in OVERRIDES:
        for key in keys:
            names.append(flag + key)
    return names


DEFINITIONS = _overrides_of("model_providers*")
NOTED = AccountVariables(
    endpoint=[
        "OPENAI_BASE_URL",
        "CODEX_OSS_BASE_URL",
        "CODEX_OSS_PORT",
        *PROFILES,
        *DEFINITIONS,
        *_overrides_of(*ADDRESSES, "model_provider"),
    ],
    companions=[
        *NETWORK_VARIABLES,
        "CODEX_CA_CERTIFICATE",
        "OPENAI_ORGANIZATION",
        "OPENAI_PROJECT",
        "DO_NOT_TRACK",
        DAEMON,
    ],
    credentials=[API_KEY, *DEFINITIONS],
    optional=[API_KEY],
)


def needs(home: Path, noted: Environment) -> AccountVariables:
    settings = effective_config(home, noted)
    definition = provider_definition(settings)
    required = []
    if definition.get("env_key"):
        required.append(as_text(definition["env_key"]))

    credentials = [*NOTED.credentials, *required]
    headers = as_dict(definition.get("env_http_headers"))
    credentials += map(as_text, headers.values())
    if provider_name(settings) == BEDROCK:
        credentials.append("AWS_*")
    credentials += variables_used_by(_helper_command(definition))
    return replace(NOTED, companions=[*NOTED.companions, MODEL], credentials=credentials, required=required)


def _helper_command(definition: Config) -> str:
    """The command, if any, that prints a provider's token."""
    helper = as_dict(definition.get("auth"))
    words = [helper.get("command", ""), *helper.get("args", [])]
    return " ".join(map(str, words))


def own_endpoints(home: Path, noted: Environment) -> list[str]:
    settings = effective_config(home, noted)
    if has_custom_provider(settings):
        return [provider_name(settings)]
    return [as_text(address) for address in select_variables(settings, ADDRESSES).values()]


def configured(home: Path, folder: Path | None) -> dict[str, str]:
    return {}  # its configuration sets no variables


def project_with_account(home: Path, noted: Environment, folder: Path | None) -> Path | None:
    return None  # a project's configuration may not choose an endpoint


def project_variables(home: Path, environment: Environment) -> list[str]:
    return []


def pin(home: Path) -> dict[str, str]:
    """For each profile and provider, since only the rollout says which the session used."""
    pins = {}
    for profile in _profiles(home):
        settings = effective_config(home, {PROFILE: profile})
        for provider in {OPENAI, *_definitions(settings)}:
            address = repr(_address_of(provider, settings))
            digest = hashlib.sha256(address.encode()).hexdigest()
            pins[_pin_key(profile, provider)] = digest[:PIN_CHARS]
    return pins


def _pin_key(profile: str, provider: str) -> str:
    return f"{PINNED}{profile}/{provider}"


def _address_of(provider: str, settings: Config) -> object:
    if provider == OPENAI:
        return [settings.get(key) for key in ADDRESSES]
    definition = as_dict(_definitions(settings).get(provider))
    return definition.get("base_url")


def _profiles(home: Path) -> list[str]:
    paths = home.glob(f"*{PROFILE_SUFFIX}")
    names = sorted(path.name.removesuffix(PROFILE_SUFFIX) for path in paths)
    return [NO_PROFILE, *names]


def _profile_in(surroundings: Environment) -> str:
    named = select_variables(surroundings, PROFILES)
    return next(iter(named.values()), NO_PROFILE)


def is_home_of(folder: Path, transcript: Path) -> bool:
    has_files = any((folder / name).exists() for name in HOME_FILES)
    return has_files and transcript.relative_to(folder).parts[0] in TRANSCRIPT_FOLDERS


def refine(home: Path, noted: Environment, clues: AccountClues) -> Environment:
    """A rollout names its provider and model, but not its profile."""
    refined = dict(noted)
    is_command_line_known = PROGRAM in noted and DAEMON not in noted
    if not is_command_line_known and not _profile_in(noted):
        profile = _likely_profile(home, clues)
        if profile:
            refined[PROFILE] = profile

    settings = effective_config(home, refined)
    provider = clues.provider or provider_name(settings)
    is_defined = provider in BUILT_IN or provider in _definitions(settings)
    if not is_defined and not select_variables(noted, DEFINITIONS):
        raise AccountUnavailable(f"It ran on the provider {provider}, which {home}/config.toml does not define.")
    pin_key = _pin_key(_profile_in(refined), provider)
    if pin_key in noted and noted[pin_key] != pin(home).get(pin_key):
        raise AccountUnavailable(f"Its endpoint has since been changed in {home}. It goes on if that is put back.")

    if provider != provider_name(settings):
        refined[PROVIDER] = provider
    has_configured_model = PROVIDER not in refined and settings.get("model")
    if clues.model and provider != OPENAI and not has_configured_model:
        refined[MODEL] = clues.model
    is_foreign_model = clues.model and not OPENAIS_MODEL.fullmatch(clues.model)
    if is_foreign_model and not clues.was_hooked and not own_endpoints(home, refined):
        raise AccountUnavailable.at_another_endpoint(clues.model)
    return refined


def _likely_profile(home: Path, clues: AccountClues) -> str:
    """NO_PROFILE if the base configuration fits. Raises Unreproducible if several fit that go to different places."""
    if not clues.provider:
        return NO_PROFILE
    with_its_provider = {}
    with_its_model = {}
    for profile in _profiles(home):
        settings = effective_config(home, {PROFILE: profile})
        if provider_name(settings) != clues.provider:
            continue
        endpoint = repr((provider_definition(settings), select_variables(settings, ADDRESSES)))
        with_its_provider[profile] = endpoint
        if settings.get("model") in (clues.model, None):
            with_its_model[profile] = endpoint

    endpoints = with_its_model or with_its_provider
    if len(set(endpoints.values())) > 1:
        choices = ", ".join(profile or "none" for profile in endpoints)
        raise AccountUnavailable(f"Its profile is not known ({choices}). Give each a model_provider of its own.")
    return next(iter(endpoints), NO_PROFILE)


def effective_config(home: Path, surroundings: Environment) -> Config:
    """The base configuration, under the profile's, under what the command line sets."""
    merged = read_config(home / "config.toml")
    profile = _profile_in(surroundings) or as_text(merged.get("profile"))
    if profile:
        merged = _with_profile(merged, home, profile)
    for name, value in surroundings.items():
        if name.startswith(OVERRIDES) and not value.startswith(WITHHELD):
            _flag, _, key = name.rpartition(" ")
            merged = _layered(merged, _override(key, value))
    return merged


def _with_profile(settings: Config, home: Path, profile: str) -> Config:
    """A profile is a file of its own or, in older versions, a table in the base configuration."""
    tables = as_dict(settings.get("profiles"))
    path = home / f"{profile}{PROFILE_SUFFIX}"
    if not path.exists() and profile not in tables:
        raise AccountUnavailable(f"It ran under the profile {profile}, and {path} is gone.")
    settings = _layered(settings, as_dict(tables.get(profile)))
    return _layered(settings, read_config(path))


def provider_name(settings: Config) -> str:
    return as_text(settings.get("model_provider")) or OPENAI


def provider_definition(settings: Config) -> Config:
    name = provider_name(settings)
    return as_dict(_definitions(settings).get(name))


def has_custom_provider(settings: Config) -> bool:
    return provider_name(settings) != OPENAI


def _definitions(settings: Config) -> Config:
    return as_dict(settings.get("model_providers"))


def read_config(path: Path) -> Config:
    try:
        content = files.read_limited(path.resolve(), MAX_CONFIG_BYTES)
        return tomllib.loads(files.decode_text(content))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise AccountUnavailable(f"{path} cannot be read, so its endpoint is not known.") from error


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
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _layered(merged[key], value)
        else:
            merged[key] = value
    return merged
