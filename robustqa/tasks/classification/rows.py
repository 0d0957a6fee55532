"""An encoder row with its text's labels."""

from dataclasses import dataclass

from robustqa.runtime.rows import Row


@dataclass(frozen=True, eq=False)
class TextRow(Row):
    """`label` indexes the task's labels, or is NO_CLASS, and `others` are a text's further labels."""

    label: int
    others: tuple[int, ...] = ()
    is_name: bool = False  # of its label, and no example of it
