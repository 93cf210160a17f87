"""Choosing the hint that answers a request to `/context`."""

from dataclasses import dataclass
from enum import Enum, auto

from capture.hints import error_hint, prompt_hint, start_hint
from memories.archives import incoming
from memories.models import Checkout, Recall
from memories.recalls import Hint, Recipient


class Moment(Enum):
    SESSION_START = auto()
    SUBAGENT_START = auto()
    PROMPT = auto()
    AFTER_COMMAND = auto()


@dataclass(frozen=True)
class HintRequest:
    checkout: Checkout
    cwd: str
    recipient: Recipient
    prompt: str
    command: str
    output: str  # of the command
    is_from_hook: bool

    @property
    def moment(self) -> Moment:
        if self.command or self.output:
            return Moment.AFTER_COMMAND
        if self.prompt:
            return Moment.PROMPT
        if self.recipient.subagent:
            return Moment.SUBAGENT_START
        return Moment.SESSION_START


def choose_hint(request: HintRequest) -> tuple[Recall.Kind, Hint]:
    """Return the kind under which to log the hint for a request, and the hint, which may be empty."""
    checkout = request.checkout
    recipient = request.recipient
    match request.moment:
        case Moment.SESSION_START:
            return Recall.Kind.OPENING, start_hint.hint_for_session_start(checkout, recipient.session, request.cwd)
        case Moment.SUBAGENT_START:
            return Recall.Kind.OPENING, start_hint.hint_for_subagent_start(checkout)
        case Moment.PROMPT:
            return Recall.Kind.PROMPT, prompt_hint.hint_for_prompt(checkout, recipient, request.prompt)
        case Moment.AFTER_COMMAND:
            if not request.is_from_hook:  # for a hook, coworkers' lines were read at the prompt
                incoming.read_if_changed(checkout)
            return Recall.Kind.ERROR, error_hint.hint_for_error(checkout, recipient, request.command, request.output)
