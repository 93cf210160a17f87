from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "knowledge"

    def ready(self) -> None:
        from knowledge import concept_kind, joining
        from memories import kinds
        from memories.joining import settling
        from memories.parting import parted

        kinds.register_kind(concept_kind.CONCEPT_KIND)
        settling.connect(joining.move_personal_concepts)
        parted.connect(joining.split_concepts)
