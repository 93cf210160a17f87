"""How Claude Code's variables and settings choose an endpoint and a credential."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from capture.agents.claude.transcript import ANTHROPIC, CUSTOM_ENDPOINT
from capture.providers import installations
from capture.providers.failures import AccountUnavailable
from capture.providers.interface import (
    NETWORK_VARIABLES,
    AccountClues,
    AccountRules,
    NeededVariables,
    select_variables,
    variables_used_by,
)
from capture.registry import AGENTS, OPTION, WITHHELD, Environment
from capture.transcripts.reader import as_dict, as_text
from memories.git import repos
from memories.lib import files

MAX_SETTINGS_BYTES = 16 << 20
HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
HOME_NAME = ".claude"
PROJECT_FOLDER = "CLAUDE_PROJECT_DIR"
HOME_FILES = ("settings.json", ".credentials.json", "history.jsonl")
PROJECT_SETTINGS_FILES = ("settings.json", "settings.local.json")  # the weakest first
SETTINGS_OPTION = f"{OPTION}--settings"
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
SECRETS = (*KEYS, "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE")
GATEWAY = ("ANTHROPIC_BASE_URL", "ANTHROPIC_UNIX_SOCKET")
COMPANIONS = (
    *NETWORK_VARIABLES,
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CERT_STORE",
    "NODE_USE_SYSTEM_CA",
    "CLAUDE_CODE_PROXY_RESOLVES_HOSTS",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "DISABLE_PROMPT_CACHING",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "DO_NOT_TRACK",
)
AWS = NeededVariables(
    endpoint=(
        "ANTHROPIC_BEDROCK_*",
        "ANTHROPIC_AWS_BASE_URL",
        "ANTHROPIC_AWS_WORKSPACE_ID",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        "CLAUDE_CODE_SKIP_MANTLE_AUTH",
        "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH",
        "AWS_PROFILE",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
    ),
    companions=(
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CA_BUNDLE",
        "AWS_ENDPOINT_URL*",
        "AWS_ROLE_ARN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION",
    ),
    credentials=(
        "ANTHROPIC_AWS_API_KEY",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_CONTAINER_*",
    ),
)
GOOGLE = NeededVariables(
    endpoint=(
        "ANTHROPIC_VERTEX_*",
        "ANTHROPIC_GOOGLE_CLOUD_*",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH",
        "CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH",
        "CLOUD_ML_REGION",
        "VERTEX_REGION_*",
    ),
    companions=("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"),
    credentials=(),
)
FOUNDRY = NeededVariables(
    endpoint=("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"),
    companions=("AZURE_CLIENT_ID", "AZURE_TENANT_ID"),
    credentials=("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"),
)
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": AWS,
    "CLAUDE_CODE_USE_MANTLE": AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": AWS,
    "CLAUDE_CODE_USE_VERTEX": GOOGLE,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": FOUNDRY,
}
# Any switch may choose a provider, unless it is known not to.
ANY_SWITCH = "CLAUDE_CODE_USE_*"
FEATURE_SWITCHES = (
    "CLAUDE_CODE_USE_CCR_V2",
    "CLAUDE_CODE_USE_COWORK_PLUGINS",
    "CLAUDE_CODE_USE_NATIVE_FILE_SEARCH",
    "CLAUDE_CODE_USE_POWERSHELL_TOOL",
)
SWITCHED_OFF = ("0", "false", "no", "off")
# The switches that lead to each cloud, by the name that a transcript gives it.
SWITCHES_BY_PROVIDER = {
    "bedrock": ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE"),
    "mantle": ("CLAUDE_CODE_USE_MANTLE",),
    "anthropicAws": ("CLAUDE_CODE_USE_ANTHROPIC_AWS",),
    "vertex": ("CLAUDE_CODE_USE_VERTEX",),
    "foundry": ("CLAUDE_CODE_USE_FOUNDRY",),
}


def variables_with_clouds(switches: list[str]) -> NeededVariables:
    """Return the variables of an account that has these switches on.

    A cloud's variables count only while it is switched on, since many projects have an AWS profile for other reasons.
    """
    endpoint = [*GATEWAY, *switches]
    companions = list(COMPANIONS)
    credentials = list(SECRETS)
    for switch, cloud in CLOUDS.items():
        if switch in switches:
            endpoint += cloud.endpoint
            companions += cloud.companions
            credentials += cloud.credentials
    return NeededVariables(endpoint, companions, credentials)


ANY_ACCOUNT = variables_with_clouds([ANY_SWITCH, *CLOUDS])


class ClaudeAccounts(AccountRules):
    any_account = replace(
        ANY_ACCOUNT,
        companions=[*ANY_ACCOUNT.companions, PROJECT_FOLDER],
        credentials=[*ANY_ACCOUNT.credentials, SETTINGS_OPTION],
    )

    def needed_variables(self, home: Path, noted: Environment) -> NeededVariables:
        needs = variables_with_clouds(_active_switches(noted))
        helper = as_text(user_settings(home).get("apiKeyHelper"))
        credentials = [*needs.credentials, *variables_used_by(helper)]
        optional = () if has_custom_endpoint(noted) else KEYS  # the stored login is only for Anthropic itself
        return replace(needs, credentials=credentials, optional=optional)

    def custom_endpoints(self, home: Path, noted: Environment) -> list[str]:
        return [*select_variables(noted, GATEWAY).values(), *_active_switches(noted)]

    def is_home_of(self, folder: Path, transcript: Path) -> bool:
        has_files = any((folder / name).exists() for name in HOME_FILES)
        return has_files and transcript.is_relative_to(folder / "projects")

    def apply_clues(self, home: Path, noted: Environment, clues: AccountClues) -> Environment:
        """Return `noted` unchanged, or refuse at any doubt: with no key, the CLI sends its login to any endpoint."""
        for switch in _active_switches(noted):
            if switch not in CLOUDS:
                raise AccountUnavailable(f"It ran with {switch}, which may choose a provider that Pilot does not know.")
        if not _fits_transcript(noted, clues):
            raise AccountUnavailable.at_another_endpoint(clues.provider)
        if noted.get(PROJECT_FOLDER):
            folder = Path(noted[PROJECT_FOLDER])
            if any(settings.get("apiKeyHelper") for settings in _project_settings(home, folder)):
                raise AccountUnavailable(
                    f"Its key comes from the apiKeyHelper of {folder}, and Pilot runs no project's command."
                )
        if has_custom_endpoint(noted) and not select_variables(noted, KEYS) and SETTINGS_OPTION in noted:
            raise AccountUnavailable(
                "Its endpoint's key came from `--settings`. Give it in ANTHROPIC_AUTH_TOKEN instead."
            )
        return noted

    def configured_variables(self, home: Path, folder: Path | None) -> dict[str, str]:
        variables = settings_variables(user_settings(home))
        has_project_gateway = False
        for settings in _project_settings(home, folder):
            project_variables = settings_variables(settings)
            variables |= project_variables
            if select_variables(project_variables, GATEWAY):
                has_project_gateway = True
        if has_project_gateway and not select_variables(variables, KEYS):
            variables["ANTHROPIC_AUTH_TOKEN"] = WITHHELD  # its key is elsewhere, and the login must not replace it
        if folder:
            variables[PROJECT_FOLDER] = str(folder)
        return variables

    def project_with_account(self, home: Path, noted: Environment, folder: Path | None) -> Path | None:
        if PROJECT_FOLDER in noted:
            folder = Path(noted[PROJECT_FOLDER])
        needs = self.needed_variables(home, noted)
        account_names = [*GATEWAY, *CLOUDS, *needs.endpoint, *needs.credentials]
        for settings in _project_settings(home, folder):
            if settings.get("apiKeyHelper") or select_variables(settings_variables(settings), account_names):
                return folder
        return None

    def project_variables(self, home: Path, environment: Environment) -> list[str]:
        names = [PROJECT_FOLDER]
        with suppress(AccountUnavailable, OSError):
            folder = Path(environment.get(PROJECT_FOLDER) or Path.cwd())
            for settings in _project_settings(home, folder):
                for name, value in settings_variables(settings).items():
                    if environment.get(name) == value:
                        names.append(name)
        return names


def has_custom_endpoint(environment: Environment) -> bool:
    return bool(select_variables(environment, GATEWAY) or _active_switches(environment))


def _active_switches(environment: Environment) -> list[str]:
    """Return the CLAUDE_CODE_USE_* variables that are on and may choose a provider."""
    switches = select_variables(environment, [ANY_SWITCH])
    return [name for name in switches if name not in FEATURE_SWITCHES and switches[name].lower() not in SWITCHED_OFF]


def _fits_transcript(noted: Environment, clues: AccountClues) -> bool:
    """Return whether these variables can lead to the provider that the transcript shows."""
    if not clues.provider:
        return True
    if clues.was_hooked and (has_custom_endpoint(noted) or clues.provider not in SWITCHES_BY_PROVIDER):
        return True  # the hook saw more than a transcript shows
    if clues.provider in SWITCHES_BY_PROVIDER:
        return any(switch in SWITCHES_BY_PROVIDER[clues.provider] for switch in _active_switches(noted))
    if clues.provider == ANTHROPIC:
        return not has_custom_endpoint(noted)
    if clues.provider == CUSTOM_ENDPOINT and "ANTHROPIC_BASE_URL=" in installations.wrapper_scripts(AGENTS["claude"]):
        return True
    return has_custom_endpoint(noted)


def user_settings(home: Path) -> dict[str, Any]:
    return read_settings(home / "settings.json")


def settings_variables(settings: dict[str, Any]) -> dict[str, str]:
    variables = as_dict(settings.get("env"))
    return {name: str(value) for name, value in variables.items()}


def read_settings(path: Path) -> dict[str, Any]:
    """Return a settings file's object, or {} if there is no file. Raise AccountUnavailable if it is damaged."""
    try:
        content = files.read_limited(path.resolve(), MAX_SETTINGS_BYTES)
        source = files.decode_text(content).strip()
        return as_dict(json.loads(source)) if source else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise AccountUnavailable(f"{path} cannot be read, so the session's endpoint is not known.") from error


def _project_settings(home: Path, folder: Path | None) -> list[dict[str, Any]]:
    """Return the project settings that apply in a folder, weakest first. Those of the main checkout count too."""
    if not folder:
        return []
    projects = [folder]
    repository = repos.repository_containing(folder)
    if repository:
        projects = [repository.common_dir.parent, repository.root, folder]
    settings_folders = []
    for project in dict.fromkeys(projects):
        is_user_level = project == Path.home() or project / ".claude" == home
        if not is_user_level:
            settings_folders.append(project / ".claude")

    return [read_settings(place / name) for name in PROJECT_SETTINGS_FILES for place in settings_folders]
