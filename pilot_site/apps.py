from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        from pilot_site import owners, pruning  # noqa: F401 (connect their receivers)
        from pilot_site.agents import registry
        from pilot_site.erasing import withdrawn  # noqa: F401 (connects its receiver)

        registry.fill()
