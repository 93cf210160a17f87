"""Choosing the hint that answers a request to `/context`."""

import os
from dataclasses import dataclass
from enum import Enum, auto

from django.conf import settings
from django.utils import timezone

from capture.client import faults, read_files
from capture.hints import error_hint, file_hint, prompt_hint, start_hint
from memories.archives import incoming
from memories.models import Checkout, Recall
from memories.recalls import Hint, Recipient

# What one recipient hears between two compactions: about 1,500 tokens, of which a fifth is kept for urgent hints.
MAX_BYTES = 5700
MAX_BYTES_UNLESS_URGENT = 4560
MAX_COMMAND_CHARS = 4000  # in which files are looked for


class Moment(Enum):
    SESSION_START = auto()
    SUBAGENT_START = auto()
    PROMPT = auto()
    AFTER_TOOL = auto()


@dataclass(frozen=True)
class HintRequest:
    checkout: Checkout
    cwd: str
    recipient: Recipient
    prompt: str
    command: str
    output: str  # of the command
    files: list[str]  # that were read
    is_from_hook: bool
    given: set[str] | None  # the parts of a saved start hint, if the session began with one and now asks for the rest

    @property
    def moment(self) -> Moment:
        if self.command or self.output or self.files:
            return Moment.AFTER_TOOL
        if self.prompt:
            return Moment.PROMPT
        if self.recipient.subagent:
            return Moment.SUBAGENT_START
        return Moment.SESSION_START


def choose_hint(request: HintRequest) -> tuple[Recall.Kind, Hint]:
    """Return the kind under which to log the hint for a request, and the hint, which may be empty."""
    project_id = request.checkout.project_id
    if request.moment in (Moment.SESSION_START, Moment.SUBAGENT_START):
        if request.given is None:
            request.recipient.forget_hints(project_id, timezone.now())  # a session starts again after a compaction
        return Recall.Kind.OPENING, _start_hint(request)
    if request.moment == Moment.PROMPT:
        kind = Recall.Kind.PROMPT
        hint = prompt_hint.hint_for_prompt(request.checkout, request.recipient, request.prompt, request.is_from_hook)
    else:
        kind, hint = _hint_after_tool(request)
    budget = MAX_BYTES if hint.is_urgent else MAX_BYTES_UNLESS_URGENT
    if hint.text and request.recipient.hinted_bytes(project_id) + hint.size > budget:
        return kind, Hint()
    return kind, hint


def _start_hint(request: HintRequest) -> Hint:
    if request.moment == Moment.SUBAGENT_START:
        return start_hint.hint_for_subagent_start(request.checkout)
    hint = start_hint.hint_for_session_start(request.checkout, request.recipient.session, request.cwd, request.given)
    if request.given is None:  # or the hook has told of any fault
        hint.notice = faults.fault_notice(str(settings.DATA_DIR), request.recipient.session) or hint.notice
    return hint


def _hint_after_tool(request: HintRequest) -> tuple[Recall.Kind, Hint]:
    """Return the hint for a known error, or else that for the files which were read."""
    checkout = request.checkout
    if not request.is_from_hook:  # for a hook, coworkers' lines were read at the prompt
        incoming.read_if_changed(checkout)
    if request.output:
        hint = error_hint.hint_for_error(checkout, request.recipient, request.command, request.output)
        if hint.text:
            return Recall.Kind.ERROR, hint
    files = [os.path.join(request.cwd, path) for path in request.files]
    files += read_files.files_read_by(request.command[:MAX_COMMAND_CHARS], request.cwd)
    if not files:
        return Recall.Kind.FILE, Hint()
    return Recall.Kind.FILE, file_hint.hint_for_files(checkout, request.recipient, files)
