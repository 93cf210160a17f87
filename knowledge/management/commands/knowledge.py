import sys
from argparse import ArgumentParser
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from knowledge.bundles import layout, sync
from knowledge.concepts import operations, recovery, schemas, transfer
from knowledge.concepts.schemas import ConceptDetail
from knowledge.okf import spec, validation
from memories import render
from memories.lib import files
from memories.lib.errors import Refused
from memories.management import base
from memories.projects.resolver import checkout_to_read, with_empty_project
from memories.search import parameters
from memories.search.engine import search_project
from memories.search.parameters import SearchIn
from memories.store import lookup
from memories.text.strings import plural, printable

ACTIONS = {
    "search": "search the concepts",
    "show": "print a concept with its revision",
    "save": "create or revise a concept",
    "deprecate": "mark a concept as no longer current",
    "validate": "check this project's concepts, or a bundle at PATH",
    "import": "add the concepts of a folder, zip or tarball",
    "export": "write the concepts to a folder, zip or tarball",
    "sync": "read changed files, and recover generated copies",
    "recover": "put generated copies of memories back into day files",
}
FAULT_LINE = "{file}:{line}: {level}: {problem} {remedy}"


class Command(base.PilotCommand):
    help = "Work with curated concepts"

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        for action, summary in ACTIONS.items():
            add_options(action, actions.add_parser(action, help=summary, allow_abbrev=False))

    def handle(self, *args: Any, **options: Any) -> None:
        do_action = getattr(self, f"do_{options['action']}")
        do_action(options)

    def do_search(self, options: dict[str, Any]) -> None:
        query = printable(" ".join(options["query"]))
        search = SearchIn(cwd=base.chosen_folder(options), query=query, limit=options["limit"], scope="knowledge")
        results = search_project(search)
        self.answer(options, results, render.format_search(results))

    def do_show(self, options: dict[str, Any]) -> None:
        concept = chosen_concept(options)
        self.answer(options, concept, render.format_concept(concept))

    def do_save(self, options: dict[str, Any]) -> None:
        fields = {name: options[name] for name in schemas.ConceptChanges.model_fields if name in options}
        if options.get("body_file"):
            fields["body"] = read_body(options["body_file"])
        if options.get("memories"):
            project = checkout_to_read(base.chosen_folder(options)).project
            # Each is given as an id, or as the start of a uid.
            fields["memories"] = [lookup.get_memory(name, project).pk for name in options["memories"]]
        changes = schemas.ConceptChanges(**fields)
        concept = operations.save_changes(base.chosen_checkout(options), options["id"], changes, agent="cli")
        self.answer(options, concept, "Saved {id} ({scope}), revision {revision}.".format(**concept))

    def do_deprecate(self, options: dict[str, Any]) -> None:
        current = chosen_concept(options)
        revision = options["expected_revision"] or current["revision"]
        self.do_save(options | {"status": "deprecated", "expected_revision": revision, "scope": current["scope"]})

    def do_validate(self, options: dict[str, Any]) -> None:
        count = 0
        faults = []
        for root in roots_to_validate(options):
            contents = transfer.read_bundle(root)
            count += len(list(filter(spec.is_concept_path, contents.files)))
            for fault in validation.validate_bundle(contents.files, contents.skipped):
                if root.is_dir():
                    fault = replace(fault, file=str(root / fault.file))
                faults.append(fault)
        errors = [asdict(fault) for fault in faults if fault.level == "error"]
        advice = [asdict(fault) for fault in faults if fault.level == "advice"]
        lines = [FAULT_LINE.format(**fault) for fault in errors + advice]
        checked = plural(count, "concept")
        in_error = plural(len(errors), "error")
        pieces = plural(len(advice), "piece")
        lines.append(f"{checked}: {in_error}, {pieces} of advice.")
        self.answer(options, {"concepts": count, "errors": errors, "advice": advice}, *lines)
        if errors:
            raise Refused(f"The bundle has {in_error}.")

    def do_import(self, options: dict[str, Any]) -> None:
        with self.progress("Reading") as progress:
            report = transfer.import_bundle(base.chosen_checkout(options), options["path"], options["scope"], progress)
        self.report_transfer(options, "Imported", report)

    def do_export(self, options: dict[str, Any]) -> None:
        base.refuse_own_file(options["path"])
        report = transfer.export_bundles(base.known_checkout(options), options["path"], options["scope"])
        self.report_transfer(options, "Exported", report)

    def report_transfer(self, options: dict[str, Any], verb: str, report: transfer.TransferReport) -> None:
        written = plural(len(report.written), "file")
        summary = f"{verb} {written}; {len(report.same):,} were there already."
        kept = [f"Kept the existing {name}, which differs." for name in report.kept]
        self.answer(options, asdict(report), summary, *kept, *report.notes)

    def do_sync(self, options: dict[str, Any]) -> None:
        with self.progress("Reading") as progress:
            changed = sync.sync_concepts(base.known_checkout(options), progress=progress) or 0
        if not options["json"]:
            self.say(f"{plural(changed, 'concept file')} had changed.")
        self.do_recover(options | {"dry_run": False})

    def do_recover(self, options: dict[str, Any]) -> None:
        if options["dry_run"]:
            checkout = with_empty_project(base.chosen_checkout(options, create=False))
        else:
            checkout = base.known_checkout(options)
        report = recovery.recover_copies(checkout, options["dry_run"])
        records = plural(len(report.appended), "record")
        copies = plural(len(report.removed), "generated copy", "generated copies")
        if options["dry_run"]:
            lines = [f"Would append {records} to day files, and remove {copies}."]
        else:
            lines = [f"Appended {records} to day files, and removed {copies}."]
        for path in report.removed:
            lines.append(f"  {path}")
        for path, reason in report.kept.items():
            lines.append(f"Kept {path}. {reason}")
        self.answer(options, asdict(report), *lines)


