from django.apps import AppConfig


class PilotSiteConfig(AppConfig):
    name = "pilot_site"

    def ready(self) -> None:
        from memories import signals
        from memories.archives import incoming
        from memories.projects import resolver
        from pilot_site import receivers
        from pilot_site.erasure import cleanup, retention
        from pilot_site.server import watchdog
        from pilot_site.status import fault_file
        from pilot_site.storage import concept_owners

        signals.command_starting.connect(receivers.prepare_for_command)
        signals.command_changed_history.connect(receivers.catch_up_after_command)
        signals.sharing_changed.connect(receivers.renew_hook_files)
        incoming.erasure_requested.connect(cleanup.erase_withdrawn_memories)
        resolver.before_prune.connect(retention.reassign_sessions)
        resolver.before_prune.connect(retention.drop_worktree_concepts)
        resolver.checkout_found.connect(concept_owners.reclaim_for_new_checkout)
        watchdog.minute_passed.connect(fault_file.note_faults)
