"""Assigning groups of related cases to the two splits, in the same proportion for each label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rehear.jsonio import digest


def held_out_groups(
    groups: Mapping[str, Sequence[str]], settled: Mapping[str, bool], share: float, seed: int
) -> set[str]:
    """The groups to hold out, given the label of each of their cases. Those that are `settled` keep their side.

    Groups of several cases go first, the largest at the head, each to the side that leaves its labels closer to the
    share. Single cases then fill each label's quota. What rounding adds to one quota is taken from the next, so
    that the whole file meets the share even when its labels are too rare to divide.
    """
    totals = Counter(label for labels in groups.values() for label in labels)
    seen: Counter[str] = Counter()
    taken: Counter[str] = Counter()
    singles: dict[str, list[str]] = defaultdict(list)
    held, behind = set(), 0.0
    for name in sorted(groups, key=lambda name: (name not in settled, -len(groups[name]), digest((seed, name)))):
        if len(groups[name]) == 1 and name not in settled:
            singles[groups[name][0]].append(name)
            continue
        labels = Counter(groups[name])
        seen.update(labels)
        # Positive if holding the group out lowers the sum of the squared distances from the share.
        lack = sum(count * (share * seen[label] - taken[label] - count / 2) for label, count in sorted(labels.items()))
        size = len(groups[name])
        behind += share * size
        if not any(seen[label] > count for label, count in labels.items()):  # New labels have no balance to keep.
            lack = behind - size / 2
        if settled.get(name, lack > 0):
            behind -= size
            held.add(name)
            taken.update(labels)
    carried = 0.0
    for label in sorted(singles, key=lambda label: digest((seed, label))):
        lack = min(max(share * totals[label] - taken[label], 0), len(singles[label]))
        quota = max(0, int(lack + carried + 0.5))
        carried += lack - quota
        held.update(singles[label][:quota])
    return held