def add_options(action: str, parser: ArgumentParser) -> None:
    base.add_project_option(parser)
    base.add_json_option(parser)
    if action in ("show", "save", "deprecate"):
        parser.add_argument("id", metavar="ID")
    if action in ("show", "save", "deprecate", "import", "export"):
        parser.add_argument("--scope", choices=layout.SCOPES)
    if action in ("save", "deprecate"):
        parser.add_argument("--expected-revision", "--revision", help="as `show` prints it")
    if action in ("import", "export"):
        parser.add_argument("path", type=base.absolute_path, metavar="PATH")
    if action == "validate":
        parser.add_argument("path", type=base.absolute_path, metavar="PATH", nargs="?")
    if action == "search":
        parser.add_argument("query", nargs="+")
        parser.add_argument("--limit", type=int, default=parameters.DEFAULT_LIMIT)
    if action == "recover":
        parser.add_argument("--dry-run", action="store_true")
    if action == "save":
        for name in ("type", "title", "description", "status", "body"):
            parser.add_argument(f"--{name}")
        parser.add_argument("--stale-after", metavar="WHEN", help="such as 2027-01-31T09:00:00+01:00, or a date")
        parser.add_argument("--body-file", metavar="FILE", help="- for standard input")
        parser.add_argument("--tag", action="append", dest="tags")
        parser.add_argument("--source", action="append", dest="sources", metavar="URL")
        parser.add_argument("--memory", action="append", dest="memories", default=[], metavar="ID")


def chosen_concept(options: dict[str, Any]) -> ConceptDetail:
    checkout = checkout_to_read(base.chosen_folder(options))
    return operations.read_concept(checkout, options["id"], options["scope"])


def read_body(name: str) -> str:
    if name == "-":
        content = sys.stdin.buffer.read(spec.MAX_FILE_BYTES + 1)
    else:
        with open(base.absolute_path(name), "rb") as file:
            content = file.read(spec.MAX_FILE_BYTES + 1)
    if len(content) > spec.MAX_FILE_BYTES:
        raise Refused(f"{name} is larger than the limit of {spec.MAX_FILE_BYTES:,} bytes.")
    try:
        return files.decode_text(content)
    except UnicodeDecodeError as error:
        raise Refused(f"{name} is not UTF-8.") from error


def roots_to_validate(options: dict[str, Any]) -> list[Path]:
    """Return the path that was given, or else the folders of the project's bundles, which are synced first."""
    if options["path"]:
        return [options["path"]]
    checkout = base.known_checkout(options)
    sync.sync_concepts(checkout)
    roots = [bundle.file() for bundle in layout.available_bundles(checkout)]
    return list(filter(Path.is_dir, roots))
