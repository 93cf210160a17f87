"""Runs inside `sandbox --agents ""`: accounts.py STARTER NPM-PREFIX PILOT-COMMAND...

Each set-up has a real session, and its evidence must go to the right endpoint with the right credential and model.
The vendors' host names lead to a mock here, since the sandbox has its own network and mounts.
"""

import json
import os
import ssl
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from mock_model import Handler, MockModel

STARTER, NPM_PREFIX, *PILOT = sys.argv[1:]
HOME = Path.home()
DATA = HOME / ".pilot-memory"
CERTIFICATE = HOME / "authority.pem"
HOSTS = ("api.anthropic.com", "api.openai.com")
GATEWAY = "http://127.0.0.1:8766"
PROXY = "http://dev:SECRET-proxy@127.0.0.1:8767"
HAIKU = "haiku"
LUNA = "luna"
HEADLESS = {"claude": ["-p"], "codex": ["exec", "--dangerously-bypass-hook-trust"]}
ANSWERS = [
    {"when": '"tool_result"', "text": "Done.", "repeat": True},  # an older Claude Code asks again after the answer
    {"when": '"StructuredOutput"', "tool": "StructuredOutput", "input": {"findings": []}, "repeat": True},
    {"when": '"json_schema"', "text": '{"findings": []}', "repeat": True},
]
SHELL = os.environ | dict.fromkeys(("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"), str(CERTIFICATE))
WORK_HOME = {"CLAUDE_CONFIG_DIR": str(HOME / ".claude-work"), "CODEX_HOME": str(HOME / ".codex-work")}
GATEWAY_HOME = {"CLAUDE_CONFIG_DIR": str(HOME / ".claude-gateway")}
PROFILE = f"""
model = "corp-coder"
model_provider = "corp"
[model_providers.corp]
name = "Corp"
base_url = "{GATEWAY}/corp"
env_key = "CORP_KEY"
http_headers = {{X-Team = "payments"}}
"""


@dataclass
class SetUp:
    agent: str
    expected: tuple[str, str, str]  # endpoint, credential and model
    variables: dict = field(default_factory=dict)
    options: tuple = ()
    project_settings: dict = field(default_factory=dict)


def gateway(path, **variables):
    return {"ANTHROPIC_BASE_URL": f"{GATEWAY}/{path}", **variables}


SET_UPS = {
    "project-gateway": SetUp(
        "claude",
        ("gateway/toy", "SECRET-toy", HAIKU),
        project_settings=gateway("toy", ANTHROPIC_AUTH_TOKEN="SECRET-toy", CLAUDE_CODE_EFFORT_LEVEL="max"),
    ),
    "claude-default": SetUp("claude", ("vendor", "SECRET-personal", HAIKU), {"ANTHROPIC_API_KEY": "SECRET-stray"}),
    "shell-gateway": SetUp(
        "claude", ("gateway/shell", "SECRET-shell", HAIKU), gateway("shell", ANTHROPIC_API_KEY="SECRET-shell")
    ),
    "user-gateway": SetUp("claude", ("gateway/user", "SECRET-user", HAIKU), GATEWAY_HOME),
    "project-over-user-gateway": SetUp(
        "claude",
        ("gateway/client", "SECRET-client", HAIKU),
        GATEWAY_HOME,
        project_settings=gateway("client", ANTHROPIC_API_KEY="SECRET-client"),
    ),
    "claude-second-home": SetUp("claude", ("vendor", "SECRET-work", HAIKU), WORK_HOME),
    "claude-proxy": SetUp("claude", ("proxy", "SECRET-personal", HAIKU), {"HTTPS_PROXY": PROXY}),
    "codex-default": SetUp("codex", ("vendor", "SECRET-openai", LUNA), {"OPENAI_BASE_URL": f"{GATEWAY}/my-app"}),
    "codex-profile": SetUp(
        "codex", ("gateway/corp", "SECRET-corp", "corp-coder"), {"CORP_KEY": "SECRET-corp"}, ("--profile", "corp")
    ),
    "codex-second-home": SetUp("codex", ("vendor", "SECRET-openai-work", LUNA), WORK_HOME),
    "codex-proxy": SetUp("codex", ("proxy", "SECRET-openai", LUNA), {"HTTPS_PROXY": PROXY}),
}
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
mocks = {"vendor": MockModel(ANSWERS, 443), "gateway": MockModel(ANSWERS, 8766), "proxy": MockModel(ANSWERS, 8767)}


