class Refused(Exception):
    """A request that cannot be met, in words for whoever made it. The API, commands and pages all show these."""

    status = 422

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class NotFound(Refused):
    status = 404


class Conflict(Refused):
    status = 409


class Excluded(Refused):
    status = 403
