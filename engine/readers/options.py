"""What a user can say about a file where the file itself does not."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Names are those of a table's columns, or of another tool's parameters, in any letter case."""

    size_column: str | None = None
    time_columns: tuple[str, ...] = ()
    unit: str | None = None  # a time such as "ms", or a rate such as "GB/s"
    work: str | None = None  # a formula in the size, such as "2*4096*N*4"
    where: tuple[str, ...] = ()  # each NAME=VALUE
    decimal: str | None = None  # a table's decimal mark, "." or ","
