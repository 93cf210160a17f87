from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        from memories.search import kinds, memory_kind

        kinds.register(memory_kind.KIND)
