"""Conditions that the user can mend. The CLI prints them without a traceback."""


class AmbiError(Exception):
    """The message names the cause, the place and the next step."""


class BadInput(AmbiError, ValueError):
    """An option, a file or a row that cannot be used."""


class ModelError(AmbiError):
    """A model that cannot be found, told apart from another, loaded or run."""


class StoreError(AmbiError):
    """A store that cannot be opened or written."""


class DamagedStore(StoreError):
    """A file of the store is missing or does not match its checksum."""
