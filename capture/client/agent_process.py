"""Asking about the agent that ran this hook or bridge: which process it is, and how it was started.

Pilot needs that to tell a crash from a long turn, and to know the account. The standard library cannot see past the
hook's shell, which ends with the hook, so the hook waits while the server looks. A session's later hooks reuse that.
"""

import os

from capture.client import fastjson, server, session_files
from capture.client.agent_environment import UNSEEN, NotedVariables
from memories.system import processes

IDENTITY = "the process"  # a key of the description; the rest are as in a session's environment
SERVER_SECONDS = 0.15
HELPER_SECONDS = 1.5  # a busy machine needs several times the usual tenth of a second
HTTP_OK = 200


class AgentProcess:
    def __init__(self, description: dict[str, object]) -> None:
        self.facts = {name: str(value) for name, value in description.items()}
        self.identity = self.facts.pop(IDENTITY, "")  # empty if it could not be seen

    def environment(self) -> dict[str, str]:
        """Return this process's whole environment, with the agent's program and the options that choose its account."""
        facts = self.facts if self.identity else {UNSEEN: "true"}
        return facts | dict(os.environ)


def find_agent(data_dir: str, agent: str) -> AgentProcess:
    """Have the server look at the agent or, if it does not, a process of its own: the agent may soon be gone."""
    parent = str(os.getppid())
    question = fastjson.dump_strings({"agent": agent, "pid": parent, "pid_namespace": processes.pid_namespace()})
    try:
        status, reply = server.call_api(data_dir, "POST", "/agent-process", question, SERVER_SECONDS)
        if status == HTTP_OK:
            return AgentProcess(fastjson.load_object(reply))
    except (OSError, ValueError):
        pass

    command = server.pilot_command("agent-process", data_dir, agent, parent)
    try:
        return AgentProcess(fastjson.load_object(processes.output_of(command, HELPER_SECONDS)))
    except (OSError, ValueError):
        return AgentProcess({})


def load_agent(data_dir: str, name: str) -> AgentProcess | None:
    """Return the process that an earlier hook of the session saved under this name, if it still runs."""
    process = AgentProcess(session_files.load_fields(data_dir, session_files.AGENT_PROCESSES, name))
    try:
        namespace, pid, _start = process.identity.split(" ")
        is_running = namespace == processes.pid_namespace() and processes.process_exists(int(pid))
    except ValueError:
        return None
    return process if is_running else None


def save_agent(data_dir: str, name: str, process: AgentProcess, variables: NotedVariables | None) -> None:
    """Keep the process for the session's later hooks. If an option has a credential, each of them asks again."""
    has_no_credential = variables is not None and variables.note(process.facts) == process.facts
    description = process.facts | {IDENTITY: process.identity} if has_no_credential else {}
    session_files.save_fields(data_dir, session_files.AGENT_PROCESSES, name, description)
