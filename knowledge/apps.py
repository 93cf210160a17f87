from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "knowledge"

    def ready(self) -> None:
        from knowledge import concept_kind
        from memories.search import kinds

        kinds.register(concept_kind.KIND)
