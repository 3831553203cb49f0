"""What a benchmark is given, and what it gives back."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from models.labels import Labelled


@dataclass(frozen=True, slots=True)
class Setup:
    captures: list[Labelled]  # without any, made-up traffic stands in
    folder: Path  # for scratch files
    runs: int = 3
    quick: bool = False  # small inputs, which show only that the benchmark works

    def sized(self, full: int) -> int:
        return max(1, full // 20) if self.quick else full


@dataclass(slots=True)
class Figure:
    """One comparison. Run `i` of ours is divided by run `i` of the baseline."""

    name: str
    unit: str
    baseline: str
    at_least: float | None = None  # the target for ours divided by the baseline's
    at_most: float | None = None
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    details: dict[str, float] = field(default_factory=dict)

    def add(self, ours: float, theirs: float) -> None:
        self.ours.append(ours)
        self.theirs.append(theirs)

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.ratio >= self.at_least
        return None if self.at_most is None else self.ratio <= self.at_most

    def as_json(self) -> dict[str, object]:
        spread = min(self.ratios), max(self.ratios)
        return asdict(self) | {"ratio": self.ratio, "spread": spread, "met": self.met}
