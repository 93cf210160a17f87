import sys
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from knowledge import api, bundles, concepts, okf, recovery, sync, transfer, validation
from memories.api import SearchIn, run_search
from memories.errors import Refused
from memories.text import plural, printable
from pilot_site.client import render
from pilot_site.management import base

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


class Command(base.PilotCommand):
    help = "Work with curated concepts"

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        parsers = {name: actions.add_parser(name, help=text) for name, text in ACTIONS.items()}
        for one in parsers.values():
            base.add_project(one)
            base.add_json(one)
        for name in ("show", "save", "deprecate"):
            parsers[name].add_argument("id", metavar="ID")
        for name in ("show", "save", "deprecate", "import", "export"):
            parsers[name].add_argument("--scope", choices=bundles.SCOPES)
        for name in ("save", "deprecate"):
            parsers[name].add_argument("--expected-revision", "--revision", help="as `show` prints it")
        for name in ("validate", "import", "export"):
            parsers[name].add_argument(
                "path", type=base.path, metavar="PATH", nargs="?" if name == "validate" else None
            )
        parsers["search"].add_argument("query", nargs="+")
        parsers["search"].add_argument("--limit", type=int, default=10)
        parsers["recover"].add_argument("--dry-run", action="store_true")
        save = parsers["save"]
        for name in ("type", "title", "description", "status", "body"):
            save.add_argument(f"--{name}")
        save.add_argument("--stale-after", metavar="WHEN", help="such as 2027-01-31T09:00:00+01:00, or a date")
        save.add_argument("--body-file", metavar="FILE", help="- for standard input")
        save.add_argument("--tag", action="append", dest="tags")
        save.add_argument("--source", action="append", dest="sources", metavar="URL")
        save.add_argument("--memory", action="append", dest="memories", type=int, default=[], metavar="ID")

    def handle(self, *args: Any, **options: Any) -> None:
        getattr(self, f"do_{options['action']}")(options)

    def do_search(self, options: dict[str, Any]) -> None:
        query = printable(" ".join(options["query"]))
        found = run_search(SearchIn(cwd=base.folder(options), query=query, limit=options["limit"], scope="knowledge"))
        self.answer(options, found, render.rows(found))

    def do_show(self, options: dict[str, Any]) -> None:
        concept = concepts.get(base.checkout(options), options["id"], options["scope"])
        self.answer(options, concept, render.concept(concept))

    def do_save(self, options: dict[str, Any]) -> None:
        if name := options.get("body_file"):
            with sys.stdin.buffer if name == "-" else open(base.path(name), "rb") as file:
                content = file.read(okf.MAX_FILE_BYTES + 1)
            try:
                options["body"] = content.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise Refused(f"{name} is not UTF-8.") from error
        given = api.ConceptIn(
            **{key: options[key] for key in api.ConceptIn.model_fields if key in options}, agent="cli"
        )
        concept = api.save(base.checkout(options), options["id"], given)
        self.answer(options, concept, f"Saved {concept['id']} ({concept['scope']}), revision {concept['revision']}.")

    def do_deprecate(self, options: dict[str, Any]) -> None:
        current = concepts.get(base.checkout(options), options["id"], options["scope"])
        revision = options["expected_revision"] or current["revision"]
        self.do_save(options | {"status": "deprecated", "expected_revision": revision, "scope": current["scope"]})

    def do_validate(self, options: dict[str, Any]) -> None:
        roots = [options["path"]]
        if not options["path"]:
            sync.run(checkout := base.checkout(options))
            roots = [root for bundle in bundles.of(checkout) if (root := bundle.file()).is_dir()]
        faults, count = [], 0
        for root in roots:
            contents = transfer.read(root)
            count += sum(map(okf.is_concept, contents.files))
            for fault in validation.validate(contents.files, contents.skipped):
                faults.append(asdict(fault) | {"file": str(root / fault.file) if root.is_dir() else fault.file})
        errors, advice = ([fault for fault in faults if fault["level"] == level] for level in ("error", "advice"))
        lines = ["{file}:{line}: {level}: {problem} {remedy}".format(**fault) for fault in errors + advice]
        summary = (
            f"{plural(count, 'concept')}: {plural(len(errors), 'error')}, {plural(len(advice), 'piece')} of advice."
        )
        self.answer(options, {"concepts": count, "errors": errors, "advice": advice}, *lines, summary)
        if errors:
            raise Refused(f"The bundle has {plural(len(errors), 'error')}.")

    def do_import(self, options: dict[str, Any]) -> None:
        with self.progress("Reading") as progress:
            report = transfer.load(base.checkout(options), options["path"], options["scope"], progress)
        self.report_transfer(options, "Imported", report)

    def do_export(self, options: dict[str, Any]) -> None:
        self.report_transfer(
            options, "Exported", transfer.dump(base.checkout(options), options["path"], options["scope"])
        )

    def report_transfer(self, options: dict[str, Any], verb: str, report: transfer.Report) -> None:
        summary = f"{verb} {plural(len(report.written), 'file')}; {len(report.same):,} were there already."
        kept = [f"Kept the existing {name}, which differs." for name in report.kept]
        self.answer(options, asdict(report), summary, *kept, *report.notes)

    def do_sync(self, options: dict[str, Any]) -> None:
        with self.progress("Reading") as progress:
            changed = sync.run(base.checkout(options), progress=progress) or 0
        if not options["json"]:
            self.say(f"{plural(changed, 'concept file')} had changed.")
        self.do_recover(options | {"dry_run": False})

    def do_recover(self, options: dict[str, Any]) -> None:
        report = recovery.recover(base.checkout(options), options["dry_run"])
        verbs = ("Would append", "remove") if options["dry_run"] else ("Appended", "removed")
        copies = plural(len(report.removed), "generated copy", "generated copies")
        self.answer(
            options,
            asdict(report),
            f"{verbs[0]} {plural(len(report.appended), 'record')} to day files, and {verbs[1]} {copies}.",
            *(f"  {path}" for path in report.removed),
            *(f"Kept {path}. {reason}" for path, reason in report.kept.items()),
        )
