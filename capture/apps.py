from django.apps import AppConfig


class CaptureConfig(AppConfig):
    name = "capture"

    def ready(self) -> None:
        from capture import evidence_kind
        from memories.search import kinds

        kinds.register(evidence_kind.KIND)
