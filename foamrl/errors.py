"""The errors that foamrl raises on purpose. The command line prints them without a traceback."""


class FoamrlError(Exception):
    """Something went wrong, and the message names the cause."""


class InputError(FoamrlError, ValueError):
    """A setting, file or action that foamrl cannot use."""


class SolverError(FoamrlError, RuntimeError):
    """OpenFOAM could not be set up, or a solver failed, diverged or stalled."""

    @property
    def is_numerical(self) -> bool:
        """Whether the case itself cannot be solved so. A solver that was killed may be tried again."""
        return isinstance(self, DivergedError) or "FOAM FATAL" in str(self)


class DivergedError(SolverError):
    """The solution blew up, and would do so again."""
