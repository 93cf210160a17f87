from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        """Importing these modules connects their receivers."""
        from pilot_site import receivers  # noqa: F401
        from pilot_site.erasure import (
            cleanup,  # noqa: F401
            retention,  # noqa: F401
        )
        from pilot_site.storage import concept_owners  # noqa: F401
