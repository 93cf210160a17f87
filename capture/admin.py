"""Read-only admin pages for the tables of the history."""

from django.contrib import admin

from capture import models
from memories.admin import InspectionAdmin
from memories.text.strings import title_from_text


@admin.register(models.Session)
class SessionAdmin(InspectionAdmin):
    list_display = ["key", "agent", "project", "heard_at", "imported"]
    list_filter = ["agent", "imported", "project"]
    search_fields = ["key", "goal"]


@admin.register(models.Transcript)
class TranscriptAdmin(InspectionAdmin):
    list_display = ["path", "offset", "unreadable_lines", "unrecognised", "importing"]
    list_filter = ["unrecognised", "importing"]
    search_fields = ["path"]


@admin.register(models.Evidence)
class EvidenceAdmin(InspectionAdmin):
    list_display = ["__str__", "beginning", "kind", "state", "failed", "session", "at"]
    list_filter = ["state", "kind", "failed"]
    search_fields = ["text"]

    def beginning(self, evidence: models.Evidence) -> str:
        return title_from_text(evidence.text)


@admin.register(models.Seen)
class SeenAdmin(InspectionAdmin):
    list_display = ["digest", "project"]
    list_filter = ["project"]
    search_fields = ["=digest"]


@admin.register(models.Trap)
class TrapAdmin(InspectionAdmin):
    list_display = ["text", "sessions", "cure", "project", "met_at"]
    list_filter = ["is_dismissed", "is_faded", "project"]
    search_fields = ["text", "cure"]


@admin.register(models.Sighting)
class SightingAdmin(InspectionAdmin):
    list_display = ["signature", "text", "session", "at"]
    list_filter = ["is_harmless"]
    search_fields = ["text", "=signature"]


@admin.register(models.Pass)
class PassAdmin(InspectionAdmin):
    list_display = ["command", "session", "at"]
    list_filter = ["session__project"]
    search_fields = ["=command"]


@admin.register(models.Provider)
class ProviderAdmin(InspectionAdmin):
    list_display = ["name", "account", "allowed", "state", "model", "reason", "retry_at"]
    list_filter = ["state"]
    search_fields = ["name", "reason"]


@admin.register(models.Spend)
class SpendAdmin(InspectionAdmin):
    list_display = ["day", "provider", "calls", "tokens"]
    list_filter = ["provider", "day"]
    search_fields = ["provider"]
