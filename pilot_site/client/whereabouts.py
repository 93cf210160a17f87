"""Which checkout a tool call is about. The server knows what hooks have reported; the bridge only has a folder."""

import os
from typing import Any, NamedTuple

from pilot_site.client import agent_process, saved, surroundings
from pilot_site.client.tools import Api, Json, ToolError, segment

MAX_ID_CHARS = 255
MAX_META_FIELDS = 50
REMEDY = "Ask the user to open the project's folder, or to check Pilot's hooks with `pilot-memory doctor`."
SERVERS_NOTICE = "Pilot knows no project in "


class _ApiWithoutProject(Api):
    """Every reply says that the project is unknown, so a search need not say it too."""

    def call(self, method: str, path: str, fields: Json) -> Json:
        answer = super().call(method, path, fields)
        if "notices" in answer:
            answer["notices"] = [one for one in answer["notices"] if not one.startswith(SERVERS_NOTICE)]
        return answer


class Whereabouts(NamedTuple):
    api: Api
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
        if not self.is_nowhere:
            return
        if tool == "save_knowledge" or (tool == "save_memory" and not self._is_for_everywhere(arguments)):
            raise ToolError(f"Nothing was saved. {REMEDY}")

    def _is_for_everywhere(self, arguments: object) -> bool:
        """A correction that does not say is so if what it corrects was."""
        if not isinstance(arguments, dict):
            return False
        said, replaced = arguments.get("everywhere"), arguments.get("supersedes")
        if said is not None or not (replaced and isinstance(replaced, list)):
            return said is True
        return all(self.api.call("GET", f"/memories/{segment(old)}", {}).get("everywhere") for old in replaced)


def find(api: Api, meta: object) -> Whereabouts:
    api = api._replace(cwd=_own_folder(api))
    question = {"session": api.session[:MAX_ID_CHARS], "process": agent_process.describe(), "meta": _ids_in(meta)}
    answer: dict[str, Any] = {}
    try:
        answer = api.call("POST", "/whereabouts", question)
    except ToolError as error:
        if error.status != 404:  # a server of an earlier release has no such route
            raise
    api = api._replace(cwd=answer.get("cwd", api.cwd), session=answer.get("session", api.session))
    if not answer.get("is_hooked") and _is_nowhere(api.cwd):
        return Whereabouts(_ApiWithoutProject(*api), is_known=False, is_nowhere=True)
    if not answer.get("is_known", True):
        return Whereabouts(_ApiWithoutProject(*api), is_known=False)
    return Whereabouts(api)


def _own_folder(api: Api) -> str:
    """The one that the agent names in the environment, unless the working folder is in that."""
    named = os.environ.get(surroundings.folder_variable(api.data, api.agent), "")
    if not (os.path.isabs(named) and os.path.isdir(named)) or _is_nowhere(named):
        return api.cwd
    return api.cwd if f"{api.cwd}/".startswith(f"{os.path.realpath(named)}/") else named


def _is_nowhere(folder: str) -> bool:
    return saved.Place(folder).root in (os.path.realpath(os.path.expanduser("~")), "/")


def _ids_in(meta: object) -> dict[str, str]:
    fields = list(meta.items())[:MAX_META_FIELDS] if isinstance(meta, dict) else []
    return {name: value for name, value in fields if isinstance(value, str) and len(name + value) <= MAX_ID_CHARS}
