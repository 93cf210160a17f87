from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "knowledge"

    def ready(self) -> None:
        from knowledge import concept_kind, joining
        from memories.joining import settling
        from memories.search import kinds

        kinds.register(concept_kind.KIND)
        settling.connect(joining.move_personal_concepts)
