"""Which checkout a tool call is about. The server knows what hooks have reported; the bridge only has a folder."""

import json
import os
import threading
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from capture.client import agent_environment, saved_hints, server
from memories.system import processes

FIRST_ERROR_STATUS = 400

Json = dict[str, Any]

_start_lock = threading.Lock()  # calls that run side by side start one server


class ToolError(Exception):
    """Something that the agent should be told in words."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # of the API's answer, if that is what refused


class ApiClient(NamedTuple):
    data: str
    agent: str
    cwd: str
    session: str = ""  # the agent's own id for the session that is calling, if it says

    def call(self, method: str, path: str, fields: Json) -> Json:
        fields = {**fields, "cwd": self.cwd}
        if method in ("GET", "DELETE"):
            query = urlencode(fields, errors="replace")
            status, reply = self._send(method, f"{path}?{query}", b"")
        else:
            body = json.dumps({**fields, "agent": self.agent})
            status, reply = self._send(method, path, body.encode())
        try:
            answer: Json = json.loads(reply)
        except ValueError:
            raise ToolError(f"Pilot refused the request with status {status}; it may be too large.", status) from None
        if status >= FIRST_ERROR_STATUS:
            raise ToolError(answer["detail"], status)
        return answer

    def _send(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        """Starts a server that is down or hung, and waits for one that is rewriting its server.json."""
        if server.kill_if_hung(self.data):  # first, since a request that was sent cannot safely be repeated
            with _start_lock:
                server.start_and_wait(self.data)
        try:
            return server.call_api(self.data, method, path, body)
        except (ConnectionRefusedError, FileNotFoundError):  # nothing was sent, so a second try repeats nothing
            with _start_lock:
                server.start_and_wait(self.data)
            return server.call_api(self.data, method, path, body)


def url_segment(value: object) -> str:
    """An id as one part of a URL's path."""
    bare_id = str(value).removeprefix("#")
    return quote(bare_id, safe="", errors="replace")


MAX_ID_CHARS = 255
MAX_META_FIELDS = 50
HTTP_NOT_FOUND = 404
NO_PROJECT_REMEDY = "Ask the user to open the project's folder, or to check Pilot's hooks with `pilot-memory doctor`."
NO_PROJECT_NOTICE = "Pilot knows no project in "


class _ClientWithoutProject(ApiClient):
    """Every reply says that the project is unknown, so a search need not say it too."""

    def call(self, method: str, path: str, fields: Json) -> Json:
        answer = super().call(method, path, fields)
        if "notices" in answer:
            notices = answer["notices"]
            answer["notices"] = [notice for notice in notices if not notice.startswith(NO_PROJECT_NOTICE)]
        return answer


class Caller(NamedTuple):
    api: ApiClient
    is_known: bool = True
    is_nowhere: bool = False  # it is the home folder or /, where only an app would start a bridge

    def notice(self) -> str:
        if self.is_known:
            return ""
        return (
            "The project is unknown: no hook has reported this session, "
            f"and Pilot was started in {self.api.cwd}, which is not a project that it knows."
        )

    def refuse_to_misfile(self, tool: str, arguments: object) -> None:
        if self.is_nowhere and self._needs_a_project(tool, arguments):
            raise ToolError(f"Nothing was saved. {NO_PROJECT_REMEDY}")

    def _needs_a_project(self, tool: str, arguments: object) -> bool:
        if tool == "save_memory":
            return not self._is_for_everywhere(arguments)
        return tool == "save_knowledge"

    def _is_for_everywhere(self, arguments: object) -> bool:
        if not isinstance(arguments, dict):
            return False
        if arguments.get("everywhere") is not None:
            return arguments["everywhere"] is True
        # A correction that does not say holds wherever the memories that it replaces did.
        replaced = arguments.get("supersedes")
        if not replaced or not isinstance(replaced, list):
            return False
        for old_id in replaced:
            old = self.api.call("GET", f"/memories/{url_segment(old_id)}", {})
            if not old.get("everywhere"):
                return False
        return True


def locate_caller(api: ApiClient, meta: object) -> Caller:
    api = api._replace(cwd=_bridge_folder(api))
    answer = _ask_server(api, meta)
    cwd = answer.get("cwd", api.cwd)
    session = answer.get("session", api.session)
    api = api._replace(cwd=cwd, session=session)
    if not answer.get("is_hooked") and _is_home_or_root(cwd):
        return Caller(_ClientWithoutProject(*api), is_known=False, is_nowhere=True)
    if not answer.get("is_known", True):
        return Caller(_ClientWithoutProject(*api), is_known=False)
    return Caller(api)


def _ask_server(api: ApiClient, meta: object) -> Json:
    question = {
        "session": api.session[:MAX_ID_CHARS],
        "process": processes.agent_identity(),
        "meta": _ids_in(meta),
    }
    try:
        return api.call("POST", "/whereabouts", question)
    except ToolError as error:
        if error.status == HTTP_NOT_FOUND:  # a server of an earlier release has no such route
            return {}
        raise


def _bridge_folder(api: ApiClient) -> str:
    """The folder that the agent names in the environment, unless the working folder is inside that."""
    variable = agent_environment.project_folder_variable(api.data, api.agent)
    named = os.environ.get(variable, "")
    if not os.path.isabs(named) or not os.path.isdir(named):
        return api.cwd
    if _is_home_or_root(named):
        return api.cwd
    if f"{api.cwd}/".startswith(f"{os.path.realpath(named)}/"):
        return api.cwd
    return named


def _is_home_or_root(folder: str) -> bool:
    home = os.path.realpath(os.path.expanduser("~"))
    return saved_hints.GitLocation(folder).root in (home, "/")


def _ids_in(meta: object) -> dict[str, str]:
    if not isinstance(meta, dict):
        return {}
    ids = {}
    for name in list(meta)[:MAX_META_FIELDS]:
        value = meta[name]
        if isinstance(value, str) and len(name + value) <= MAX_ID_CHARS:
            ids[name] = value
    return ids
