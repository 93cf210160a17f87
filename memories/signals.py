"""Signals by which this app reaches the apps above it. Each `AppConfig.ready` connects its own receivers."""

from django.dispatch import Signal

command_starting = Signal()  # a command is about to use the data folder
command_changed_history = Signal()  # a command has changed memories or evidence, outside the server's process
sharing_changed = Signal()  # Team sharing was switched, or told to write now, in the Console
