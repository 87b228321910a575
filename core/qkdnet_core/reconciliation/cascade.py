"""Brassard and Salvail's Cascade. Both of its ends run in the kernel."""

from typing import ClassVar

import qkdnet_kernel as kernel
from qkdnet_core.reconciliation.base import Block, Corrector, Disclosure, Reconciler, Responder


class FastCascade(Reconciler):
    efficiency = 1.1
    most_round_trips = 400
    has_short_steps = True
    is_efficient: ClassVar[bool] = False

    def responder(self, key: bytes, block: Block) -> Responder:
        return _Responder(kernel.CascadeResponder(key, block.bits, block.seed))

    def corrector(self, key: bytes, block: Block) -> Corrector:
        settings = block.bits, block.seed, block.error_rate, self.is_efficient
        return _Corrector(kernel.CascadeCorrector(key, *settings))

    def is_searching(self, corrector: Corrector) -> bool:
        return isinstance(corrector, _Corrector) and corrector.is_searching


class EfficientCascade(FastCascade):
    """It discloses less, in more round trips."""

    efficiency = 1.04
    most_round_trips = 3000
    fills_memory = True
    is_efficient = True


class _Responder:
    def __init__(self, cascade: kernel.CascadeResponder) -> None:
        self._cascade = cascade

    def answer(self, question: bytes) -> Disclosure:
        before = self._cascade.disclosed
        return Disclosure(self._cascade.answer(question), self._cascade.disclosed - before)


class _Corrector:
    def __init__(self, cascade: kernel.CascadeCorrector) -> None:
        self._cascade = cascade

    def step(self, answer: bytes) -> bytes | None:
        return self._cascade.step(answer) or None

    def key(self) -> bytes:
        return self._cascade.key()

    @property
    def is_searching(self) -> bool:
        return self._cascade.is_searching
