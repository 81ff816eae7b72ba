"""The base class for a plugin's arguments."""

import msgspec


class Args(msgspec.Struct, rename="camel", frozen=True, kw_only=True):
    """Declare fields in snake_case with types and defaults; a configuration spells them in camelCase."""
