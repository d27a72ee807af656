"""The common shapes of a decision. A recipe of one of them is a declaration, in Python or in a TOML file.

Each function takes the fields of the class of the same name, and returns a recipe. To add a rule of your own, subclass
the class and call `recipe()` on an instance.
"""

from rehear.shapes.answer_keys import unoffered
from rehear.shapes.declaration import Questions, Shape, declarer, guarded
from rehear.shapes.labelled import ChoiceWithLabels, Labels
from rehear.shapes.per_item import Batched, Batching, Checks, about, ready_ids
from rehear.shapes.picking import Assignments, Selection
from rehear.shapes.records import ByThreshold, Json, Status
from rehear.shapes.single import Choice, Comparison, Gate, Score
from rehear.shapes.toml_file import read_toml

choice = declarer(Choice)
gate = declarer(Gate)
score = declarer(Score)
selection = declarer(Selection)
labels = declarer(Labels)
choice_with_labels = declarer(ChoiceWithLabels)
checks = declarer(Checks)
comparison = declarer(Comparison)
assignments = declarer(Assignments)
batching = declarer(Batching)

__all__ = [
    "Assignments",
    "Batched",
    "Batching",
    "ByThreshold",
    "Checks",
    "Choice",
    "ChoiceWithLabels",
    "Comparison",
    "Gate",
    "Json",
    "Labels",
    "Questions",
    "Score",
    "Selection",
    "Shape",
    "Status",
    "about",
    "assignments",
    "batching",
    "checks",
    "choice",
    "choice_with_labels",
    "comparison",
    "gate",
    "guarded",
    "labels",
    "read_toml",
    "ready_ids",
    "score",
    "selection",
    "unoffered",
]
