from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        """Import the modules that have signal receivers, which connects them."""
        from pilot_site import receivers  # noqa: F401
        from pilot_site.erasure import cleanup, retention  # noqa: F401
        from pilot_site.storage import concept_owners  # noqa: F401
