"""One measurement beside its peers, and the table of them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

CLI, TUI, API = "CLI", "TUI", "API"
GOAL = 2
# The share of a limit's speed that counts as having reached it.
_AT_LIMIT = 0.8


@dataclass(frozen=True)
class Row:
    feature: str
    input: str
    interface: str
    seconds: float
    peers: Mapping[str, float] = field(default_factory=dict)  # seconds, by name
    unit: str = ""  # what the seconds are for one of; the figures are then shown as rates
    is_limit: bool = False  # the peers do only a part that genretui cannot do without
    note: str = ""  # where the two sides do different work
    detail: str = ""  # whatever else was measured
    least_seconds: float = 0  # what the hardware needs for the same arithmetic

    def figure(self, seconds: float) -> str:
        value, unit = (1 / seconds, f"{self.unit}/s") if self.unit else (seconds, "s")
        if not self.unit and seconds < 1:
            value, unit = 1000 * seconds, "ms"
        return f"{value:,.{0 if value >= 20 else 1 if value >= 2 else 2}f} {unit}"

    @property
    def best(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.best] / self.seconds

    @property
    def is_short(self) -> bool:
        if self.least_seconds >= _AT_LIMIT * self.seconds:
            return False
        return bool(self.peers) and self.ratio < (_AT_LIMIT if self.is_limit else GOAL)

    @property
    def verdict(self) -> str:
        if not self.peers:
            return ""
        ratio = f"{self.ratio:.{2 if self.ratio < GOAL else 1}f}×"
        return f"{ratio} ▼" if self.is_short else f"{ratio}, at the limit" if self.ratio < GOAL else ratio

    @property
    def line(self) -> str:
        peers = (f"{name} {self.figure(self.peers[name])}" for name in sorted(self.peers, key=self.peers.__getitem__))
        parts = (self.figure(self.seconds), self.verdict, "; ".join(peers), self.detail)
        return f"{self.feature}; {self.input}; {self.interface}: {' | '.join(filter(None, parts))}"


Case = partial[Iterator[Row]]


def markdown(rows: Sequence[Row]) -> str:
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    lines = [["feature", "input", "interface", "genretui", "best peer or limit", "its figure", "ratio"], ["---"] * 7]
    for row in rows:
        ours = row.figure(row.seconds) + f" ({row.detail})" * bool(row.detail)
        name = "limit: " * row.is_limit + row.best if row.peers else "none"
        name += f" [{notes.index(row.note) + 1}]" if row.note else ""
        theirs = row.figure(row.peers[row.best]) if row.peers else ""
        lines.append([row.feature, row.input, row.interface, ours, name, theirs, row.verdict])
    short, compared = sum(row.is_short for row in rows), sum(bool(row.peers) for row in rows)
    legend = f"▼ is under {GOAL}× the peer and under {_AT_LIMIT:.0%} of any limit: {short} of {compared} rows."
    table = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([*table, "", legend, "", *(f"{number}. {note}" for number, note in enumerate(notes, 1))])
