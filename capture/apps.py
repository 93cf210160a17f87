from django.apps import AppConfig


class CaptureConfig(AppConfig):
    name = "capture"

    def ready(self) -> None:
        from capture import evidence_kind, joining, parting, placeholders, placing
        from capture.traps import anchors
        from memories import kinds, storing
        from memories.importers.placing import placement_started
        from memories.joining import joined, settling
        from memories.parting import parted
        from pilot_site.agents import registry
        from pilot_site.agents.claude import ClaudeCode
        from pilot_site.agents.codex import Codex

        registry.register(ClaudeCode())
        registry.register(Codex())
        kinds.register_kind(evidence_kind.EVIDENCE_KIND)
        storing.errors_stored.connect(anchors.follow_memories)
        settling.connect(joining.merge_histories)
        joined.connect(joining.reapply_erasures)
        parted.connect(parting.split_history)
        placement_started.connect(placeholders.replace_all)
        placement_started.connect(placing.place_sessions)
