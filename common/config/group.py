"""The base of every dataclass of settings."""

from typing import Any


class SettingsGroup:
    """Settings can be changed until they are frozen, which happens once those that depend on the data are resolved."""

    def check(self) -> None:
        """Raise a UserError for a value that cannot work."""

    def groups(self) -> list["SettingsGroup"]:
        return [value for value in vars(self).values() if isinstance(value, SettingsGroup)]

    def freeze(self) -> None:
        vars(self)["_is_frozen"] = True
        for group in self.groups():
            group.freeze()

    def __setattr__(self, name: str, value: Any) -> None:
        if vars(self).get("_is_frozen") and value != getattr(self, name):
            raise AttributeError(
                f"The setting {name} cannot change once training has begun. Resolve it in the spec's `fit`."
            )
        vars(self)[name] = value
