from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        from memories import projects
        from memories.importers import placing
        from memories.search import kinds, memory_kind

        kinds.register(memory_kind.KIND)
        projects.turned_up.connect(placing.welcome)
