"""An invented project, for `demo`."""

import tomllib
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils import timezone

from capture import intake, providers
from capture.events import Event
from capture.models import Evidence, Session, Spend
from capture.traps import learning
from knowledge import concepts
from memories import git, history
from memories.models import Checkout, Memory, Origin, Recall, Source, new_uid
from memories.projects import checkout_for

MARK = "sample-data"


def is_running() -> bool:
    return bool((settings.DATA_DIR / MARK).exists())


def fill(root: Path) -> None:
    sample = tomllib.loads(Path(__file__).with_name("demo.toml").read_text(encoding="utf-8"))
    (settings.DATA_DIR / MARK).touch()
    for name in providers.CLIS:
        providers.allow(name, False)
    _write(root, sample["files"])
    repository = git.Repository(root, root / ".git", root / ".git")
    repository.run("init", "-b", "main")
    repository.run("config", "user.email", "you@example.com")
    checkout = checkout_for(str(root))

    stored: dict[str, Memory] = {}
    for entry in sample["memories"]:
        at = timezone.now() - timedelta(hours=entry.pop("hours_ago"))
        sources, replaced = entry.pop("sources", []), [stored[title] for title in entry.pop("replaces", [])]
        if "author" in entry:
            entry |= {"origin": Origin.SHARED, "settled": True, "held": True}
            entry["source_file"] = f".pilot/memories/{entry['author']}/{at:%Y-%m-%d}.jsonl"
        memory = history.draft(checkout, created_at=at, supersedes=replaced, **entry)
        history.store(checkout.project, [memory])
        stored[memory.title] = memory
        for kind, excerpt in sources:
            where = {"agent": memory.agent, "session": memory.session, "branch": memory.branch}
            digest = intake.digest_of(f"{memory.session} {excerpt}")
            Source.objects.create(memory=memory, digest=digest, kind=kind, excerpt=excerpt, at=at, **where)
    for entry in sample["sessions"]:
        _add_session(checkout, entry)
    learning.catch_up()
    for entry in sample["recalls"]:
        _add_recall(checkout, entry)
    _write(root, sample["files_later"])

    for concept in sample["concepts"]:
        name, body, verify = concept.pop("id"), concept.pop("body"), concept.pop("verified", False)
        concepts.save(checkout, name, "human:you@example.com", concept, body=body, verify=verify, scope="project")
    for days_ago, tokens in enumerate(sample["tokens_per_day"]):
        Spend.objects.create(
            day=date.today() - timedelta(days_ago),
            provider=next(iter(providers.CLIS)),
            calls=tokens // 6000,
            tokens=tokens,
        )


def _add_session(checkout: Checkout, entry: dict[str, Any]) -> None:
    session = intake.session_for(checkout, entry["agent"], entry["id"], imported=True)
    began = timezone.now() - timedelta(hours=entry["hours_ago"])
    events = []
    for minute, (kind, text) in enumerate(entry["evidence"]):
        events.append(
            Event(
                key=f"{session.key} {text}",
                kind="command" if kind == "failure" else kind,
                text=text,
                files=[text.split()[1]] if kind == "edit" else [],
                failed=kind == "failure",
                at=began + timedelta(minutes=minute),
                branch=entry.get("branch", "main"),
            )
        )
    rows = intake.as_evidence(session, events)
    for row in rows:
        row.state = Evidence.State.DONE
    intake.store(session, rows)
    if "cut_short" in entry:
        Session.objects.filter(pk=session.pk).update(phase=Session.Phase.FAILED, failure=entry["cut_short"])


def _add_recall(checkout: Checkout, entry: dict[str, Any]) -> None:
    """Memories are named by how their titles begin, and evidence by how its text does."""
    memories = [Memory.objects.get(title__startswith=title) for title in entry.get("memories", [])]
    evidence = [Evidence.objects.filter(text__startswith=text).earliest("at") for text in entry.get("evidence", [])]
    at = timezone.now() - timedelta(hours=entry["hours_ago"])
    receipt = new_uid()
    for name in [*(str(memory.pk) for memory in memories), *map(str, evidence)]:
        Recall.objects.create(project=checkout.project, receipt=receipt, kind=entry["kind"], name=name, at=at)


def _write(root: Path, contents: dict[str, str]) -> None:
    root.mkdir(exist_ok=True)
    for name, text in contents.items():
        (root / name).write_text(text)
