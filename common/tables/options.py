"""What a user can say about a file that does not speak for itself."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import msgspec

from hushkit.common.errors import UsageError
from hushkit.common.tables.layout import folded

ColumnType = Literal["text", "integer", "decimal", "double", "boolean", "date", "timestamp"]
_Count = Annotated[int, msgspec.Meta(ge=0)]
_REPEATABLE = ("missing", "text", "type")
_ALIASES = {
    "varchar": "text",
    "string": "text",
    "int": "integer",
    "bigint": "integer",
    "number": "decimal",
    "float": "double",
    "bool": "boolean",
    "datetime": "timestamp",
}


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None means: work it out from the file, and refuse if that would be a guess."""

    encoding: str | None = None
    separator: Annotated[str, msgspec.Meta(pattern=r'^[^"\r\n]$')] | None = None
    quote: Annotated[str, msgspec.Meta(pattern=r"^([^\s\w]|none)$")] | None = None
    comment: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    header_line: _Count | None = None
    skip_rows: _Count | None = None
    footer_rows: _Count | None = None
    totals: Literal["drop", "keep"] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: tuple[str, ...] | None = None
    text: tuple[str, ...] = ()
    type: tuple[tuple[str, ColumnType], ...] = ()

    def type_of(self, column: str) -> ColumnType | None:
        stated: list[tuple[str, ColumnType]] = [(name, "text") for name in self.text]
        return {folded(name): kind for name, kind in (*self.type, *stated)}.get(folded(column))

    @classmethod
    def from_mapping(cls, settings: Mapping[str, object]) -> Self:
        fields: dict[str, Any] = {
            name: [value] if name in _REPEATABLE and isinstance(value, str) else value
            for name, value in settings.items()
        }
        if fields.get("separator") in ("tab", "\\t"):
            fields["separator"] = "\t"
        if fields.get("quote") == "":
            fields["quote"] = "none"
        if isinstance(types := fields.get("type"), Mapping):
            types = [f"{column}:{kind}" for column, kind in types.items()]
        if isinstance(types, list | tuple):
            fields["type"] = [_column_and_type(t) if isinstance(t, str) else t for t in types]
        try:
            options = msgspec.convert(fields, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"bad option for reading a table: {error}",
                hint=f"The options are {', '.join(cls.__struct_fields__)}; totals is drop or keep, "
                "decimal is . or , and date_order is dmy, mdy or ymd. A type is COLUMN:TYPE, "
                "with text, integer, decimal, double, boolean, date or timestamp.",
            ) from None
        if options.quote and options.quote == options.separator:
            raise UsageError("the quote and the separator are the same character")
        return options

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

    def as_flags(self) -> list[str]:
        """The values of `--read` that give these options to another command."""
        settings = msgspec.structs.asdict(self) | {"type": tuple(map(":".join, self.type))}
        if self.missing == ():
            settings["missing"] = ""
        return [
            f"{name}={each}"
            for name, value in settings.items()
            for each in (value if isinstance(value, tuple) else [value])
            if each is not None
        ]


def _column_and_type(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition(":")
    kind = kind.strip().lower()
    return column, _ALIASES.get(kind, kind)
