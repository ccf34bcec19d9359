"""Figures beside their goals."""

from typing import NamedTuple

TABLE_HEAD = "| Work | Unit | Measured | Goal on an H100 | Verdict |\n|---|---|---|---|---|"


def verdict(figure: float, goal: float, at_most: bool = False) -> str:
    """Say whether `figure` reaches `goal`, and otherwise by what factor it misses."""
    if figure <= goal if at_most else figure >= goal:
        return "met"
    return f"MISSED by {max(figure, goal) / min(figure, goal):.2f}x"


class Goal(NamedTuple):
    """A `figure` that should be at least `goal`, or `at_most` that. Or a text that says why there is no figure."""

    work: str
    unit: str
    figure: float | str
    goal: float
    at_most: bool = False

    def row(self) -> str:
        if isinstance(self.figure, str):
            figure, ending = "", f"NOT MEASURED: {self.figure}"
        else:
            figure, ending = f"{self.figure:.4g}", verdict(self.figure, self.goal, self.at_most)
        bound = "at most" if self.at_most else "at least"
        return f"| {self.work} | {self.unit} | {figure} | {bound} {self.goal:g} | {ending} |"
