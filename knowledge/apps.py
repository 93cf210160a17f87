from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "knowledge"

    def ready(self) -> None:
        from knowledge.bundles import project_moves
        from knowledge.concepts import search_kind
        from memories import kinds
        from memories.projects.joins import before_join, project_split

        kinds.register_kind(search_kind.CONCEPT_KIND)
        before_join.connect(project_moves.move_personal_concepts)
        project_split.connect(project_moves.split_concepts)
