"""What Foveal raises."""


class InputError(ValueError, TypeError):
    """An argument has the wrong dtype, shape, device, name or value. Nothing was written."""


class CompileError(RuntimeError):
    """The source has a mistake, or there is nothing to compile it with."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        """All that the compiler printed."""
