"""The names of precision, recall and F1, and which of them apply to a field. Imports no numpy."""

from typing import TYPE_CHECKING, NamedTuple

from rehear.reports.report import FieldFigures

if TYPE_CHECKING:
    from rehear.stats.found import Average, Measure


class Figure(NamedTuple):
    measure: "Measure"
    average: "Average"

    @property
    def attribute(self) -> str:
        return f"{self.average}_{self.measure}"

    def title(self, field: FieldFigures) -> str:
        name = "F1" if self.measure == "f1" else self.measure
        return f"{self.average} {name}" if has_tags(field) else name


FIGURES = {
    "microPrecision": Figure("precision", "micro"),
    "microRecall": Figure("recall", "micro"),
    "microF1": Figure("f1", "micro"),
    "macroPrecision": Figure("precision", "macro"),
    "macroRecall": Figure("recall", "macro"),
    "macroF1": Figure("f1", "macro"),
}


def has_tags(field: FieldFigures) -> bool:
    return field.kind != "classes" and bool(field.labels)


def figures_of(field: FieldFigures) -> dict[str, Figure]:
    """Those that apply to a field, by their JSON names."""
    return {
        name: each for name, each in FIGURES.items() if field.found and (each.average == "micro" or has_tags(field))
    }
