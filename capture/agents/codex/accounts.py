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
    AccountRules,
    NeededVariables,
    select_variables,
    variables_used_by,
)
from capture.registry import OPTION, PINNED, PROGRAM, WITHHELD, Environment
from capture.transcripts.reader import as_dict, as_text
from memories.lib import files

Config = dict[str, Any]

HOME_VARIABLE = "CODEX_HOME"
HOME_NAME = ".codex"
MAX_CONFIG_BYTES = 16 << 20
PIN_CHARS = 8
API_KEY = "CODEX_API_KEY"
OPENAI = "openai"
OPENAIS_MODEL = re.compile(r"(?!gpt-oss)(?:gpt-|chatgpt-|codex-|o\d)[\w.-]*")
BEDROCK = "amazon-bedrock"
BUILT_IN = (OPENAI, "ollama", "lmstudio", BEDROCK)
ADDRESSES = ("openai_base_url", "chatgpt_base_url")
HOME_FILES = ("config.toml", "auth.json")
TRANSCRIPT_FOLDERS = ("sessions", "archived_sessions")
NO_PROFILE = ""  # the base configuration
PROFILE_SUFFIX = ".config.toml"
# The keys under which a hook notes options of the command line.
PROFILE = f"{OPTION}--profile"
PROFILES = (PROFILE, f"{OPTION}-p")
DAEMON = f"{OPTION}app-server"  # it runs sessions that were started with options of their own
OVERRIDES = (f"{OPTION}-c ", f"{OPTION}--config ")
PROVIDER = f"{OPTION}-c model_provider"
MODEL = f"{OPTION}-c model"
DEFINITIONS = [f"{flag}model_providers*" for flag in OVERRIDES]
ENDPOINT_OVERRIDES = [flag + key for flag in OVERRIDES for key in (*ADDRESSES, "model_provider")]
ANY_ACCOUNT = NeededVariables(
    endpoint=["OPENAI_BASE_URL", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT", *PROFILES, *DEFINITIONS, *ENDPOINT_OVERRIDES],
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


class CodexAccounts(AccountRules):
    """Only the home and the command line count: Codex's files set no variables, and a project's choose no endpoint."""

    any_account = ANY_ACCOUNT

    def needed_variables(self, home: Path, noted: Environment) -> NeededVariables:
        config = effective_config(home, noted)
        definition = provider_definition(config)
        required = [as_text(definition["env_key"])] if definition.get("env_key") else []
        credentials = [*ANY_ACCOUNT.credentials, *required]
        credentials += map(as_text, as_dict(definition.get("env_http_headers")).values())
        if provider_name(config) == BEDROCK:
            credentials.append("AWS_*")
        helper = as_dict(definition.get("auth"))  # a command that prints the provider's token
        helper_words = [helper.get("command", ""), *helper.get("args", [])]
        credentials += variables_used_by(" ".join(map(str, helper_words)))
        companions = [*ANY_ACCOUNT.companions, MODEL]
        return replace(ANY_ACCOUNT, companions=companions, credentials=credentials, required=required)

    def custom_endpoints(self, home: Path, noted: Environment) -> list[str]:
        config = effective_config(home, noted)
        if has_custom_provider(config):
            return [provider_name(config)]
        return [as_text(address) for address in select_variables(config, ADDRESSES).values()]

    def is_home_of(self, folder: Path, transcript: Path) -> bool:
        has_files = any((folder / name).exists() for name in HOME_FILES)
        return has_files and transcript.relative_to(folder).parts[0] in TRANSCRIPT_FOLDERS

    def apply_clues(self, home: Path, noted: Environment, clues: AccountClues) -> Environment:
        """Add the options that lead to the rollout's provider and model. It names no profile, so that is inferred."""
        refined = dict(noted)
        is_command_line_known = PROGRAM in noted and DAEMON not in noted
        if not is_command_line_known and not _profile_in(noted):
            profile = _likely_profile(home, clues)
            if profile:
                refined[PROFILE] = profile

        config = effective_config(home, refined)
        provider = clues.provider or provider_name(config)
        is_defined = provider in BUILT_IN or provider in provider_definitions(config)
        if not is_defined and not select_variables(noted, DEFINITIONS):
            raise AccountUnavailable(f"It ran on the provider {provider}, which {home}/config.toml does not define.")
        pin_key = _pin_key(_profile_in(refined), provider)
        if pin_key in noted and noted[pin_key] != self.pin_endpoints(home).get(pin_key):
            raise AccountUnavailable(f"Its endpoint has since been changed in {home}. It goes on if that is put back.")

        if provider != provider_name(config):
            refined[PROVIDER] = provider
        has_configured_model = PROVIDER not in refined and config.get("model")
        if clues.model and provider != OPENAI and not has_configured_model:
            refined[MODEL] = clues.model
        is_foreign_model = clues.model and not OPENAIS_MODEL.fullmatch(clues.model)
        if is_foreign_model and not clues.was_hooked and not self.custom_endpoints(home, refined):
            raise AccountUnavailable.at_another_endpoint(clues.model)
        return refined

    def pin_endpoints(self, home: Path) -> dict[str, str]:
        """Pin every provider of every profile, since only the rollout will say which the session used."""
        pins = {}
        for profile in _profiles(home):
            config = effective_config(home, {PROFILE: profile})
            definitions = provider_definitions(config)
            addresses = {name: as_dict(definition).get("base_url") for name, definition in definitions.items()}
            addresses[OPENAI] = [config.get(key) for key in ADDRESSES]
            for provider, address in addresses.items():
                digest = hashlib.sha256(repr(address).encode()).hexdigest()
                pins[_pin_key(profile, provider)] = digest[:PIN_CHARS]
        return pins


def _pin_key(profile: str, provider: str) -> str:
    return f"{PINNED}{profile}/{provider}"


def _profiles(home: Path) -> list[str]:
    paths = home.glob(f"*{PROFILE_SUFFIX}")
    names = sorted(path.name.removesuffix(PROFILE_SUFFIX) for path in paths)
    return [NO_PROFILE, *names]


def _profile_in(environment: Environment) -> str:
    named = select_variables(environment, PROFILES)
    return next(iter(named.values()), NO_PROFILE)


def _likely_profile(home: Path, clues: AccountClues) -> str:
    """Return the profile that fits a rollout's provider and model. Refuse if several fit, with different endpoints."""
    if not clues.provider:
        return NO_PROFILE
    with_its_provider = {}
    with_its_model = {}
    for profile in _profiles(home):
        config = effective_config(home, {PROFILE: profile})
        if provider_name(config) != clues.provider:
            continue
        endpoint = repr((provider_definition(config), select_variables(config, ADDRESSES)))
        with_its_provider[profile] = endpoint
        if config.get("model") in (clues.model, None):
            with_its_model[profile] = endpoint

    endpoints = with_its_model or with_its_provider
    if len(set(endpoints.values())) > 1:
        choices = ", ".join(profile or "none" for profile in endpoints)
        raise AccountUnavailable(f"Its profile is not known ({choices}). Give each a model_provider of its own.")
    return next(iter(endpoints), NO_PROFILE)


def effective_config(home: Path, environment: Environment) -> Config:
    """Return a session's configuration: the base file, overridden by its profile and then by its command line."""
    config = read_config(home / "config.toml")
    profile = _profile_in(environment) or as_text(config.get("profile"))
    if profile:  # a file of its own or, in older versions, a table in the base file
        tables = as_dict(config.get("profiles"))
        path = home / f"{profile}{PROFILE_SUFFIX}"
        if not path.exists() and profile not in tables:
            raise AccountUnavailable(f"It ran under the profile {profile}, and {path} is gone.")
        config = _merge(config, as_dict(tables.get(profile)))
        config = _merge(config, read_config(path))
    for name, value in environment.items():
        if name.startswith(OVERRIDES) and not value.startswith(WITHHELD):
            _flag, _, key = name.rpartition(" ")
            config = _merge(config, _parse_override(key, value))
    return config


def provider_name(config: Config) -> str:
    return as_text(config.get("model_provider")) or OPENAI


def provider_definition(config: Config) -> Config:
    name = provider_name(config)
    return as_dict(provider_definitions(config).get(name))


def has_custom_provider(config: Config) -> bool:
    return provider_name(config) != OPENAI


def provider_definitions(config: Config) -> Config:
    return as_dict(config.get("model_providers"))


def read_config(path: Path) -> Config:
    """Return a TOML file's tables, or none if there is no file. Raise AccountUnavailable if it is damaged."""
    try:
        content = files.read_limited(path.resolve(), MAX_CONFIG_BYTES)
        return tomllib.loads(files.decode_text(content))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise AccountUnavailable(f"{path} cannot be read, so its endpoint is not known.") from error


def _parse_override(key: str, value: str) -> Config:
    """Return `-c key=value` as nested tables. As in Codex, a value that is not TOML is a string."""
    try:
        nested: Any = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        nested = value
    for part in reversed(key.split(".")):
        nested = {part: nested}
    return dict(nested)


def _merge(below: Config, above: Config) -> Config:
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged
