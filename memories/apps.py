from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        from memories import kinds
        from memories.importers import waiting_projects
        from memories.projects import resolver
        from memories.results import memory_rows
        from memories.sharing import withdrawal
        from memories.versions import statuses

        kinds.register_kind(memory_rows.MEMORY_KIND)
        resolver.checkout_found.connect(waiting_projects.attach_imported_history)
        statuses.memories_changed.connect(withdrawal.withdraw_after_commit)
