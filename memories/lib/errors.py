"""The errors that users see. `status` is the HTTP status that the API answers with."""


class Refused(Exception):
    """A request cannot be met. The API, commands and pages show the message as it is, so write it for the user."""

    status = 422

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class NotFound(Refused):
    status = 404


class Conflict(Refused):
    status = 409


class Excluded(Refused):
    """The request is about a folder that the user has excluded from Pilot."""

    status = 403
