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
    AccountVariables,
    select_variables,
    variables_used_by,
)
from capture.registry import AGENTS, OPTION, WITHHELD, Environment
from capture.transcripts.reader import as_dict, as_text
from memories.git import repos
from memories.lib import files

MAX_SETTINGS_BYTES = 16 << 20
PROJECT_FOLDER = "CLAUDE_PROJECT_DIR"
# They would make a child act as part of a running session. No account includes them.
SESSION_VARIABLES = ("CLAUDECODE", PROJECT_FOLDER, "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT")
HOME_FILES = ("settings.json", ".credentials.json", "history.jsonl")
PROJECT_SETTINGS_FILES = ("settings.json", "settings.local.json")  # the weakest first
OWN_SETTINGS = f"{OPTION}--settings"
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
AWS = AccountVariables(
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
GOOGLE = AccountVariables(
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
FOUNDRY = AccountVariables(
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
# For the name that a transcript gives a cloud, the switches that lead there.
SWITCHES_BY_PROVIDER = {
    "bedrock": ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE"),
    "mantle": ("CLAUDE_CODE_USE_MANTLE",),
    "anthropicAws": ("CLAUDE_CODE_USE_ANTHROPIC_AWS",),
    "vertex": ("CLAUDE_CODE_USE_VERTEX",),
    "foundry": ("CLAUDE_CODE_USE_FOUNDRY",),
}


def _with_clouds(switches: list[str]) -> AccountVariables:
    endpoint = [*GATEWAY, *switches]
    companions = list(COMPANIONS)
    credentials = list(SECRETS)
    for switch, cloud in CLOUDS.items():
        if switch in switches:
            endpoint += cloud.endpoint
            companions += cloud.companions
            credentials += cloud.credentials
    return AccountVariables(endpoint, companions, credentials)


ANY_ACCOUNT = _with_clouds([ANY_SWITCH, *CLOUDS])
NOTED = replace(
    ANY_ACCOUNT,
    companions=[*ANY_ACCOUNT.companions, PROJECT_FOLDER],
    credentials=[*ANY_ACCOUNT.credentials, OWN_SETTINGS],
)


def needs(home: Path, noted: Environment) -> AccountVariables:
    """A cloud's variables count only while it is switched on: many projects have an AWS profile."""
    found = _with_clouds(_switches(noted))
    helper = as_text(user_settings(home).get("apiKeyHelper"))
    credentials = [*found.credentials, *variables_used_by(helper)]
    if has_own_endpoint(noted):
        return replace(found, credentials=credentials)
    return replace(found, credentials=credentials, optional=KEYS)


def has_own_endpoint(surroundings: Environment) -> bool:
    return bool(select_variables(surroundings, GATEWAY) or _switches(surroundings))


def own_endpoints(home: Path, noted: Environment) -> list[str]:
    return [*select_variables(noted, GATEWAY).values(), *_switches(noted)]


def _switches(surroundings: Environment) -> list[str]:
    """Those that are on, and may choose a provider."""
    switched_on = []
    for name, value in select_variables(surroundings, [ANY_SWITCH]).items():
        if name not in FEATURE_SWITCHES and value.lower() not in SWITCHED_OFF:
            switched_on.append(name)
    return switched_on


def configured(home: Path, folder: Path | None) -> dict[str, str]:
    variables = settings_variables(user_settings(home))
    is_projects_gateway = False
    for settings in _project_settings(home, folder):
        of_project = settings_variables(settings)
        variables |= of_project
        if select_variables(of_project, GATEWAY):
            is_projects_gateway = True
    if is_projects_gateway and not select_variables(variables, KEYS):
        variables["ANTHROPIC_AUTH_TOKEN"] = WITHHELD  # its key is elsewhere, and the login must not stand in
    if folder:
        variables[PROJECT_FOLDER] = str(folder)
    return variables


def project_with_account(home: Path, noted: Environment, folder: Path | None) -> Path | None:
    if PROJECT_FOLDER in noted:
        folder = Path(noted[PROJECT_FOLDER])
    needed = needs(home, noted)
    account_variables = [*GATEWAY, *CLOUDS, *needed.endpoint, *needed.credentials]
    for settings in _project_settings(home, folder):
        if settings.get("apiKeyHelper") or select_variables(settings_variables(settings), account_variables):
            return folder
    return None


def project_variables(home: Path, environment: Environment) -> list[str]:
    names = [PROJECT_FOLDER]
    with suppress(AccountUnavailable, OSError):
        folder = Path(environment.get(PROJECT_FOLDER) or Path.cwd())
        for settings in _project_settings(home, folder):
            for name, value in settings_variables(settings).items():
                if environment.get(name) == value:
                    names.append(name)
    return names


def pin(home: Path) -> dict[str, str]:
    return {}  # its settings reach the hook as variables


def is_home_of(folder: Path, transcript: Path) -> bool:
    has_files = any((folder / name).exists() for name in HOME_FILES)
    return has_files and transcript.is_relative_to(folder / "projects")


def refine(home: Path, noted: Environment, clues: AccountClues) -> Environment:
    """With no key, the CLI sends the stored login to any endpoint. So a key that Pilot cannot see stops the call."""
    for switch in _switches(noted):
        if switch not in CLOUDS:
            raise AccountUnavailable(f"It ran with {switch}, which may choose a provider that Pilot does not know.")
    if not _fits_transcript(noted, clues):
        raise AccountUnavailable.at_another_endpoint(clues.provider)
    if noted.get(PROJECT_FOLDER):
        _refuse_project_helper(home, Path(noted[PROJECT_FOLDER]))
    if has_own_endpoint(noted) and not select_variables(noted, KEYS) and OWN_SETTINGS in noted:
        raise AccountUnavailable("Its endpoint's key came from `--settings`. Give it in ANTHROPIC_AUTH_TOKEN instead.")
    return noted


def _fits_transcript(noted: Environment, clues: AccountClues) -> bool:
    """Whether these variables can lead to the provider that the transcript shows."""
    if not clues.provider:
        return True
    if clues.was_hooked and (has_own_endpoint(noted) or clues.provider not in SWITCHES_BY_PROVIDER):
        return True  # the hook saw more than a transcript shows
    if clues.provider in SWITCHES_BY_PROVIDER:
        return any(switch in SWITCHES_BY_PROVIDER[clues.provider] for switch in _switches(noted))
    if clues.provider == ANTHROPIC:
        return not has_own_endpoint(noted)
    if clues.provider == CUSTOM_ENDPOINT and installations.wrapper_assigns(AGENTS["claude"], "ANTHROPIC_BASE_URL"):
        return True
    return has_own_endpoint(noted)


def _refuse_project_helper(home: Path, folder: Path) -> None:
    if any(settings.get("apiKeyHelper") for settings in _project_settings(home, folder)):
        raise AccountUnavailable(
            f"Its key comes from the apiKeyHelper of {folder}, and Pilot runs no project's command."
        )


def user_settings(home: Path) -> dict[str, Any]:
    return read_settings(home / "settings.json")


def settings_variables(settings: dict[str, Any]) -> dict[str, str]:
    variables = as_dict(settings.get("env"))
    return {name: str(value) for name, value in variables.items()}


def read_settings(path: Path) -> dict[str, Any]:
    try:
        content = files.read_limited(path.resolve(), MAX_SETTINGS_BYTES)
        source = files.decode_text(content).strip()
        if not source:
            return {}
        return as_dict(json.loads(source))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise AccountUnavailable(f"{path} cannot be read, so the session's endpoint is not known.") from error


def _project_settings(home: Path, folder: Path | None) -> list[dict[str, Any]]:
    """The weakest first. Local settings are also read from the top of the main checkout."""
    if not folder:
        return []
    projects = [folder]
    repository = repos.repository_containing(folder)
    if repository:
        projects = [repository.common_dir.parent, repository.root, folder]
    settings_folders = []
    for project in dict.fromkeys(projects):
        is_the_users = project == Path.home() or project / ".claude" == home
        if not is_the_users:
            settings_folders.append(project / ".claude")

    found = []
    for name in PROJECT_SETTINGS_FILES:
        for settings_folder in settings_folders:
            found.append(read_settings(settings_folder / name))
    return found
