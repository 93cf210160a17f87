"""Merging a backup into the data folder, in short transactions that can each be repeated."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connections, transaction
from django.db.models import Q

from capture import bounds, erasures
from capture.models import Evidence, Provider, Session, Spend
from knowledge import bundles, okf
from memories import files, history, joining, kept_out, work
from memories.importers import placing
from memories.models import Alias, Checkout, Counter, FormerId, Memory, Project, Retraction, Source, Work
from pilot_site import storage
from pilot_site.backups import creating, restoring_history, verifying
from pilot_site.backups.merging import Report as Report
from pilot_site.backups.merging import adopted as adopted
from pilot_site.backups.merging import theirs as theirs
from pilot_site.erasing import scrubbing

STRONG_SIGNS = (Alias.Kind.BACKUP, Alias.Kind.GIT_DIR, Alias.Kind.REMOTE)


def restore(path: Path, dry_run: bool = False, progress: work.Progress = work.silent) -> Report:
    report = Report()
    to_scrub = []
    with _history_for(path, dry_run) as folder:
        total = theirs(Memory).count()
        if not dry_run:
            _reserve_ids()
            _restore_refusals(folder)
        for old in list(theirs(Project).order_by("pk")):
            project = _same_project(old) or Project(name=old.name, sharing=old.sharing, invited=old.invited)
            if not dry_run:
                _restore_mappings(old, project)
                _join_again(old, project)
                restoring_history.restore_dismissals(old, project)
                if restoring_history.restore_erasures(old, project):
                    to_scrub.append(project)
            work_ids = {} if dry_run else _restore_works(old, project)
            for batch in work.pages(theirs(Memory).filter(project=old)):
                _move_to_works(batch, work_ids)
                _restore_memories(project, _not_placed_since(old, batch, report), report, dry_run)
                progress(report.memories + report.already_here, total)
            for retractions in work.pages(theirs(Retraction).filter(project=old)) if not dry_run else ():
                _move_to_works(retractions, work_ids)
                _restore_retractions(project, retractions)
            restoring_history.restore_evidence(old, project, report, dry_run)
            if not _was_erased_since(project, path):
                _restore_concepts(folder / "knowledge" / old.uid, project, report, dry_run)
        if not dry_run:
            creating.remember(path)
            _restore_totals()
            for name, _ in files.walk(folder / "spool", ".json"):
                files.write_atomically(
                    settings.DATA_DIR / "spool" / name, (folder / "spool" / name).read_bytes(), 0o600
                )
    for project in Project.objects.filter(pk__in=[one.pk for one in to_scrub]):
        scrubbing.scrub(project)
    if not dry_run:
        placing.place_all()
    return report


@contextmanager
def _history_for(path: Path, dry_run: bool) -> Iterator[Path]:
    """Where the history is lost, only a real restore of a sound backup may begin a new one."""
    storage.make_folders()
    if not (is_lost := storage.is_lost()):
        storage.prepare()
    with verifying.opened(path) as folder:
        if is_lost:
            storage.migrate()
        try:
            yield folder
        finally:
            if is_lost and dry_run:
                connections["default"].close()
                settings.HISTORY_FILE.unlink()


def _restore_refusals(folder: Path) -> None:
    """Before any evidence is back, so that none goes where the user had said that it must not."""
    if (listing := folder / kept_out.FILE).exists():
        kept_out.add(*kept_out.read(listing).entries)
    refused = [
        Provider(name=row.name, allowed=False, homes=row.homes) for row in theirs(Provider).filter(allowed=False)
    ]
    Provider.objects.bulk_create(refused, ignore_conflicts=True)


def _reserve_ids() -> None:
    """Ids that are given out from now on, here or by the server, must not be ones that the backup still needs."""
    with connections[verifying.ALIAS].cursor() as source, connections["default"].cursor() as target:
        for table in (Memory._meta.db_table, Evidence._meta.db_table, Session._meta.db_table):
            for (highest,) in source.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table]).fetchall():
                target.execute("UPDATE sqlite_sequence SET seq = max(seq, %s) WHERE name = %s", [highest, table])
                if not target.rowcount:
                    target.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, highest])


def _same_project(old: Project) -> Project | None:
    if same := Project.objects.filter(uid=old.uid).first():
        return same
    signs = [(Alias.Kind.BACKUP, old.uid), *old.aliases.values_list("kind", "value")]
    is_local = not old.aliases.filter(kind=Alias.Kind.REMOTE).exists()
    has_commits = old.aliases.filter(kind=Alias.Kind.ROOT).exists()
    # As when a checkout is first seen: a weaker sign counts only where there is no stronger one to contradict it.
    weak = [] if not is_local else [Alias.Kind.ROOT] if has_commits else [Alias.Kind.PATH, Alias.Kind.NAME]
    siblings = theirs(Project).exclude(pk=old.pk).values_list("uid", flat=True)
    others = Project.objects.exclude(uid__in=list(siblings))
    others = others.exclude(aliases__in=Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=list(siblings)))
    for kind in [*STRONG_SIGNS, *weak]:
        among = Project.objects.all() if kind in STRONG_SIGNS else others
        values = [value for one, value in signs if one == kind]
        if kind == Alias.Kind.NAME and not old.aliases.filter(kind=Alias.Kind.PATH).exists():
            among = among.exclude(aliases__kind=Alias.Kind.PATH)  # it waits, and its paths may yet send it elsewhere
        if found := among.filter(aliases__kind=kind, aliases__value__in=values).first():
            return found
    return None


def _restore_mappings(old: Project, project: Project) -> None:
    with transaction.atomic():
        project.save()
        # A folder that stood in for a missing checkout may have been a subfolder of the one that has turned up.
        is_placed = _is_repository(project) and not _is_repository(old) and old.uid != project.uid
        signs = old.aliases.exclude(kind=Alias.Kind.PATH) if is_placed else old.aliases.all()
        aliases = [adopted(alias, project_id=project.pk) for alias in signs]
        aliases.append(Alias(project=project, kind=Alias.Kind.BACKUP, value=old.uid))
        Alias.objects.bulk_create(aliases, ignore_conflicts=True)
        # With no signature, each is checked against the repository that is at its path now.
        checkouts = [Checkout(project=project, path=checkout.path) for checkout in old.checkouts.order_by("pk")]
        if not (is_placed and project.checkouts.exists()):
            Checkout.objects.bulk_create(checkouts, ignore_conflicts=True)


def _is_repository(project: Project) -> bool:
    return project.aliases.filter(kind=Alias.Kind.GIT_DIR).exists()


def _join_again(old: Project, project: Project) -> None:
    """The projects that the backup has as one may still be two here, as after restoring an older backup."""
    former = list(old.aliases.filter(kind=Alias.Kind.BACKUP).values_list("value", flat=True))
    restored = Alias.objects.filter(kind=Alias.Kind.BACKUP, value__in=[old.uid, *former])
    twins = Project.objects.filter(Q(uid__in=former) | Q(aliases__in=restored)).exclude(pk=project.pk).distinct()
    for twin in twins if _is_repository(old) else ():
        if _is_repository(twin):
            joining.join(project, twin)


def _not_placed_since(old: Project, batch: list[Memory], report: Report) -> list[Memory]:
    """Imported history that was waiting for a checkout may have gone to several projects since."""
    if old.aliases.filter(kind=Alias.Kind.PATH).exists():
        return batch
    here = set(Memory.objects.filter(uid__in=[memory.uid for memory in batch]).values_list("uid", flat=True))
    report.already_here += len(here)
    return [memory for memory in batch if memory.uid not in here]


def _restore_works(old: Project, project: Project) -> dict[int, int]:
    """Returns the id here of each."""
    ids = {}
    for former in theirs(Work).filter(project=old):
        same = {name: getattr(former, name) for name in ("clone", "branch", "start", "began", "merged_in")}
        if not (here := project.works.filter(**same).first()):
            here = adopted(former, project_id=project.pk)
            here.save()
        ids[former.pk] = here.pk
    return ids


def _move_to_works(lines: Sequence[Memory | Retraction], ids: dict[int, int]) -> None:
    for line in lines:
        line.work_id = ids.get(line.work_id or 0)


def _restore_memories(project: Project, batch: list[Memory], report: Report, dry_run: bool) -> None:
    uids = {memory.pk: memory.uid for memory in batch}
    if dry_run:
        known = history.with_uids(project, uids.values()).count() if project.pk else 0
        report.memories, report.already_here = report.memories + len(batch) - known, report.already_here + known
        return
    sources = list(theirs(Source).filter(memory__in=list(uids)))
    erased = restoring_history.erased_among(project, [source.digest for source in sources])
    for source in sources:
        if source.digest in erased:
            source.excerpt = Source.ERASED
    with transaction.atomic():
        added = history.add_missing(project, [adopted(memory, keep_id=True) for memory in batch], None)
        here = dict(history.with_uids(project, uids.values()).filter(purged=False).values_list("uid", "pk"))
        restored = [adopted(row, memory_id=here[uids[row.memory_id]]) for row in sources if uids[row.memory_id] in here]
        Source.objects.bulk_create(restored, ignore_conflicts=True)
        former = theirs(FormerId).filter(memory__in=[pk for pk, uid in uids.items() if uid in here])
        former_ids = [FormerId(pk=row.pk, memory_id=here[uids[row.memory_id]]) for row in former]
        FormerId.objects.bulk_create(former_ids, ignore_conflicts=True)
    ids = {uid: pk for pk, uid in uids.items()}
    report.collisions |= {ids[memory.uid]: memory.pk for memory in added if ids[memory.uid] != memory.pk}
    report.memories += len(added)
    report.already_here += len(batch) - len(added)


def _restore_retractions(project: Project, batch: list[Retraction]) -> None:
    purged = history.with_uids(project, [row.target for row in batch]).filter(purged=True)
    silent = set(purged.values_list("uid", flat=True))
    rows = [adopted(row, reason="" if row.target in silent else row.reason) for row in batch]
    history.add_missing(project, rows, None)


def _was_erased_since(project: Project, backup: Path) -> bool:
    times = [erasure.at for erasure in erasures.of(project) if erasure.is_whole_project] if project.pk else []
    made_at = verifying.made_at(backup) if times else None
    return bool(made_at and made_at <= max(times))


def _restore_totals() -> None:
    Spend.objects.bulk_create([adopted(row) for row in theirs(Spend).all()], ignore_conflicts=True)
    counters = [adopted(row, keep_id=True) for row in theirs(Counter).exclude(name=bounds.MINUTES_AWAKE)]
    Counter.objects.bulk_create(counters, ignore_conflicts=True)


def _restore_concepts(source: Path, project: Project, report: Report, dry_run: bool) -> None:
    root = bundles.personal_root(project)
    with work.lock(f"saving-{project.uid}"):
        for name, _ in sorted(files.walk(source)):
            target, content = root / name, (source / name).read_bytes()
            if target.is_file() and target.read_bytes() == content:
                continue
            if target.exists() or any(parent.is_file() for parent in target.parents):
                target = bundles.aside(project, name, content)
                report.put_aside.append(str(target))
            else:
                report.concepts += okf.is_concept(name)
            if not dry_run:
                files.write_atomically(target, content)
