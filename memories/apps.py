from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        from memories import kinds, projects
        from memories.importers import placing
        from memories.search import memory_kind

        kinds.register(memory_kind.KIND)
        projects.turned_up.connect(placing.welcome)
