"""Each attack's error rate, Eve's knowledge and the key that is left, against its strength."""

import math
from collections.abc import Iterator

from qkdnet._network.model import Link
from qkdnet_manager.experiments.reports.document import Plot, Section, Table, figure
from qkdnet_manager.experiments.reports.plots import Series, lines
from qkdnet_manager.experiments.results import PartResult, Point, Run

REMARKS = {
    "measuring": "Single-photon BB84 over 25 km. Both attacks add a quarter of errors. In a random "
    "basis Eve learns half of the bits for certain. In Breidbart's she guesses more of them, 85%, "
    "and yet has less information.",
    "cloning": "The same link, with every photon cloned. At 45° Eve's copy is as good as the "
    "receiver's. She measures each copy by itself; the bound allows for her doing better.",
    "splitting": "Decoy-state BB84 with the GYS parameters at 50 km. Neither attack causes errors. "
    "Beam splitting is paid for already, since only single photons earn key. Photon-number "
    "splitting dims the decoys, and that alone ends the key.",
    "bell": "E91 under intercept-resend. Its key is a study's, from an asymptotic bound.",
}
COLUMNS = {
    "qber": ("QBER, %", 100),
    "eve_share": ("Eve learnt, %", 100),
    "removed_share": ("Removed, %", 100),
    "eve_guess_rate": ("She guesses, %", 100),
    "bits_per_pulse": ("Key, bits in 10⁶ pulses", 1e6),
}


def sections(run: Run) -> Iterator[Section]:
    for part in filter(PartResult.measured, run.parts):
        columns = COLUMNS | ({"chsh": ("CHSH", 1)} if part.name == "bell" else {})
        settings = [*part.measured()[0].settings]
        rows = [
            [*p.settings.values(), *(figure(p.metrics.get(m), s) for m, (_, s) in columns.items())]
            for p in part.measured()
        ]
        header = [*settings, *(heading for heading, _ in columns.values())]
        table = Table("Every point", header, rows, len(settings))
        plots = [_bell(part)] if part.name == "bell" else _plots(part)
        yield Section(part.title, [REMARKS[part.name], *plots, table])


def _plots(part: PartResult) -> list[Plot | None]:
    is_cloning = part.name == "cloning"
    x, label = (
        ("eve.angle_deg", "Angle, °")
        if is_cloning
        else ("eve.fraction", "Share of pulses attacked")
    )
    attacks: dict[str, list[Point]] = {}
    for point in part.measured():
        attacks.setdefault(point.settings.get("eve.attack", "cloner"), []).append(point)

    def series(metric: str, name: str = "", line: str = "-") -> list[Series]:
        return [
            Series(
                f"{attack}{name}",
                [(p.settings[x], p.metrics[metric].times(COLUMNS[metric][1])) for p in points],
                attack,
                line,
            )
            for attack, points in attacks.items()
        ]

    shares = series("eve_share", ": learnt") + series("removed_share", ": removed", "--")
    return [
        lines("What Alice and Bob see", series("qber"), label, "QBER, %"),
        lines(
            "What Eve learnt, and what amplification removed for her; without a key, that is all",
            shares,
            label,
            "Share of the sifted key, %",
        ),
        lines("The key that is left", series("bits_per_pulse"), label, "Secret bits in 10⁶ pulses"),
    ]


def _bell(part: PartResult) -> Plot | None:
    points = [(p.settings["eve.fraction"], p.metrics["chsh"]) for p in part.measured()]
    misalignment = Link.model_validate(part.measured()[0].setup).device.misalignment
    # 2√2 (1 − 2 QBER), where each interception halves the correlation.
    formula = [(f, 2 * math.sqrt(2) * (1 - 2 * misalignment) * (1 - f / 2)) for f in (0.0, 1.0)]
    series = [
        Series("measured, on 2√2 (1 − 2 QBER)", points, curve=formula),
        Series("the most without entanglement", [], curve=[(0, 2), (1, 2)]),
    ]
    return lines("The CHSH value", series, "Share of pairs attacked", "S")
