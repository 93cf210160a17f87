from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "knowledge"

    def ready(self) -> None:
        from knowledge import concept_kind, joining
        from memories import kinds
        from memories.projects.joins import before_join, project_split

        kinds.register_kind(concept_kind.CONCEPT_KIND)
        before_join.connect(joining.move_personal_concepts)
        project_split.connect(joining.split_concepts)
