"""Draw the README's picture from the workbook that `robustqa fill datasets/orders.csv` writes."""

import tempfile
from pathlib import Path

import openpyxl
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

import robustqa
from robustqa.data.files.workbooks import UNSURE_COLOUR

ROOT = Path(__file__).parents[2]
TYPED, FIRST_SHOWN = 16, 14


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        result = robustqa.fill(ROOT / "datasets" / "orders.csv", output=Path(scratch, "filled.xlsx"))
        header, *rows = openpyxl.load_workbook(result.path).active.iter_rows(min_col=2)
    shown = [header, *rows[FIRST_SHOWN:]]
    figure = Figure((13, 4))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.axis("off")
    texts = [[cell.value or "" for cell in row] for row in shown]
    widths = [0.53, 0.1, 0.13, 0.06, 0.1, 0.08]
    grid = axes.table(texts, colWidths=widths, cellLoc="left", bbox=Bbox.unit())
    grid.auto_set_font_size(False)
    for (row, column), cell in grid.get_celld().items():
        filled = column and row > TYPED - FIRST_SHOWN
        cell.PAD = 0.004 / widths[column]
        cell.set(edgecolor="#cccccc", facecolor=f"#{UNSURE_COLOUR}" if shown[row][column].fill.fill_type else "white")
        cell.set_text_props(fontsize=10, color="#0b57d0" if filled else "black", weight="normal" if row else "bold")
    figure.savefig(ROOT / "docs" / "filled-sheet.png", dpi=100)
    print(result)


if __name__ == "__main__":
    main()
