"""Why a model could not be fetched. Callers that have another model to offer catch these."""

from heedmap.errors import HeedmapError, InputError


class ModelUnavailable(HeedmapError):
    """A hub model is not cached and cannot be downloaded now."""


class UnknownModel(ModelUnavailable, InputError):
    """The hub has no model of that name, which is most likely a slip of the user's."""
