from typing import Any

from django.core.management.base import CommandParser
from django.db.models import QuerySet

from memories import history, recall
from memories.errors import Refused
from memories.models import Checkout, Memory
from memories.sharing import agreement, incoming, switch, team
from memories.text import one_line, plural
from pilot_site.management import base

LISTED = 50  # before the question; --dry-run lists all
TITLE_CHARS = 110
FOR_ONE_MEMORY = {"add": agreement.share, "personal": agreement.make_personal}


class Command(base.PilotCommand):
    help = "Turn Team sharing on or off, write waiting lines now, or choose for single memories"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["on", "off", "now", *FOR_ONE_MEMORY])
        parser.add_argument("ids", nargs="*", metavar="ID", help="with add or personal: the memories")
        parser.add_argument("--dry-run", action="store_true", help="with on: only list what would be shared")
        parser.add_argument("--imported", action="store_true", help="with add: all imported history")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        action = options["action"]
        if options["dry_run"] and action != "on":
            raise Refused("--dry-run goes with `share on`.")
        if options["imported"] and action != "add":
            raise Refused("--imported goes with `share add`.")
        if (action in FOR_ONE_MEMORY) != bool(options["ids"] or options["imported"]):
            raise Refused("`share add` and `share personal` need ids of memories, and the other actions take none.")
        if options["imported"]:
            count = switch.add_imported(base.checkout(options))
            self.answer(options, {"added": count}, f"Added {plural(count, 'imported memory', 'imported memories')}.")
        elif action in FOR_ONE_MEMORY:
            self.choose(options)
        elif options["dry_run"]:
            self.preview(base.checkout(options), options)
        else:
            self.turn(base.checkout(options), options)

    def turn(self, checkout: Checkout, options: dict[str, Any]) -> None:
        action = options["action"]
        if action == "on" and not (checkout.project.sharing or options["json"]):
            if missing := team.missing(checkout.root):
                raise Refused(missing)
            self.say(*in_words(checkout, LISTED))
            self.confirm("Turn Team sharing on?")
        state = switch.share_now(checkout) if action == "now" else switch.turn(checkout, action == "on")
        advice = ["Commit .pilot/ soon, so that it is not in the way of a coworker's."] if action == "on" else []
        self.answer(options, state, *switch.in_words(state), *([] if state["problem"] else advice))

    def preview(self, checkout: Checkout, options: dict[str, Any]) -> None:
        incoming.keep_up(checkout)
        going, _ = switch.unwritten(checkout)
        rows = recall.short_rows(list(going), checkout.root) if options["json"] else []
        self.answer(options, switch.state(checkout) | {"results": rows}, *in_words(checkout, None))

    def choose(self, options: dict[str, Any]) -> None:
        memories = [history.get(one) for one in options["ids"]]
        chosen = [FOR_ONE_MEMORY[options["action"]](memory) for memory in memories]
        self.answer(options, [recall.detail(memory) for memory in chosen], *map(standing, chosen))


def in_words(checkout: Checkout, limit: int | None) -> list[str]:
    going, unmerged = switch.unwritten(checkout)
    count = plural(going.count(), "existing memory", "existing memories")
    lines = [f"This shares {count}, and all new ones that are not personal, through the repository."]
    lines += listing(going, limit)
    if going.exists():
        lines.append("To keep one to yourself: `pilot-memory share personal ID`.")
    if (retracted := switch.to_retract(checkout)).exists():
        lines += ["It retracts these for the team, since they are not current for you:", *listing(retracted, limit)]
    if count_unmerged := unmerged.count():
        lines.append(
            f"Not merged, so they stay local: {count_unmerged:,}. To share one anyway: `pilot-memory share add ID`."
        )
    if count_imported := switch.withheld(checkout).count():
        lines.append(
            f"Imported, so they stay local: {count_imported:,}. To share them: `pilot-memory share add --imported`."
        )
    return lines


def listing(memories: QuerySet[Memory], limit: int | None) -> list[str]:
    lines = [f"  #{pk} {one_line(title, TITLE_CHARS)}" for pk, title in memories.values_list("pk", "title")[:limit]]
    if left := memories.count() - len(lines):
        lines.append(f"  and {left:,} more, which `pilot-memory share on --dry-run` lists")
    return lines


def standing(memory: Memory) -> str:
    if memory.personal and memory.is_published:
        when = "" if memory.project.sharing else " once Team sharing is on"
        return f"#{memory.pk} is personal. It is taken back from coworkers{when}, but Git keeps what was committed."
    if memory.personal:
        return f"#{memory.pk} is personal."
    return f"#{memory.pk} is shared{'' if memory.project.sharing else ' once Team sharing is on'}."