class Tunnel(Handler):
    """A proxy that answers in the vendor's place."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        Handler(tls.wrap_socket(self.connection, server_side=True), self.client_address, self.server)


def run(*command, cwd=HOME, variables=(), stdin=""):
    environment = SHELL | dict(variables)
    done = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        content = json.dumps(content)
    path.write_text(content)


def serve():
    new_key = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes")
    run(*new_key, "-keyout", "authority.key", "-out", CERTIFICATE, "-subj", "/CN=Mock")
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    signed = ("-CA", CERTIFICATE, "-CAkey", "authority.key", "-addext", names, "-addext", "basicConstraints=CA:FALSE")
    run(*new_key, "-keyout", "vendor.key", "-out", "vendor.pem", "-subj", "/CN=vendor", *signed)
    tls.load_cert_chain(HOME / "vendor.pem", HOME / "vendor.key")
    write(HOME / "hosts", f"127.0.0.1 localhost {' '.join(HOSTS)}\n")
    run("mount", "--bind", "hosts", "/etc/hosts")
    mocks["vendor"].socket = tls.wrap_socket(mocks["vendor"].socket, server_side=True, do_handshake_on_connect=False)
    mocks["proxy"].RequestHandlerClass = Tunnel
    for mock in mocks.values():
        mock.handle_error = lambda *arguments: None  # the CLIs drop connections freely
        threading.Thread(target=mock.serve_forever, daemon=True).start()


def install():
    sandbox_bin = os.get_exec_path()[0]
    for agent in ("claude", "codex"):
        Path(sandbox_bin, agent).symlink_to(f"{NPM_PREFIX}/node_modules/.bin/{agent}")
    for home, token in ((".claude", "personal"), (".claude-work", "work"), (".claude-gateway", "subscription")):
        login = {"accessToken": f"SECRET-{token}", "expiresAt": 4e12, "scopes": ["user:inference"]}
        write(HOME / home / ".credentials.json", {"claudeAiOauth": login})
    write(HOME / ".claude/settings.json", {"env": {"CLAUDE_CODE_EFFORT_LEVEL": "high"}})
    write(HOME / ".claude-gateway/settings.json", {"env": gateway("user", ANTHROPIC_API_KEY="SECRET-user")})
    for home, key in ((".codex", "openai"), (".codex-work", "openai-work")):
        write(HOME / home / "auth.json", {"OPENAI_API_KEY": f"SECRET-{key}"})
        write(HOME / home / "config.toml", "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n")
    write(HOME / ".codex/corp.config.toml", PROFILE)
    for name, set_up in SET_UPS.items():
        write(HOME / name / ".claude/settings.local.json", {"env": set_up.project_settings})
        run("git", "init", cwd=HOME / name)
    for variables in ({}, WORK_HOME):
        run(*PILOT, "connect", variables=variables)
    run(*PILOT, "connect", "claude", variables=GATEWAY_HOME)


def session(name, prompt, *more):
    set_up = SET_UPS[name]
    command = [set_up.agent, *HEADLESS[set_up.agent], *set_up.options, *more]
    run(*command, cwd=HOME / name, variables=set_up.variables, stdin=prompt)


def start_server():
    """From the environment of another account than most sessions have."""
    match STARTER:
        case "hand":
            run(*PILOT, "start", variables=WORK_HOME | gateway("hand", ANTHROPIC_API_KEY="SECRET-hand"))
        case "hook":
            session("project-gateway", "hi", "--strict-mcp-config")
        case "claude-bridge":
            session("project-gateway", "hi", "--settings", '{"disableAllHooks": true}')
        case "codex-bridge":
            session("codex-second-home", "hi", "-c", "features.hooks=false")
    eventually((DATA / "server.json").exists)


def eventually(condition):
    deadline = time.monotonic() + 60
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, run(*PILOT, "status")
        time.sleep(0.2)


def distilling(name):
    """The requests to distil this set-up's session, each with the mock that got it."""
    instruction = f"Distil this part of a session in the project {name}."
    found = []
    for place, mock in mocks.items():
        for request in mock.requests:
            body = json.dumps(request["body"])
            if instruction in body and "Why is the ledger slow" in body:
                found.append((place, request))
    return found


def endpoint_of(place, request):
    if place != "gateway":
        return place
    prefix = request["path"].split("/")[1]
    return f"gateway/{prefix}"


def credential_of(request):
    """Both, if it sent two."""
    sent = map(request["headers"].get, ("authorization", "x-api-key"))
    return " ".join(filter(None, sent)).removeprefix("Bearer ")


def check(name):
    endpoint, credential, family = SET_UPS[name].expected
    team = None
    if name == "codex-profile":
        team = "payments"
    for place, request in eventually(lambda: distilling(name)):
        body = request["body"]
        print(STARTER, name, endpoint_of(place, request), credential_of(request), body["model"], flush=True)
        assert endpoint_of(place, request) == endpoint
        assert credential_of(request) == credential
        assert family in body["model"]
        reasoning = body.get("output_config") or body.get("reasoning") or {}
        assert reasoning.get("effort", "low") == "low"
        tools = [tool["name"] for tool in body.get("tools", [])]
        assert tools in ([], ["StructuredOutput"])
        assert request["headers"].get("x-team") == team


def main():
    serve()
    install()
    if STARTER == "own-session":
        for name in SET_UPS:
            session(name, "Why is the ledger slow?")
            check(name)
            run(*PILOT, "stop")
    else:
        start_server()
        for name in SET_UPS:
            session(name, "Why is the ledger slow?")
        for name in SET_UPS:
            check(name)
    run(*PILOT, "backup")
    holding = subprocess.run(["grep", "-rla", "SECRET-", DATA], capture_output=True, text=True).stdout
    assert not holding, holding


if __name__ == "__main__":
    main()
    os._exit(0)
