from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        from pilot_site import owners, pruning, receivers  # noqa: F401 (connect their receivers)
        from pilot_site.erasing import withdrawn  # noqa: F401 (connects its receiver)
