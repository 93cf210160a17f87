from django.apps import AppConfig


class CaptureConfig(AppConfig):
    name = "capture"

    def ready(self) -> None:
        from capture import evidence_kind
        from capture.traps import anchors
        from memories import history
        from memories.search import kinds

        kinds.register(evidence_kind.KIND)
        history.errors_named.connect(anchors.follow_memories)
