"""The last stages of a secure round: the two ends verify their key, and then amplify it."""

from collections.abc import Callable

from qkdnet_core.physics.finite_key import VERIFICATION_BITS
from qkdnet_core.physics.plan import Evidence
from qkdnet_core.rounds import messages as m
from qkdnet_core.rounds.bound import Bound
from qkdnet_core.rounds.errors import BadMessage, KeysDiffer
from qkdnet_core.rounds.keys import ReconciledKey
from qkdnet_core.rounds.sides import ReceiverSide, ReceiverSteps, SenderSide, SenderSteps
from qkdnet_core.rounds.waits import SettledPool

GIVING_UP: tuple[m.Message, m.Message] = (m.Finish(), m.Done())
# From the errors that the receiver found among the key bits of a single decoy.
Evidenced = Callable[[int], Evidence]


def finish_as_sender(side: SenderSide, own: ReconciledKey, final: Evidenced) -> SenderSteps[None]:
    record, enter = side.record, side.stopwatch.enter
    enter("verify")
    yield SettledPool()
    seed = side.hash_seed(own.seed_bytes(VERIFICATION_BITS))
    tag = own.verification_tag(seed)
    verdict = yield from side.ask(m.Verify(seed, tag), m.Verified)
    if not (key := own.verified(tag, verdict.tag)):
        raise KeysDiffer(
            f"the two keys still differed after correction by '{side.link.reconciliation}'"
        )

    enter("amplify")
    length = Bound(side.link, side.plan, final(verdict.decoy_errors)).length()
    seed = side.hash_seed(key.seed_bytes(length))
    placement = side.place(length // 8, verdict.stock) if side.link.serves_keys else b""
    yield from side.ask(m.Finish(length, seed, placement), m.Done)
    secret = key.amplify(seed, length, side.transcript.proof())
    record.removed_bits = record.sifted_bits - record.leaked_bits - length
    if side.link.serves_keys:
        side.key, side.placement, record.secret_bits = secret, placement, length
    else:
        side.study_key, record.study_bits = secret.packed, length


def finish_as_receiver(
    side: ReceiverSide, own: ReconciledKey, evidence: Evidence, decoy_errors: int = 0
) -> ReceiverSteps[None]:
    check = yield from side.hear(m.Verify)
    key = own.verified(own.verification_tag(check.seed), check.tag)
    verdict = m.Verified(check.tag if key else b"", side.stock(), decoy_errors if key else 0)
    finish = yield from side.answer(verdict, m.Finish)
    if not key:
        raise BadMessage("the sender went on although the keys differ")

    if not Bound(side.link, side.plan, evidence).allows(finish.length):
        raise BadMessage("the sender announced a longer key than the bound allows")
    secret = key.amplify(finish.seed, finish.length, side.transcript.proof())
    if side.link.serves_keys:
        side.key, side.placement = secret, finish.placement
    else:
        side.study_key = secret.packed
