"""Error correction: carries a reconciler's questions and answers, and counts what they disclose."""

import math
from typing import NamedTuple

import qkdnet_kernel as kernel
from qkdnet_core.reconciliation.base import Block, Reconciler
from qkdnet_core.rounds import messages as m
from qkdnet_core.rounds.errors import BadMessage, NoKey
from qkdnet_core.rounds.keys import ReconciledKey, SiftedKey
from qkdnet_core.rounds.sides import ReceiverSide, ReceiverSteps, SenderSide, SenderSteps
from qkdnet_core.settings.model import RoundSettings

_LARGEST_QUICK_BLOCK = 2_000_000
# In a larger one, a question is quick if it has fewer bytes than those that begin Cascade's passes.
_BITS_A_QUICK_BYTE = 2_000


class Corrected(NamedTuple):
    key: ReconciledKey
    leaked_bits: int
    corrections: int

    @property
    def error_rate(self) -> float:
        return min(1.0, self.corrections / self.key.length)


def respond(
    side: SenderSide, reconciler: Reconciler, key: SiftedKey, block: Block
) -> SenderSteps[Corrected]:
    responder, record = reconciler.responder(key.packed, block), side.record
    quick_bytes = _quick_question_bytes(side.link, reconciler, block)
    while True:
        reply = yield from side.hear(m.Questions, m.Reconciled, quick_bytes=quick_bytes)
        if isinstance(reply, m.Reconciled):
            same = ReconciledKey(key.packed, key.length)
            return Corrected(same, record.leaked_bits, reply.corrections)
        assert isinstance(reply, m.Questions)
        if record.leaked_bits >= key.length:
            raise NoKey(f"'{side.link.reconciliation}' asked for more parities than there are bits")
        side.say(parities := m.Parities(*responder.answer(reply.positions)))
        record.leaked_bits += _counted(parities)


def correct(
    side: ReceiverSide, reconciler: Reconciler, key: SiftedKey, block: Block
) -> ReceiverSteps[Corrected]:
    corrector, leaked = reconciler.corrector(key.packed, block), 0
    quick_bytes = _quick_question_bytes(side.link, reconciler, block)
    question = corrector.step(b"")
    while question is not None:
        side.say(m.Questions(question))
        is_quick = len(question) < quick_bytes and (
            block.bits <= _LARGEST_QUICK_BLOCK or reconciler.is_searching(corrector)
        )
        parities = yield from side.hear(m.Parities, quick_bytes=math.inf if is_quick else 0)
        leaked += _counted(parities)
        question = corrector.step(parities.bits)
    corrected = corrector.key()
    corrections = kernel.count_ones(kernel.xor(key.packed, corrected))
    side.say(m.Reconciled(corrections))
    return Corrected(ReconciledKey(corrected, key.length), leaked, corrections)


def _counted(parities: m.Parities) -> int:
    """The count must cover every bit that is on the wire."""
    bits, count = parities.bits, parities.count
    if not count:
        raise BadMessage("the receiver asked for no parities")
    if len(bits) != (count + 7) // 8 or bits[-1] >> (count % 8 or 8):
        raise BadMessage("the parities do not match their count")
    return count


def _quick_question_bytes(link: RoundSettings, reconciler: Reconciler, block: Block) -> float:
    if not reconciler.has_short_steps or link.auth_schedule == "per-message":
        return 0
    return math.inf if block.bits <= _LARGEST_QUICK_BLOCK else block.bits / _BITS_A_QUICK_BYTE
