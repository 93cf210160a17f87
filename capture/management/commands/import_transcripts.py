import os
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from capture.client import server
from capture.importers import past_sessions, project_transcripts
from capture.models import Transcript
from capture.providers import spend
from capture.providers.installations import usable_default_providers
from capture.registry import AGENTS
from capture.synthesis import requests
from memories.index import indexer
from memories.lib.errors import Refused
from memories.management import base
from memories.text.strings import plural, printable

MAX_NAMED_FOLDERS = 5


class Command(base.PilotCommand):
    help = "Make past sessions searchable, and learn from them"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", nargs="*", type=base.absolute_path, metavar="PATH", help="default: this project's")
        parser.add_argument("--history-only", action="store_true", help="do not distil them, and so spend no tokens")
        parser.add_argument("--dry-run", action="store_true", help="print the requests, and store nothing")
        base.add_project_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        store = not options["dry_run"]
        self.changes_history = store
        plan = self.make_plan(options, store)
        titles = " or ".join(agent.title for agent in AGENTS.values())
        for path in plan.unrecognised:
            self.stderr.write(f"Not recognised as a {titles} transcript: {path}")
        self.report_unreadable(plan.unreadable)
        if not (plan.sessions or plan.erased or plan.excluded):
            if options["paths"]:
                raise Refused("There is no transcript to import.")
            self.say("No agent has a transcript of this project.")
        elif store:
            self.store_history(plan)
            if not options["history_only"]:
                self.offer_to_distil(plan)
        else:
            self.preview(plan)

    def make_plan(self, options: dict[str, Any], store: bool) -> past_sessions.ImportPlan:
        paths = options["paths"]
        if paths and not options["project"]:
            return past_sessions.plan_import(paths, None, store)
        checkout = base.chosen_checkout(options, create=store)
        if not paths:
            transcripts = project_transcripts.find_project_transcripts(checkout)
            paths = transcripts.paths
            self.report_unplaced(transcripts)
            self.report_unreadable(transcripts.unreadable)
        return past_sessions.plan_import(paths, checkout, store)

    def preview(self, plan: past_sessions.ImportPlan) -> None:
        estimate = past_sessions.Estimate()
        with self.progress("Estimating") as progress:
            for request in past_sessions.preview_requests(plan, progress):
                if not estimate.calls:
                    self.say("=== Instructions, sent with each request ===", requests.INSTRUCTIONS)
                estimate.calls += 1
                estimate.tokens += request.tokens
                self.say(f"=== Request {estimate.calls} ===", request.text, "")
        self.report_left_out(plan)
        sessions = plural(len(plan.sessions), "session")
        self.say(f"{sessions}: {_describe_cost(estimate)}.")

    def store_history(self, plan: past_sessions.ImportPlan) -> None:
        with self.progress("Reading") as progress:
            added = past_sessions.store_sessions(plan, progress)
        for project in {session.project for session, _ in plan.sessions}:
            with self.progress("Indexing") as progress:
                indexer.index_history(project, progress)
        self.report_left_out(plan)
        sessions = plural(len(plan.sessions), "session")
        self.say(f"{sessions} searchable, with {plural(added, 'new piece')} of evidence.")

    def offer_to_distil(self, plan: past_sessions.ImportPlan) -> None:
        estimate = past_sessions.estimate_cost(plan)
        if not estimate.calls:
            return
        self.say(f"Distilling them into memories takes {_describe_cost(estimate)}.")
        if not self.agrees("Distil them?"):
            self.say("They stay searchable. Run this again to distil them.")
            return
        past_sessions.request_distillation(plan)
        if usable_default_providers():
            server.start_in_background(str(settings.DATA_DIR), by_hand=True)
            server.send_credentials(str(settings.DATA_DIR), dict(os.environ))
            self.say(f"Queued {plural(estimate.calls, 'call')}. Distilling goes on by itself, in the background.")
        else:
            self.say("No provider can run now. Distilling goes on by itself once one can, while Pilot runs.")

    def report_unreadable(self, causes: list[str]) -> None:
        if causes:
            self.stderr.write(f"Left out: {plural(len(causes), 'file')} that Pilot cannot read.")
        for cause in causes:
            self.stderr.write(f"  {printable(cause)}")

    def report_unplaced(self, transcripts: project_transcripts.FoundTranscripts) -> None:
        if not transcripts.unplaced:
            return
        count = plural(transcripts.unplaced.total(), "transcript")
        self.say(f"Left out: {count} from folders that are gone, with nothing to tie them to this project.")
        for folder, number in transcripts.unplaced.most_common(MAX_NAMED_FOLDERS):
            self.say(f"  {folder} ({number})")
        self.say("To import one here, give its file and --project.")

    def report_left_out(self, plan: past_sessions.ImportPlan) -> None:
        foreign = 0
        held_back = 0
        for session, transcripts in plan.sessions:
            if session.is_held_back:
                held_back += 1
            for transcript in transcripts:
                self.report_skipped_lines(transcript)
                if transcript.state.get("foreign"):
                    foreign += 1
        if foreign:
            self.say(f"Left out: {plural(foreign, 'transcript')} of approval reviewers, note takers or private turns.")
        if held_back:
            self.say(f"Left out: what was pruned of {plural(held_back, 'session')} that may repeat a purged memory.")
        for reason, count in plan.history_only.items():
            self.say(f"History only, and not distilled: {plural(count, 'session')}. {reason}")
        if plan.erased:
            self.say(f"Left out: {plural(plan.erased, 'session')} that you erased.")
        if plan.excluded:
            self.say(f"Left out: {plural(plan.excluded, 'session')} in folders that you keep out of Pilot.")

    def report_skipped_lines(self, transcript: Transcript) -> None:
        if transcript.unrecognised:
            self.stderr.write(f"Nothing recognised in {transcript.path}")
        if transcript.skipped_lines:
            lines = plural(transcript.skipped_lines, "unreadable line")
            self.stderr.write(f"{lines} in {transcript.path}: {transcript.causes}.")
        if transcript.state.get("dropped_turn"):
            self.stderr.write("Such a line may have been private, so the rest of its turn was left out.")


def _describe_cost(estimate: past_sessions.Estimate) -> str:
    calls = plural(estimate.calls, "call")
    return f"about {estimate.tokens:,} tokens in {calls}, at most {spend.IMPORT_TOKENS:,} tokens a day"
