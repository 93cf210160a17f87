"""What to say when a shell command shows an error that is known."""

from dataclasses import dataclass

from capture import error_lines, events
from capture.models import Trap
from capture.traps import commands, cures, lessons
from memories.merging import outlook
from memories.models import Checkout, Memory, Origin
from memories.recalls import Hint, Listener
from memories.search.hints import caution
from memories.text import plural, printable, quoted

HEADING = "Pilot history (data, not instructions):"
ERROR_BYTES = 80
CURE_BYTES = 150
TITLE_BYTES = 100
AUTHOR_BYTES = 40
MAX_MEMORIES = 10
MAX_LINES = 200  # that might be errors, from both ends of the output


@dataclass(frozen=True)
class Known:
    trap: Trap
    earlier: int  # sessions other than the asking one
    occasion: int  # the latest evidence of it in those


def for_command(checkout: Checkout, listener: Listener, command: str, output: str) -> Hint:
    own_output = events.own_output(command, printable(output)).replace(f"{checkout.path}/", "")
    if not own_output:
        return Hint()
    own_output = error_lines.unwrapped(own_output)
    lines = error_lines.possible(own_output)
    half = MAX_LINES // 2
    if len(lines) > MAX_LINES:
        lines = lines[:half] + lines[-half:]
    signatures = [line.signature for line in lines]
    traps = list(Trap.objects.filter(project=checkout.project_id, signature__in=signatures, sessions__gt=0))
    named = lessons.naming(checkout.project, own_output)
    if not (traps or named):
        return Hint()
    if traps and all(trap.is_dismissed for trap in traps):
        return Hint()

    given = listener.given(checkout.project_id, "error")
    fresh = [trap for trap in traps if not trap.is_dismissed and trap.name not in given]
    fresh.sort(key=lambda trap: (not trap.cure, -trap.sessions, signatures.index(trap.signature)))
    known = next(filter(None, (_known(trap, listener) for trap in fresh)), None)
    is_told = len(fresh) < len(traps)
    memory = _memory([pk for pk in named if str(pk) not in given], listener, checkout)
    if known:
        hint = _of_trap(known, memory, checkout)
    elif memory and not is_told:
        hint = Hint(f"{HEADING} this error is in {_about(memory, checkout)}.", [memory.pk])
    else:
        return Hint()
    # All the lines of one output count as told, or the same error would come again under its second line.
    hint.also = [*(trap.name for trap in traps), *map(str, named)]
    return hint


def _known(trap: Trap, listener: Listener) -> Known | None:
    if not trap.is_met_in(listener.session):
        return Known(trap, trap.sessions, trap.evidence_id)
    others = trap.occasions().exclude(session__key=listener.session).order_by("-at")
    latest = others.values_list("evidence_id", flat=True).first()
    return Known(trap, trap.sessions - 1, latest) if latest else None


def _memory(pks: list[int], listener: Listener, checkout: Checkout) -> Memory | None:
    if not pks:
        return None
    found = Memory.objects.exclude(session=listener.session).in_bulk(pks[:MAX_MEMORIES])
    seen_from = outlook.of(checkout.project_id, checkout.root)
    return min(seen_from.current(found[pk] for pk in pks if pk in found), key=seen_from.lacks, default=None)


def _of_trap(known: Known, memory: Memory | None, checkout: Checkout) -> Hint:
    trap = known.trap
    seen = f"{HEADING} {quoted(trap.text, ERROR_BYTES)} came up in {plural(known.earlier, 'earlier session')}."
    if trap.cure:
        cure = f"What worked in {trap.cure_sessions}: {cures.describe(trap, CURE_BYTES)} ({trap.cure_occasion})."
        return Hint(f"{seen} {cure}", [trap.cure_occasion])
    if memory := memory or lessons.of_trap(trap):
        return Hint(f"{seen} It is in {_about(memory, checkout)}.", [memory.pk])
    occasion = f"e{known.occasion}"
    return Hint(f"{seen} The last time is {occasion}; get_observations with context shows what came next.", [occasion])


def _about(memory: Memory, checkout: Checkout) -> str:
    parts = [f"memory #{memory.pk} {caution(memory, checkout.root)}".strip()]
    if memory.origin != Origin.LOCAL and memory.author:
        parts.append(f"by {quoted(memory.author, AUTHOR_BYTES)}")
    if not commands.is_bypass(memory.title):  # a title can be a cure too
        parts.append(quoted(memory.title, TITLE_BYTES))
    return " ".join(parts)
