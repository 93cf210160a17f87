from typing import Any

from django.core.management.base import CommandParser

from capture import batches, importing, spend, synthesis
from memories.errors import Refused
from memories.text import plural
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Learn from past sessions"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", nargs="*", type=base.path, metavar="PATH", help="default: this project's")
        parser.add_argument("--dry-run", action="store_true", help="print the requests, and store nothing")
        base.add_project(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.changes_history = store = not options["dry_run"]
        checkout = base.checkout(options, create=store) if options["project"] or not options["paths"] else None
        paths = options["paths"] or (importing.of_project(checkout) if checkout else [])
        plan = importing.plan(paths, checkout if options["project"] else None, store)
        for path in plan.unrecognised:
            self.stderr.write(f"Not recognised as a Claude Code or Codex transcript: {path}")
        if not plan.sessions:
            if options["paths"]:
                raise Refused("There is no transcript to import.")
            self.say("Neither agent has a transcript of this project.")
            return

        calls = tokens = 0
        with self.progress("Estimating") as progress:
            for request in importing.requests(plan, progress):
                calls, tokens = calls + 1, tokens + request.tokens
                if options["dry_run"]:
                    self.say(*(["=== Instructions, sent with each request ===", batches.INSTRUCTIONS] * (calls == 1)))
                    self.say(f"=== Request {calls} ===", request.text, "")
        for transcript in (one for _, transcripts in plan.sessions for one in transcripts):
            if transcript.unrecognised or transcript.unreadable_lines:
                what = (
                    "Nothing recognised"
                    if transcript.unrecognised
                    else f"{transcript.unreadable_lines} unreadable lines"
                )
                self.stderr.write(f"{what} in {transcript.path}")
        estimate = f"{plural(len(plan.sessions), 'session')}: about {tokens:,} tokens in {plural(calls, 'call')}"
        self.say(f"{estimate}, at most {spend.IMPORT_TOKENS:,} tokens a day.")
        if store:
            self.confirm("Import them?")
            self.run(plan, calls)

    def run(self, plan: importing.Plan, calls: int) -> None:
        importing.begin(plan)
        with self.progress("Distilling") as progress:
            outcome = synthesis.run(on_batch=lambda so_far: progress(so_far.batches, calls))
        self.say(f"Stored {plural(outcome.memories, 'memory', 'memories')}.")
        if outcome.stopped_because:
            self.say(f"{outcome.stopped_because} The import goes on by itself while Pilot runs.")
