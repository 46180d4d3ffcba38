"""User-facing errors. Pages, the API and commands all show the message verbatim."""


class MotifsError(Exception):
    status = 400
    retry_after: int | None = None


class SetupError(MotifsError):
    status = 503


class UnknownTokenError(MotifsError):
    status = 401


class ForbiddenError(MotifsError):
    status = 403


class NotFoundError(MotifsError):
    status = 404


class ConflictError(MotifsError):
    status = 409


class LengthRequiredError(MotifsError):
    status = 411


class TooLargeError(MotifsError):
    status = 413


class TooManyRequestsError(MotifsError):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnavailableError(MotifsError):
    status = 503
    retry_after = 5
