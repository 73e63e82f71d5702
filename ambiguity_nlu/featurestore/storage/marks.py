"""A number for each table, kept outside the table's folder as the name of an empty file, such as `keys.64`."""

from pathlib import Path

from ambiguity_nlu.whole_files import names_in


class Marks:
    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, table: str) -> int:
        """0 where the table has no mark."""
        return max(self._numbers(table), default=0)

    def set(self, table: str, number: int) -> None:
        """The caller holds the commit lock."""
        self.path.mkdir(exist_ok=True)
        (self.path / f"{table}.{number}").touch()
        self.clear(table, but=number)

    def clear(self, table: str, but: int | None = None) -> None:
        for number in self._numbers(table):
            if number != but:
                (self.path / f"{table}.{number}").unlink(missing_ok=True)

    def _numbers(self, table: str) -> list[int]:
        parts = (name.partition(".") for name in names_in(self.path))
        return [int(number) for name, _, number in parts if name == table and number.isdecimal()]
