"""What a user can say about a file that does not speak for itself."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

import msgspec

from hushkit.common.errors import UsageError

_Count = Annotated[int, msgspec.Meta(ge=0)]
_REPEATABLE = ("missing", "text")


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None means: work it out from the file, and refuse if that would be a guess."""

    encoding: str | None = None
    separator: Annotated[str, msgspec.Meta(pattern=r'^[^"\r\n]$')] | None = None
    header_line: _Count | None = None
    footer_rows: _Count | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: tuple[str, ...] | None = None
    text: tuple[str, ...] = ()

    @classmethod
    def from_mapping(cls, settings: Mapping[str, object]) -> Self:
        fields = {
            name: [value] if name in _REPEATABLE and isinstance(value, str) else value
            for name, value in settings.items()
        }
        if fields.get("separator") in ("tab", "\\t"):
            fields["separator"] = "\t"
        try:
            return msgspec.convert(fields, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"bad option for reading a table: {error}",
                hint=f"The options are {', '.join(cls.__struct_fields__)}; "
                "decimal is . or , and date_order is dmy or mdy.",
            ) from None

    @classmethod
    def from_flags(cls, flags: Iterable[str] | None) -> Self:
        single: dict[str, str] = {}
        repeated: dict[str, list[str]] = {}
        for flag in flags or ():
            name, equals, value = flag.partition("=")
            if not equals:
                raise UsageError(f"--read takes NAME=VALUE, not {flag!r}")
            name = name.strip().replace("-", "_")
            if name in _REPEATABLE:
                repeated.setdefault(name, []).append(value)
            else:
                single[name] = value
        return cls.from_mapping(single | repeated)
