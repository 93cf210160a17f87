from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        from pilot_site.agents import registry

        registry.fill()
