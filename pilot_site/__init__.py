"""The Django project: settings, the server, and whatever spans the apps."""

__version__ = "0.3.0"
